import { keyText, type Key } from "../../model/address.js";
import { documentToBson } from "../../model/codec/bson-export.js";
import * as Bson from "../../model/codec/bson-types.js";
import { binaryData, BsonWalker, findElement, firstElement, int64At } from "../../model/codec/bson-walker.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { reused } from "../../model/codec/reused.js";
import { canBeId, idDocument, isUuid, isValueKey } from "../../model/document-id.js";
import { withoutField } from "../../model/codec/document-rewrite.js";
import type { Dialect, Document } from "../../model/document.js";
import { Failure, invalid } from "../../model/failure.js";
import { fitsRfc3339, parseRfc3339Truncated } from "../../model/codec/rfc3339.js";
import { encodeNumber, integerOf } from "./event-numbers.js";
import {
  type Injectors,
  isScalarEncoding,
  type KeyEncoding,
  type ScalarEncoding,
  type Slot,
  type ValueEncoding,
} from "./injectors.js";
import { valueToJson } from "../../model/codec/json-writer.js";
import { toPlainJson } from "../../model/codec/plain-json.js";
import { quote } from "../../model/quote.js";

export interface EventFormat {
  readonly keyEncoding: KeyEncoding;
  readonly valueEncoding: ValueEncoding;
  /** Without them, the key is the document's and the value holds every selected field. */
  readonly injectors?: Injectors | undefined;
  /** The key of an event whose key field is null or missing. Without it, such a document is a dead letter. */
  readonly nullKey?: string | undefined;
}

interface FeedEvent {
  readonly key: Buffer;
  readonly value: Buffer;
  readonly headers: Record<string, Buffer>;
  readonly timeMs?: number;
}

interface EmittedEvent {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers: [name: string, text: Buffer][];
  readonly timeMs: number | undefined;
}

const scratch = reused(new ByteWriter());

/** Turns what a feed has selected of a document into the bytes of an event. */
export class EventEncoder {
  readonly #format: EventFormat;
  readonly #dialect: Dialect;
  readonly #dropsId: boolean;

  /** `whole` says that the feed selects whole documents. In JSON, their `_id` is then left to the key. */
  constructor(format: EventFormat, dialect: Dialect, whole: boolean) {
    this.#format = format;
    this.#dialect = dialect;
    this.#dropsId = whole && dialect === "bson" && format.valueEncoding === "json";
  }

  /** The event's key comes from the document's fields, so it is gone with them. */
  get injectsKey(): boolean {
    return this.#format.injectors?.key !== undefined;
  }

  documentKey(key: Key): Buffer | Failure {
    const asText = (): BsonWalker => firstElement(idDocument({ kind: "string", text: keyText(key) }));
    const isText = this.#format.keyEncoding === "json" || this.#format.keyEncoding === "string";
    const id = canBeId(key) ? firstElement(idDocument(key)) : asText();
    const encoded = this.#encodeKey(isText && isUuid(id) ? asText() : id, "bson", "the document's key");
    // Extended JSON is both JSON and text, and holds the keys that plain JSON or a bare string cannot.
    return encoded instanceof Failure && isText && isValueKey(key) ? Buffer.from(keyText(key)) : encoded;
  }

  eventKey(key: Key, selected: Document): Buffer | Failure {
    const slot = this.#format.injectors?.key;
    if (slot === undefined) return this.documentKey(key);
    const value = fill(slot, selected);
    const what = typeof slot === "string" ? `the field ${quote(slot)}` : "the key";
    const { nullKey } = this.#format;
    if (value.type === 0 || value.type === Bson.NULL)
      return nullKey === undefined
        ? invalid(`${what} is the event's key, and has no value`)
        : Buffer.from(nullKey);
    return this.#encodeKey(value, this.#dialect, what);
  }

