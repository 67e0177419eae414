import { ObjectId } from "bson";
import {
  type Address,
  type Key,
  keySegment,
  OBJECT_ID_TYPE,
  parseAddress,
  SCHEME,
  type StorePath,
} from "../model/address.js";
import { Failure, invalid } from "../model/failure.js";

type OpaqueKey = Extract<Key, { kind: "opaque" }>;

/** A string is an `s:` key, a whole number an `i:` key, bytes a `b:` key, and an ObjectId of any bson version itself. A scan gives any other `o:` key as its type and bytes. */
export type KeyInput = string | number | bigint | Uint8Array | { toHexString(): string } | OpaqueKey;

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
      return key.type === OBJECT_ID_TYPE ? new ObjectId(key.bytes) : key;
  }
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
  const object: Partial<{ toHexString(): string } & OpaqueKey> = input ?? {};
  if (object.kind === "opaque") return object as OpaqueKey;
  if (typeof object.toHexString !== "function")
    return invalid("A key must be a string, a whole number, bytes or an ObjectId");
  return { kind: "opaque", type: OBJECT_ID_TYPE, bytes: Buffer.from(object.toHexString(), "hex") };
}
