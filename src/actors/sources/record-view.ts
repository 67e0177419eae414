import { isUtf8 } from "node:buffer";
import type { LogRecord } from "../../mailboxes/log.js";
import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker, findElement } from "../../model/codec/bson-walker.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { reused } from "../../model/codec/reused.js";
import type { Document, DocumentRules } from "../../model/document.js";
import { Failure } from "../../model/failure.js";
import type { TimeField } from "../../model/time-field.js";
import { mongoIdText, mongoKey } from "./formats/debezium.js";
import type { Change, Headers, ReadRules, Value } from "./formats/format.js";
import { writeBytes } from "./formats/logical-types.js";
import { KEY_RULES } from "./key-reader.js";
import type { PartReader } from "./part-reader.js";
import type { RecordReaders } from "./record-readers.js";
import { type RecordTime, timeOfRecord } from "./record-time.js";

export interface ViewSettings {
  readonly topic: string;
  readonly readers: RecordReaders;
  readonly time: TimeField | undefined;
  /** Of the Lua engine. On 32, what may not fit is a float. */
  readonly integerBits: 32 | 64;
}

/** A record as Lua sees it. */
export interface RecordView {
  readonly document: Document;
  /** A failure counts only against a record that yields something. */
  readonly time: RecordTime | Failure;
  readonly hasValue: boolean;
}

const out = reused(new ByteWriter(16 * 1024));

/** Decodes every part of a record, into the document that a route or a `where` is given as `record`. */
export class RecordViewer {
  readonly #settings: ViewSettings;
  readonly #valueRules: ReadRules;
  readonly #keyRules: ReadRules;

  constructor(settings: ViewSettings, rules: DocumentRules) {
    this.#settings = settings;
    this.#valueRules = { ...rules, ...settings.readers.types, borrowed: true };
    this.#keyRules = { ...KEY_RULES, dialect: rules.dialect };
  }

  /** As `PartReader.load`. Call it again until it gives undefined. */
  load({ key, value, headers }: LogRecord): Promise<Failure | undefined> | undefined {
    const { readers } = this.#settings;
    if (!readers.hasRegistry) return undefined;
    return (key && readers.keyReader(key, headers).load(key, headers)) ?? readers.value.load(value, headers);
  }

  /** Undefined for a record that is about no row: a message of Debezium's. */
  view(record: LogRecord, partition: number): RecordView | Failure | undefined {
    const { readers, topic } = this.#settings;
    const { value: bytes, headers } = record;
    const isChange = bytes && readers.value.readsChanges;
    const change = isChange ? readers.value.readChange(bytes, this.#valueRules, headers) : null;
    if (change instanceof Failure) return change;
    if (change?.op === "m") return undefined;
    const after = change && "after" in change ? change.after : null;
    const value = bytes && !isChange ? readers.value.read(bytes, this.#valueRules, headers) : after;
    if (value instanceof Failure) return value;

    out.reset();
    const start = out.open();
    // The value is borrowed from a reader that the key may use too, so it is copied first.
    writeValue("value", this.#marked(value));
    const unreadKey = this.#writeKey(record, change);
    if (unreadKey) return unreadKey;
    this.#writeHeaders(headers);
    if (change) {
      writeValue("before", this.#marked(change.before ?? null));
      writeText("op", change.op);
    }
    writeText("topic", topic);
    this.#writeInteger("partition", partition);
    this.#writeInteger("offset", record.offset);
    const hasValue = value !== null;
    const time = this.#timeOf(record, hasValue);
    if (!(time instanceof Failure)) this.#writeInteger("time", time.observedAtMs, Bson.INT64);
    out.close(start);
    return { document: out.take(), time, hasValue };
  }

  /** Reads it from what has been written so far. */
  #timeOf(record: LogRecord, hasValue: boolean): RecordTime | Failure {
    const { time } = this.#settings;
    if (!time) return timeOfRecord(record);
    const { root, names } = time.placeholder;
    out.close(0);
    const part = findElement(out.bytes, root === "header" ? "headers" : root);
    out.length--;
    const fields = part?.type === Bson.OBJECT ? part.value() : undefined;
    const [name = ""] = names;
    const headers = root === "header" && fields ? { [name]: findElement(fields, name) } : undefined;
    return timeOfRecord(
      record,
      time.read({ key: part, keyDocument: fields, value: fields, headers }),
      hasValue,
    );
  }

  /** Debezium's placeholder has one spelling for a script, whatever the column's type. */
  #marked(value: Value): Value {
    const { unavailable } = this.#settings.readers;
    return value instanceof Buffer && unavailable?.of(value).length
      ? unavailable.rewrite(value, "mark")
      : value;
  }

  #writeKey({ key, headers }: LogRecord, change: Change | null): Failure | undefined {
    if (key === null) return undefined;
    const reader = this.#settings.readers.keyReader(key, headers);
    if (reader.format === "string") {
      reader.watch(key, headers);
      return void this.#writeRaw("key", key);
    }
    const value = reader.read(key, this.#keyRules, headers);
    if (value instanceof Failure) return value;
    const idText = change?.ofMongo && value instanceof Buffer ? mongoIdText(value) : undefined;
    const withId = idText !== undefined && this.#keyRules.dialect === "bson" ? mongoKey(idText) : undefined;
    return void writeValue("key", withId instanceof Buffer ? withId : value);
  }

  /** Tracers and connectors add headers of their own, so one that is not of `header_format` is no fault. */
  #writeHeaders(headers: Headers): void {
    const reader: PartReader = this.#settings.readers.header;
    out.element(Bson.OBJECT, "headers");
    const start = out.open();
    for (const name in headers) {
      const bytes = headers[name];
      if (!bytes || name.includes("\0")) continue;
      const value = reader.format === "string" ? undefined : reader.read(bytes, this.#keyRules, headers);
      if (value === undefined || value instanceof Failure) this.#writeRaw(name, bytes);
      else writeValue(name, value);
    }
    out.close(start);
  }

  /** As text if it is that, since a script may copy it into a document. */
  #writeRaw(name: string, bytes: Buffer): void {
    const start = out.length;
    out.element(Bson.STRING, name);
    if (isUtf8(bytes)) {
      out.int32(bytes.length + 1);
      out.copy(bytes);
      out.byte(0);
    } else {
      const type = writeBytes(out, bytes, this.#keyRules.dialect);
      out.bytes[start] = type;
    }
  }

  #writeInteger(name: string, value: number, wanted = value < 2 ** 31 ? Bson.INT32 : Bson.INT64): void {
    const type = wanted === Bson.INT64 && this.#settings.integerBits === 32 ? Bson.DOUBLE : wanted;
    out.element(type, name);
    if (type === Bson.INT32) out.int32(value);
    else if (type === Bson.INT64) out.int64(value);
    else out.double(value);
  }
}

function writeValue(name: string, value: Value): void {
  if (value instanceof BsonWalker) {
    out.element(value.type, name);
    out.copy(value.bytes, value.valueStart, value.end);
  } else if (value) {
    out.element(Bson.OBJECT, name);
    out.copy(value);
  }
}

function writeText(name: string, text: string): void {
  out.element(Bson.STRING, name);
  out.string(text);
}
