import { deserialize, ObjectId, UUID } from "bson";
import {
  type Address,
  type Key,
  keySegment,
  parseAddress,
  SCHEME,
  type StorePath,
} from "../model/address.js";
import { firstElement } from "../model/codec/bson-walker.js";
import { canBeId, idDocument, keyOfId, OBJECT_ID_TYPE, sameKey, UUID_TYPE } from "../model/document-id.js";
import { Failure, invalid } from "../model/failure.js";
import { encodeDocument } from "./document-encoder.js";

type OpaqueKey = Extract<Key, { kind: "opaque" }>;

/**
 * A string is an `s:` key, a whole number an `i:` key and bytes a `b:` key. An ObjectId or a UUID stands for itself,
 * and `{ _id: value }` for any value that MongoDB takes. A scan gives any other `o:` key as its type and bytes.
 */
export type KeyInput =
  string | number | bigint | Uint8Array | { toHexString(): string } | { readonly _id: unknown } | OpaqueKey;

export function addressIn({ store, path }: StorePath, input: KeyInput): Address | Failure {
  const key = keyOf(input);
  return key instanceof Failure ? key : parseAddress(`${SCHEME}${store}/${path}/${keySegment(key)}`);
}

/** What names the key in a call. */
export function inputOf(key: Key): KeyInput {
  switch (key.kind) {
    case "string":
      return key.text;
    case "int64":
      return Number.isSafeInteger(Number(key.value)) ? Number(key.value) : key.value;
    case "bytes":
      return key.bytes;
    case "opaque":
      return canBeId(key) ? inputOfId(key) : key;
  }
}

function inputOfId(key: OpaqueKey): KeyInput {
  if (key.type === OBJECT_ID_TYPE) return new ObjectId(key.bytes);
  if (key.type === UUID_TYPE) return new UUID(key.bytes);
  const input = deserialize(idDocument(key), { useBigInt64: true }) as { _id: unknown };
  // A JavaScript object moves a name such as "1" to the front, and would then be another key.
  const again = keyOfValue(input._id);
  return again instanceof Failure || !sameKey(again, key) ? key : input;
}

function keyOfValue(_id: unknown): Key | Failure {
  if (_id === undefined) return invalid("The key's _id is undefined");
  const document = encodeDocument({ _id }, "bson");
  return document instanceof Failure ? document : keyOfId(firstElement(document));
}

function keyOf(input: KeyInput | null | undefined): Key | Failure {
  if (typeof input === "string") {
    return /\p{Surrogate}/u.test(input)
      ? invalid("A key holds half of a surrogate pair")
      : { kind: "string", text: input };
  }
  if (typeof input === "bigint" || typeof input === "number") {
    if (typeof input === "bigint" || Number.isSafeInteger(input))
      return { kind: "int64", value: BigInt(input) };
    return invalid(`The key ${input} is not a safe integer; pass a bigint or a string`);
  }
  if (input instanceof Uint8Array) return { kind: "bytes", bytes: Buffer.from(input) };
  const object: Partial<{ toHexString(): string; _id: unknown } & OpaqueKey> = input ?? {};
  if (object.kind === "opaque") return object as OpaqueKey;
  if (typeof object.toHexString !== "function") {
    // A whole document is more likely a mistake than a way to name its key.
    return Object.keys(object).join() === "_id"
      ? keyOfValue(object._id)
      : invalid("A key must be a string, a whole number, bytes, an ObjectId, a UUID or { _id: value }");
  }
  // Both are known by their text, so those of any version of bson serve.
  const bytes = Buffer.from(object.toHexString().replaceAll("-", ""), "hex");
  return { kind: "opaque", type: bytes.length === 16 ? UUID_TYPE : OBJECT_ID_TYPE, bytes };
}
