import type { Address, Key } from "../../model/address.js";
import { type Failure, invalid } from "../../model/failure.js";

/** Every index and alias that Sluice keeps for itself starts with this. */
export const OWN_PREFIX = "~sluice~";

/** No key maps to this `_id`, so asking after it touches no user's document. */
export const PROBE_ID = "~sink~probe";

const TYPED_PREFIX = "~sink~";
const MAX_ID_BYTES = 512;
const MAX_INDEX_BYTES = 255;
const FORBIDDEN_IN_INDEX = /[\\/*?"<>|,#: \p{Cc}]/u;

export function idOfKey(key: Key): string {
  switch (key.kind) {
    case "string":
      return key.text.startsWith(TYPED_PREFIX) ? `${TYPED_PREFIX}string~${base64(key.text)}` : key.text;
    case "int64":
      return `${TYPED_PREFIX}int64~${key.value}`;
    case "bytes":
      return `${TYPED_PREFIX}bytes~${base64(key.bytes)}`;
    case "opaque":
      return `${TYPED_PREFIX}opaque~${base64(key.type)}~${base64(key.bytes)}`;
  }
}

/** Undefined for an `_id` that someone else chose and no key maps to. */
export function keyOfSearchId(id: string): Key | undefined {
  if (!id.startsWith(TYPED_PREFIX)) return { kind: "string", text: id };
  const key = typedKey(id.slice(TYPED_PREFIX.length).split("~"));
  return key && idOfKey(key) === id ? key : undefined;
}

function typedKey([kind, first = "", second = ""]: readonly string[]): Key | undefined {
  const bytes = Buffer.from(first, "base64url");
  switch (kind) {
    case "string":
      return { kind, text: bytes.toString() };
    case "int64":
      return /^-?\d{1,19}$/.test(first) ? { kind, value: BigInt.asIntN(64, BigInt(first)) } : undefined;
    case "bytes":
      return { kind, bytes };
    case "opaque":
      return { kind, type: bytes.toString(), bytes: Buffer.from(second, "base64url") };
    default:
      return undefined;
  }
}

function base64(data: string | Buffer): string {
  return Buffer.from(data).toString("base64url");
}

export function checkKey({ key }: Address): Failure | undefined {
  const id = idOfKey(key);
  if (id === "") return invalid("the key is empty, and a search index has no empty _id");
  // A UTF-16 unit is at most three bytes, so most keys need no counting.
  if (id.length * 3 <= MAX_ID_BYTES) return undefined;
  const bytes = Buffer.byteLength(id);
  if (bytes <= MAX_ID_BYTES) return undefined;
  return invalid(`the key makes an _id of ${bytes} bytes, and a search index takes at most ${MAX_ID_BYTES}`);
}

/** Refuses all that the cluster would read as a list, a pattern, date arithmetic or a remote cluster. */
export function checkPath(segments: readonly string[]): Failure | undefined {
  const [name] = segments;
  if (name === undefined || segments.length > 1) {
    return invalid(`the path in a search Store is one index or alias, not ${segments.length} segments`);
  }
  if (Buffer.byteLength(name) > MAX_INDEX_BYTES) {
    return invalid(`an index name is at most ${MAX_INDEX_BYTES} bytes`);
  }
  const forbidden = FORBIDDEN_IN_INDEX.exec(name)?.[0];
  if (forbidden !== undefined) return invalid(`an index name cannot hold ${JSON.stringify(forbidden)}`);
  if (/^[-_+]/.test(name)) return invalid(`an index name cannot start with "${name[0]}"`);
  if (name.startsWith(OWN_PREFIX))
    return invalid(`index names that start with ${OWN_PREFIX} are Sluice's own`);
  return undefined;
}

/** The only way that a name enters a URL. The name has passed `checkPath`, or came from the cluster. */
export function indexUrl(name: string, rest = ""): string {
  return `/${encodeURIComponent(name)}${rest}`;
}
