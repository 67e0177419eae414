import { firstElement } from "./codec/bson-walker.js";
import { valueToJson } from "./codec/json-writer.js";
import {
  canBeId,
  idDocument,
  idFromJson,
  keyOfId,
  OBJECT_ID_TYPE,
  UUID_TYPE,
  uuidText,
} from "./document-id.js";
import { Failure, invalid } from "./failure.js";
import type { Key } from "./key.js";
import { quote } from "./quote.js";

export type { Key };

/** A collection or index of a Store. */
export interface StorePath {
  readonly store: string;
  /** The collection or index, as it is spelt in a URI: escaped segments joined by `/`. */
  readonly path: string;
  /** The same, unescaped. */
  readonly segments: readonly string[];
}

export interface Address extends StorePath {
  /** The canonical spelling. One document has exactly one. */
  readonly uri: string;
  readonly key: Key;
}

export const SCHEME = "sink://";
export const MAX_URI_BYTES = 16 * 1024;
export const STORE_NAME = /^[a-z0-9][a-z0-9._-]*$/;

const BARE = /^[\w.~$&+:=@-]*$/;
const NOT_BARE = /[^\w.~$&+:=@-]+/g;
const BARE_STRING_KEY = /s:[\w.~$&+:=@-]+$/y;
const KEY_FORMS =
  "s:text, i:42, b:<base64url>, oid:<24 hex digits>, uuid:<UUID>, id:<Extended JSON> or o:<base64url type>:<base64url data>";
