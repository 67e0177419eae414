import { z } from "zod";
import { type Address, parseAddress } from "../../model/address.js";
import { documentToBson } from "../../model/codec/bson-export.js";
import { documentToJsonInSteps } from "../../model/codec/json-writer.js";
import { Failure } from "../../model/failure.js";
import type { Result } from "../../model/operation.js";
import { encodeResult, wireResult } from "../../model/wire/answers.js";
import { dialectOf } from "../../service/by-store.js";
import { deleteDocument, getDocument, putDocument } from "../../service/documents.js";
import { paced } from "../../service/paced-coding.js";
import { documentShape } from "../../service/shapes.js";
import type { Gateway } from "../gateway/gateway.js";
import { type Answer, BSON_TYPE, Encoded, MEDIA_TYPES, type RouteRequest } from "../message.js";
import { problemOf } from "../problem.js";
import { defineRoute, type Route } from "../route.js";

const PATH = "/v1/documents/:store/*";
const appliedShape = z.object({ status: z.literal("APPLIED") });

const toOwner = atAddress((request, gateway: Gateway, address) => {
  const store = gateway.storeOf(address.store);
  return store instanceof Failure ? store : gateway.toEngine(store, address.uri, gateway.callOf(request));
});

export const documentRoutes: Route[] = [
  defineRoute({
    method: "GET",
    path: PATH,
    summary: "One document. The path is its address, less `sink://`",
    scope: "read",
    bringsWork: true,
    answer: documentShape,
    handle: atAddress(async (request, services, address) => {
      const document = await getDocument(services, address, request.caller);
      if (document instanceof Failure) return document;
      const dialect = dialectOf(services, address);
      if (request.answerEncoding === "json")
        return new Encoded(await paced(services, document.length, documentToJsonInSteps(document, dialect)));
      const bson = documentToBson(document, dialect);
      return bson instanceof Failure ? problemOf(bson, 406) : new Encoded(bson, BSON_TYPE);
    }),
    handleAtGateway: toOwner,
  }),
  defineRoute({
    method: "PUT",
    path: PATH,
    summary: "Upsert one document, and wait until it is applied",
    scope: "write",
    bringsWork: true,
    takesKey: true,
    rawBody: documentShape,
    answer: appliedShape,
    handle: atAddress(async (request, services, address) =>
      applied(request, await putDocument(services, address, request, request)),
    ),
    handleAtGateway: toOwner,
  }),
  defineRoute({
    method: "DELETE",
    path: PATH,
    summary: "Delete one document, and wait until that is applied. Deleting nothing succeeds",
    scope: "write",
    bringsWork: true,
    takesKey: true,
    answer: appliedShape,
    handle: atAddress(async (request, services, address) =>
      applied(request, await deleteDocument(services, address, request)),
    ),
    handleAtGateway: toOwner,
  }),
];

function atAddress<Target>(
  handle: (request: RouteRequest, target: Target, address: Address) => Answer | Promise<Answer>,
): (request: RouteRequest, target: Target) => Answer | Promise<Answer> {
  return (request, target) => {
    // From the undecoded path, where `%2F` is part of a key and not a separator.
    const [path = ""] = request.url.split("?", 1);
    const address = parseAddress(`sink://${path.split("/").slice(3).join("/")}`);
    return address instanceof Failure ? address : handle(request, target, address);
  };
}

function applied({ answerEncoding }: RouteRequest, result: Result | Failure): Answer {
  if (result instanceof Failure) return result;
  return new Encoded(encodeResult(wireResult(result), answerEncoding), MEDIA_TYPES[answerEncoding]);
}