  event(key: Key, selected: Document): FeedEvent | Failure {
    const eventKey = this.eventKey(key, selected);
    if (eventKey instanceof Failure) return eventKey;
    const value = this.#value(selected);
    if (value instanceof Failure) return value;
    const headers: [string, Buffer][] = [];
    for (const [name, field] of this.#format.injectors?.headers ?? []) {
      const element = fill(field, selected);
      if (element.type === 0 || element.type === Bson.NULL) continue;
      const text = spell(element, this.#dialect, "text");
      if (text instanceof Failure) return text;
      headers.push([name, text]);
    }
    const timeField = this.#format.injectors?.time;
    const timeMs = timeField === undefined ? undefined : timeOf(fill(timeField, selected));
    if (timeMs instanceof Failure) return timeMs;
    return {
      key: eventKey,
      value,
      headers: Object.fromEntries(headers),
      ...(timeMs !== undefined && { timeMs }),
    };
  }

  /** The event of a `ctx.emit`, from a document of its `key`, `value`, `headers` and `time`. Each may be missing. */
  emitted(fields: Document): EmittedEvent | Failure {
    const part = (name: string): BsonWalker | undefined => {
      const element = fill(name, fields);
      return element.type === 0 || element.type === Bson.NULL ? undefined : element;
    };
    const [keyPart, valuePart, headersPart] = [part("key"), part("value"), part("headers")];
    const key = keyPart ? this.#encodeKey(keyPart, this.#dialect, "the key") : null;
    if (key instanceof Failure) return key;
    const value = valuePart ? this.#field(valuePart, "value") : null;
    if (value instanceof Failure) return value;
    const headers: EmittedEvent["headers"] = [];
    const named = headersPart?.value();
    for (const header = named && new BsonWalker(named); named && header?.next();) {
      const name = header.name();
      if (name.startsWith("sluice-"))
        return invalid(`the header ${quote(name)} starts with sluice-, as only Sluice's own may`);
      const text = header.type === Bson.NULL ? undefined : spell(fill(name, named), this.#dialect, "text");
      if (text instanceof Failure) return text;
      if (text) headers.push([name, text]);
    }
    const timeMs = timeOf(fill("time", fields));
    return timeMs instanceof Failure ? timeMs : { key, value, headers, timeMs };
  }

  #field(element: BsonWalker, name: string): Buffer | Failure {
    const { valueEncoding } = this.#format;
    if (isScalarEncoding(valueEncoding)) {
      const encoded =
        element.type === Bson.NULL ? Buffer.alloc(0) : encodeScalar(element, this.#dialect, valueEncoding);
      return encoded ?? unfit(element, `the field ${quote(name)}`, `value_encoding: ${valueEncoding}`);
    }
    if (element.type === Bson.OBJECT) return encodeObject(element.value(), this.#dialect, valueEncoding);
    if (valueEncoding === "bson")
      return invalid(`the field ${quote(name)} is a BSON event's value, so it must be an object`);
    return spell(element, this.#dialect, valueEncoding);
  }

  #value(selected: Document): Buffer | Failure {
    const { injectors, valueEncoding } = this.#format;
    const dialect = this.#dialect;
    const slot = injectors?.value;
    if (typeof slot === "string") {
      const element = fill(slot, selected);
      if (element.type === 0) return invalid(`the field ${quote(slot)} is the event's value, and is missing`);
      return this.#field(element, slot);
    }
    if (slot) return encodeObject(fill(slot, selected).value(), dialect, valueEncoding);
    return encodeObject(this.#dropsId ? withoutField(selected, "_id") : selected, dialect, valueEncoding);
  }

  #encodeKey(element: BsonWalker, dialect: Dialect, what: string): Buffer | Failure {
    const { keyEncoding } = this.#format;
    if (keyEncoding === "json") return spell(element, dialect, "json");
    return (
      encodeScalar(element, dialect, keyEncoding) ?? unfit(element, what, `key_encoding: ${keyEncoding}`)
    );
  }
}

function unfit({ type }: BsonWalker, what: string, setting: string): Failure {
  return invalid(`${what} is of type ${Bson.typeName(type) ?? "number"}, which ${setting} cannot hold`);
}

/** Undefined for a value that the encoding cannot hold. */
function encodeScalar(
  element: BsonWalker,
  dialect: Dialect,
  encoding: ScalarEncoding,
): Buffer | Failure | undefined {
  const { type } = element;
  if (encoding === "string")
    return type === Bson.OBJECT || type === Bson.ARRAY ? undefined : spell(element, dialect, "text");
  if (encoding !== "bytes") return encodeNumber(element, encoding);
  if (type === Bson.STRING) return Buffer.from(element.string());
  if (type === Bson.BINARY) return binaryData(element);
  return type === Bson.OBJECT_ID ? element.value() : undefined;
}

/** Undefined for null. */
function timeOf(element: BsonWalker): number | Failure | undefined {
  const { type, bytes, valueStart } = element;
  if (type === 0 || type === Bson.NULL) return undefined;
  const text = type === Bson.STRING ? element.string() : "";
  const given = type === Bson.DATETIME ? int64At(bytes, valueStart) : integerOf(element);
  const ms = Number(given ?? parseRfc3339Truncated(text));
  if (ms >= 0 && fitsRfc3339(ms)) return ms;
  return invalid(
    "an event's timestamp is a datetime, RFC 3339 text or milliseconds, from 1970 to the year 9999",
  );
}

/** What goes in a slot, as the one element of a document of its own. */
function fill(slot: Slot, selected: Document): BsonWalker {
  const write = (name: string, member: Slot): void => {
    if (typeof member === "string") {
      const field = findElement(selected, member);
      if (!field) return;
      scratch.element(field.type, name);
      return scratch.copy(selected, field.valueStart, field.end);
    }
    scratch.element(Bson.OBJECT, name);
    const start = scratch.open();
    for (const [innerName, inner] of member) write(innerName, inner);
    scratch.close(start);
  };
  const start = scratch.open();
  write(typeof slot === "string" ? slot : "key", slot);
  scratch.close(start);
  return firstElement(scratch.take());
}

/** Gives the document in the dialect whose text is that encoding. */
export function convert(document: Document, dialect: Dialect, encoding: ValueEncoding): Document | Failure {
  if (encoding !== "json") return documentToBson(document, dialect);
  return dialect === "json" ? document : toPlainJson(document);
}

function encodeObject(object: Document, dialect: Dialect, encoding: ValueEncoding): Buffer | Failure {
  if (isScalarEncoding(encoding))
    return invalid(`the value is an object, which value_encoding: ${encoding} cannot hold`);
  const converted = convert(object, dialect, encoding);
  if (converted instanceof Failure || encoding === "bson") return converted;
  return Buffer.from(valueToJson(converted, Bson.OBJECT, 0, encoding === "json" ? "json" : "bson"));
}

/** As "text", a string is left as it is, and anything else is its plain JSON. */
function spell(element: BsonWalker, dialect: Dialect, as: "text" | "json" | "extjson"): Buffer | Failure {
  const converted = convert(element.bytes, dialect, as === "text" ? "json" : as);
  if (converted instanceof Failure) return converted;
  const value = firstElement(converted);
  if (as === "text" && value.type === Bson.STRING) return Buffer.from(value.string());
  return Buffer.from(
    valueToJson(converted, value.type, value.valueStart, as === "extjson" ? "bson" : "json"),
  );
}
