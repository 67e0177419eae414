import type { Address } from "../address.js";
import type { EnvelopeReader } from "./envelope-reader.js";
import { badField, type ItemList, KnownFields, readBody, readList } from "./envelope.js";
import { Failure } from "../failure.js";
import { readAddress, targetOf } from "./operation-reader.js";
import { type Encoding, type RequestContext, type RequestLimits, RequestProblem } from "./request-context.js";

export function parseReadRequest(
  body: Buffer,
  encoding: Encoding,
  context: RequestContext,
): { readonly addresses: (Address | Failure)[] } | RequestProblem {
  const list = readUris(body, encoding, context.limits, (reader) => {
    const address = readAddress(reader);
    const target = address instanceof Failure ? address : targetOf(address, context);
    return target instanceof Failure ? target : address;
  });
  return list instanceof RequestProblem ? list : { addresses: list.items };
}

export function readUris<T>(
  body: Buffer,
  encoding: Encoding,
  limits: RequestLimits,
  readItem: (reader: EnvelopeReader) => T,
): ItemList<T> | RequestProblem {
  return readBody(body, encoding, limits.maxRequestBytes, (reader) => {
    const fields = new KnownFields(reader, ["uris"]);
    const list = fields.next() && readList(reader, "uris", limits, readItem);
    if (list instanceof RequestProblem) return list;
    if (list !== undefined) fields.next();
    if (fields.fault !== undefined) return fields.fault;
    if (list !== undefined && list.items.length > 0) return list;
    return badField(
      "uris",
      `is ${list === undefined ? "missing" : "empty"}; send an array of at least one address`,
    );
  });
}
