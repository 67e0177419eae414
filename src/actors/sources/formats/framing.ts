// How a record names its schema in a registry.
//
//   Confluent, in the bytes    00, an id of 4 bytes
//   Apicurio, in the bytes     00, an id of 8 bytes. Its first four are zero, and Confluent's ids start at 1.
//   Confluent, in a header     __value_schema_id: 00 and an id of 4 bytes, or 01 and a GUID of 16
//   Apicurio, in a header      apicurio.value.globalId or .contentId: an id of 8 bytes
//
// For Protobuf, Confluent puts the indexes of the message after the id, in the bytes or in the header.

import type { SchemaId } from "../schema-registry.js";
import type { Headers, Part } from "./format.js";
import { uuidText } from "./logical-types.js";

export interface Framing {
  readonly id: SchemaId;
  readonly registry: "confluent" | "apicurio";
  /** What follows the id. After a header that is the rest of the header, and then all of the record's bytes. */
  readonly body: Buffer;
}

const headersOf = (part: Part) => ({
  confluent: `__${part}_schema_id`,
  globalId: `apicurio.${part}.globalId`,
  contentId: `apicurio.${part}.contentId`,
});
const HEADERS = { key: headersOf("key"), value: headersOf("value"), header: headersOf("header") };

export function framingOf(bytes: Buffer, headers: Headers, part: Part): Framing | undefined {
  const names = HEADERS[part];
  const confluent = headers[names.confluent];
  const idEnd = confluent?.[0] === 0 ? 5 : confluent?.[0] === 1 ? 17 : Infinity;
  if (confluent && confluent.length >= idEnd) {
    const id = idEnd === 5 ? confluent.readUInt32BE(1) : uuidText(confluent.subarray(1, idEnd));
    const body = confluent.length > idEnd ? Buffer.concat([confluent.subarray(idEnd), bytes]) : bytes;
    return { id, registry: "confluent", body };
  }
  const apicurio = headers[names.contentId] ?? headers[names.globalId];
  if (apicurio?.length === 8)
    return { id: Number(apicurio.readBigUInt64BE()), registry: "apicurio", body: bytes };
  if (bytes.length < 5 || bytes[0] !== 0) return undefined;
  const id = bytes.readUInt32BE(1);
  return id === 0 && bytes.length >= 9
    ? { id: bytes.readUInt32BE(5), registry: "apicurio", body: bytes.subarray(9) }
    : { id, registry: "confluent", body: bytes.subarray(5) };
}
