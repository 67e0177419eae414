import { z } from "zod";
import { type Address, parseAddress } from "../../model/address.js";
import { encodeResult, wireResult } from "../../model/wire/answers.js";
import { documentToBson } from "../../model/codec/bson-export.js";
import { validateBson } from "../../model/codec/bson-validator.js";
import { copyOf } from "../../model/codec/byte-writer.js";
import { preparePut } from "../../model/document-rules.js";
import { Failure } from "../../model/failure.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { documentToJson } from "../../model/codec/json-writer.js";
import type { Operation, ReadResult, Result } from "../../model/operation.js";
import type { Gateway } from "../gateway/gateway.js";
import { Problem, problemOf } from "../problem.js";
import { type Answer, defineRoute, Encoded, type Route, type RouteRequest } from "../route.js";
import { BSON_TYPE, MEDIA_TYPES } from "../route-request.js";
import { type ServedStore, type Services, storeOf } from "../../service/services.js";
import { documentShape } from "../../service/shapes.js";

const PATH = "/v1/documents/:store/*";
const appliedShape = z.object({ status: z.literal("APPLIED") });

export const documentRoutes: Route[] = [
  defineRoute({
    method: "GET",
    path: PATH,
    summary: "One document. The path is its address, less `sink://`",
    scope: "read",
    bringsWork: true,
    answer: documentShape,
    handle: atAddress(async (request, services, store, address) => {
      const [result] = (await store.actor.read([address])) as [ReadResult];
      services.metrics.reads.count(address.store, result);
      if (result.status === "FAILED") return result.failure;
      if (result.status === "NOT_FOUND")
        return new Failure("NOT_FOUND", `There is no document at ${address.uri}.`);
      const { dialect } = store.actor.rules;
      if (request.answerEncoding === "json") return new Encoded(documentToJson(result.document, dialect));
      const bson = documentToBson(result.document, dialect);
      return bson instanceof Failure ? problemOf(bson, 406) : new Encoded(bson, BSON_TYPE);
    }),
    handleAtGateway: toOwner("GET"),
  }),
  defineRoute({
    method: "PUT",
    path: PATH,
    summary: "Upsert one document, and wait until it is applied",
    scope: "write",
    bringsWork: true,
    rawBody: documentShape,
    answer: appliedShape,
    handle: atAddress((request, services, store, address) => {
      const { rules } = store.actor;
      const { bytes, encoding } = request;
      const parsed =
        encoding === "json"
          ? documentFromJson(bytes, rules.dialect, rules.maxDepth, rules.maxBytes)
          : (validateBson(bytes, rules.dialect, rules.maxDepth) ?? copyOf(bytes, 0, bytes.length));
      const document = parsed instanceof Failure ? parsed : preparePut(parsed, address.key, rules);
      if (document instanceof Failure) return document;
      return writeOne(request, services, store, {
        action: "upsert",
        address,
        document,
        returnDocument: false,
      });
    }),
    handleAtGateway: toOwner("PUT"),
  }),
  defineRoute({
    method: "DELETE",
    path: PATH,
    summary: "Delete one document, and wait until that is applied. Deleting nothing succeeds",
    scope: "write",
    bringsWork: true,
    answer: appliedShape,
    handle: atAddress((request, services, store, address) =>
      writeOne(request, services, store, { action: "delete", address, returnDocument: false }),
    ),
    handleAtGateway: toOwner("DELETE"),
  }),
];

/** From the undecoded path, where `%2F` is part of a key and not a separator. */
function addressIn({ url }: RouteRequest): Address | Failure {
  const [path = ""] = url.split("?", 1);
  return parseAddress(`sink://${path.split("/").slice(3).join("/")}`);
}

function atAddress(
  handle: (
    request: RouteRequest,
    services: Services,
    store: ServedStore,
    address: Address,
  ) => Answer | Promise<Answer>,
): Route["handle"] {
  return (request, services) => {
    const address = addressIn(request);
    if (address instanceof Failure) return address;
    const store = storeOf(services, address.store);
    if (store instanceof Problem) return store;
    return store.actor.store.check(address) ?? handle(request, services, store, address);
  };
}

async function writeOne(
  { caller, answerEncoding }: RouteRequest,
  services: Services,
  { actor }: ServedStore,
  operation: Operation,
): Promise<Answer> {
  const refusal = actor.refusal([operation]);
  if (refusal) return refusal;
  const [result] = (await actor.write([operation], { visible: false, caller })) as [Result];
  services.metrics.writes.count(actor.name, result);
  if ("failure" in result) return result.failure;
  return new Encoded(encodeResult(wireResult(result), answerEncoding), MEDIA_TYPES[answerEncoding]);
}

function toOwner(method: string): (request: RouteRequest, gateway: Gateway) => Answer | Promise<Answer> {
  return (request, gateway) => {
    const address = addressIn(request);
    if (address instanceof Failure) return address;
    const store = gateway.storeOf(address.store);
    return store instanceof Problem
      ? store
      : gateway.toEngine(store, address.uri, gateway.callOf(method, request));
  };
}