/** Bare, or as MongoDB's shell and `mongoexport` print them. */
const OBJECT_ID = /^(?:([0-9a-f]{24})|ObjectId\((["']?)([0-9a-f]{24})\2\))$/i;
const UUID = /^(?:[0-9a-f]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$/i;

export function escapeSegment(text: string): string {
  if (BARE.test(text)) return text;
  return text.replace(NOT_BARE, (run) =>
    Buffer.from(run).toString("hex").toUpperCase().replace(/../g, "%$&"),
  );
}

/** The Store's name in a canonical URI. */
export function storeOf(uri: string): string {
  return uri.slice(SCHEME.length, uri.indexOf("/", SCHEME.length));
}

/** The last segment of the canonical URI, such as `s:a%20b`. */
export function keySegment(key: Key): string {
  switch (key.kind) {
    case "string":
      return `s:${escapeSegment(key.text)}`;
    case "int64":
      return `i:${key.value}`;
    case "bytes":
      return `b:${key.bytes.toString("base64url")}`;
    case "opaque":
      return `o:${Buffer.from(key.type).toString("base64url")}:${key.bytes.toString("base64url")}`;
  }
}

/** The key without its type: the text, the digits, base64 for bytes, hex for an ObjectId, a UUID's text, or Extended JSON. */
export function keyText(key: Key): string {
  switch (key.kind) {
    case "string":
      return key.text;
    case "int64":
      return String(key.value);
    case "bytes":
      return key.bytes.toString("base64");
    case "opaque": {
      if (!canBeId(key)) return keySegment(key);
      if (key.type === OBJECT_ID_TYPE) return key.bytes.toString("hex");
      if (key.type === UUID_TYPE) return uuidText(key.bytes);
      const { bytes, type, valueStart } = firstElement(idDocument(key));
      return valueToJson(bytes, type, valueStart, "bson");
    }
  }
}

/** `path` is canonical. For a key from outside, which may be too long, parse the result's `uri`. */
export function addressOf(store: string, path: string, key: Key): Address {
  const segments = path.split("/").map((segment) => decodeURIComponent(segment));
  return { uri: `${SCHEME}${store}/${path}/${keySegment(key)}`, store, path, segments, key };
}

interface Prefix extends StorePath {
  /** As it was given, with the slash before the key. */
  readonly text: string;
  readonly canonical: boolean;
}

// Nearly every address shares its path with a recent one.
const MAX_PREFIXES = 256;
const prefixes = new Map<string, Prefix>();
let lastPrefix: Prefix | undefined;

export function parseAddress(text: string): Address | Failure {
  if (text.length > MAX_URI_BYTES) return tooLong(text);
  if (lastPrefix !== undefined && hasBareStringKey(text, lastPrefix)) return withStringKey(text, lastPrefix);
  const keyAt = text.lastIndexOf("/") + 1;
  const prefixText = text.slice(0, keyAt);
  const prefix = prefixes.get(prefixText) ?? parsePrefix(prefixText);
  if (typeof prefix === "string") return refuse(text, prefix);
  lastPrefix = prefix;
  if (hasBareStringKey(text, prefix)) return withStringKey(text, prefix);
  const { store, path, segments } = prefix;
  const key = parseKey(text.slice(keyAt));
  if (typeof key === "string") return refuse(text, key);
  const uri = `${SCHEME}${store}/${path}/${keySegment(key)}`;
  if (uri.length > MAX_URI_BYTES) return tooLong(text);
  if (/[?#]/.test(text)) {
    return refuse(
      text,
      `an address has no query or fragment; if ? or # is part of a name, write ${quote(uri, 200)}`,
    );
  }
  return { uri, store, path, segments, key };
}

/** The common case: canonical as it stands, with nothing to unescape. */
function hasBareStringKey(text: string, prefix: Prefix): boolean {
  BARE_STRING_KEY.lastIndex = prefix.text.length;
  return prefix.canonical && BARE_STRING_KEY.test(text) && text.slice(0, prefix.text.length) === prefix.text;
}

function withStringKey(uri: string, { store, path, segments, text }: Prefix): Address {
  return { uri, store, path, segments, key: { kind: "string", text: uri.slice(text.length + 2) } };
}

/** Parses `sink://store/path`, which has no key. */
export function parsePath(text: string): StorePath | Failure {
  const parsed = text.length > MAX_URI_BYTES ? "it is longer than 16 KiB" : splitPath(text);
  if (typeof parsed !== "string") return parsed;
  return invalid(`Bad path ${quote(text)}: ${parsed}. The form is sink://<store>/<path>`);
}

function parsePrefix(text: string): Prefix | string {
  const parsed = splitPath(text === SCHEME ? text : text.slice(0, -1));
  if (typeof parsed === "string") return `${parsed}; the form is sink://<store>/<path>/<typed key>`;
  const prefix = { ...parsed, text, canonical: text === `${SCHEME}${parsed.store}/${parsed.path}/` };
  if (prefixes.size >= MAX_PREFIXES) prefixes.clear();
  prefixes.set(text, prefix);
  return prefix;
}

/** The path, or what is wrong with it. */
function splitPath(text: string): StorePath | string {
  if (!text.startsWith(SCHEME)) return `it must start with ${SCHEME}`;
  const [store = "", ...spelt] = text.slice(SCHEME.length).split("/");
  if (store !== "" && !STORE_NAME.test(store)) {
    return `the Store name ${quote(store)} must be lower-case letters, digits, ".", "_" and "-", and start with a letter or digit`;
  }
  if (store === "" || spelt.length === 0) return "a part is missing";
  const segments: string[] = [];
  for (const each of spelt) {
    const segment = unescapeSegment(each);
    if (segment === undefined) return badEscape(each);
    if (segment === "" || segment === "." || segment === "..") return 'a segment is empty, "." or ".."';
    segments.push(segment);
  }
  return { store, path: segments.map(escapeSegment).join("/"), segments };
}

/** The key, or what is wrong with it. */
export function parseKey(spelt: string): Key | string {
  const segment = unescapeSegment(spelt);
  if (segment === undefined) return badEscape(spelt);
  const colon = segment.indexOf(":");
  const body = segment.slice(colon + 1);
  if (segment === "b:") return { kind: "bytes", bytes: Buffer.alloc(0) };
  if (body === "" && segment !== "s:") return `the key is empty; write ${KEY_FORMS}`;
  switch (segment.slice(0, Math.max(colon, 0))) {
    case "s":
      return { kind: "string", text: body };
    case "i":
      return parseIntegerKey(body);
    case "b": {
      const bytes = parseBase64Url(body);
      return typeof bytes === "string" ? bytes : { kind: "bytes", bytes };
    }
    case "oid": {
      const [, bare, , wrapped] = OBJECT_ID.exec(body) ?? [];
      const hex = bare ?? wrapped;
      if (hex === undefined) return "an oid: key is 24 hex digits";
      return { kind: "opaque", type: OBJECT_ID_TYPE, bytes: Buffer.from(hex, "hex") };
    }
    case "uuid":
      if (!UUID.test(body)) return "a uuid: key is 32 hex digits, with or without its four hyphens";
      return { kind: "opaque", type: UUID_TYPE, bytes: Buffer.from(body.replaceAll("-", ""), "hex") };
    case "id":
      return parseIdKey(body);
    case "o":
      return parseOpaqueKey(body);
    default:
      return `the key ${quote(segment)} has no type; write ${KEY_FORMS}, and a "/" in a key as %2F`;
  }
}

function parseIdKey(json: string): Key | string {
  const id = idFromJson(json);
  if (id instanceof Failure)
    return `an id: key is one value in Extended JSON, such as id:{"t":"a","n":1}. ${id.message}`;
  const key = keyOfId(id);
  return key instanceof Failure ? key.message.replace("The", "the") : key;
}

function parseIntegerKey(digits: string): Key | string {
  if (!/^[+-]?\d{1,40}$/.test(digits)) return "an i: key is a whole number of at most 64 bits";
  const value = BigInt(digits);
  if (BigInt.asIntN(64, value) !== value) return "an i: key must fit in 64 bits; use s: for a longer one";
  // Not normalised, since 007 may well be a code that differs from 7.
  if (String(value) !== digits) return `write the number as i:${value}, or keep the text as s:${digits}`;
  return { kind: "int64", value };
}

function parseOpaqueKey(body: string): Key | string {
  const parts = body.split(":");
  if (parts.length !== 2) return "an o: key is o:<base64url type>:<base64url data>";
  const [typeBytes = "", bytes = ""] = parts.map(parseBase64Url);
  if (typeof typeBytes === "string") return typeBytes;
  if (typeof bytes === "string") return bytes;
  const type = typeBytes.toString();
  if (!Buffer.from(type).equals(typeBytes)) return "the type of an o: key must be UTF-8 text";
  if (type === OBJECT_ID_TYPE && bytes.length !== 12) return "an ObjectId is 12 bytes";
  return { kind: "opaque", type, bytes };
}

function parseBase64Url(text: string): Buffer | string {
  const bytes = Buffer.from(text, "base64url");
  if (!/^[\w+/-]+={0,2}$/.test(text) || bytes.length === 0) return `${quote(text)} is not base64url`;
  const canonical = bytes.toString("base64url");
  if (canonical === text.replace(/=+$/, "")) return bytes;
  return `${quote(text)} is not canonical base64url, which would be ${quote(canonical, 200)}`;
}

function unescapeSegment(text: string): string | undefined {
  if (/\p{Surrogate}/u.test(text)) return undefined;
  try {
    return decodeURIComponent(text);
  } catch {
    return undefined;
  }
}

function badEscape(segment: string): string {
  return `${quote(segment)} is not percent-encoded UTF-8; write a "%" as %25`;
}

function tooLong(text: string): Failure {
  return refuse(text, "its canonical form is longer than 16 KiB");
}

function refuse(text: string, reason: string): Failure {
  return invalid(`Bad address ${quote(text)}: ${reason}`);
}
