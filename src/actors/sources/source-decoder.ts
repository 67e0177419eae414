import type { LogRecord } from "../../mailboxes/log.js";
import { NO_HEADERS } from "../../mailboxes/record-fields.js";
import type { Address } from "../../model/address.js";
import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker, findElement } from "../../model/codec/bson-walker.js";
import { prepareMergeInput, preparePut } from "../../model/document-rules.js";
import type { Document } from "../../model/document.js";
import { Failure, invalid } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { Action, Operation, Program } from "../../model/operation.js";
import { quote } from "../../model/quote.js";
import type { TimeField } from "../../model/time-field.js";
import type { TemplateInput, UriTemplate } from "../../model/uri-template.js";
import type { Target } from "../../model/wire/request-context.js";
import type { Decoded, RecordDecoder } from "../topics/consumed-topic.js";
import type { Router } from "../topics/router.js";
import { FORMATS } from "./formats/catalog.js";
import { mongoIdText, mongoKey } from "./formats/debezium.js";
import { type Change, type ReadRules, standingOn } from "./formats/format.js";
import { KEY_RULES, KeyReader, type ReadKey } from "./key-reader.js";
import type { RecordReaders } from "./record-readers.js";
import { timeOfRecord } from "./record-time.js";
import { KEEP_COLUMNS } from "./unavailable-columns.js";

export interface SourceSettings {
  readonly template: UriTemplate;
  readonly action: Action;
  /** Given exactly when the action is `merge`. */
  readonly program: Program | undefined;
  readonly readers: RecordReaders;
  readonly time?: TimeField | undefined;
  /** A null record, or Debezium's delete, changes nothing. */
  readonly ignoresDeletes?: boolean;
}

const NOTHING: Decoded = { kind: "nothing" };
const UNREAD: ReadKey = {};
/** Debezium sets it on the create with which it tells of a changed primary key. */
const OLD_KEY_HEADER = "__debezium.oldkey";
const KEY_CHANGED =
  "The row's primary key changed, so no document has that column. Give the table `REPLICA IDENTITY FULL`, " +
  "and then update the row so that it is sent whole";
/** No setting for types changes how these are spelt in an address. */
const PLAIN_TYPES = new Set([Bson.INT32, Bson.INT64, Bson.STRING]);

/** Makes one operation of each record of a topic that other programs fill, at the address that a template gives. */
export class SourceDecoder implements RecordDecoder {
  readonly router: Router | undefined;
  readonly repeatable: boolean;
  readonly documentFor: RecordDecoder["documentFor"];
  readonly #settings: SourceSettings;
  readonly #target: Target;
  readonly #readRules: ReadRules;
  readonly #keys: KeyReader;
  /** The top-level fields of the value that the address is made of. */
  readonly #addressFields: readonly string[];
  /** The headers that the address is made of, when they are not taken as text. */
  readonly #typedHeaders: readonly string[];
  readonly #hasTypes: boolean;

  /** `where` runs the source's expression of that name. */
  constructor(settings: SourceSettings, target: Target, where?: Router) {
    const { template, readers, program, time } = settings;
    const used = time ? [...template.placeholders, time.placeholder] : template.placeholders;
    const named = (part: string, placeholders = used): string[] =>
      placeholders.filter(({ root }) => root === part).map(({ names }) => names[0] ?? "");
    this.router = where;
    this.#settings = settings;
    this.#target = target;
    // A BSON Put is copied anyway when its `_id` is added, so the reader need not copy it first.
    const borrowed = target.rules.dialect === "bson" && !program && !readers.unavailable;
    this.#readRules = { ...target.rules, ...readers.types, borrowed };
    this.#keys = new KeyReader(template, used, readers);
    this.#addressFields = named("value", template.placeholders);
    this.#typedHeaders = readers.header.format === "string" ? [] : named("header");
    this.#hasTypes = FORMATS[readers.value.format].takes.includes("types");
    this.repeatable = !readers.hasRegistry;
    const goesByKey = template.placeholders.every(({ root }) => root === "key");
    if (goesByKey && !time && this.repeatable && !readers.value.readsChanges) {
      const rules = { ...this.#readRules, borrowed: true };
      this.documentFor = (address, like, bytes) =>
        like === program ? this.#documentFor(address, bytes, rules) : undefined;
    }
  }

  decode(record: LogRecord): Decoded | Promise<Decoded> {
    const { value } = this.#settings.readers;
    const readsKey = this.#keys.needed || value.readsChanges;
    const loading =
      (readsKey ? this.#keys.load(record) : undefined) ?? value.load(record.value, record.headers);
    if (loading) return loading.then((failure) => (failure ? refused(failure) : this.decode(record)));
    const key = this.#keys.needed ? this.#keys.read(record) : UNREAD;
    if (key instanceof Failure) return refused(key);
    const headers = this.#typedHeaders.length === 0 ? record.headers : this.#readHeaders(record);
    if (headers instanceof Failure) return refused(headers);
    return value.readsChanges ? this.#change(record, key, headers) : this.#plain(record, key, headers);
  }

  #documentFor({ key }: Address, bytes: Buffer, readRules: ReadRules): Document | undefined {
    const { program, readers } = this.#settings;
    const { rules } = this.#target;
    const value = readers.value.read(bytes, readRules, NO_HEADERS);
    if (!(value instanceof Buffer) || readers.unavailable?.of(value)?.length) return undefined;
    const document = program ? prepareMergeInput(value, key, rules) : preparePut(value, key, rules, true);
    return document instanceof Failure ? undefined : document;
  }

  #plain(record: LogRecord, key: ReadKey, headers: TemplateInput["headers"]): Decoded {
    const { action, readers } = this.#settings;
    const needsValue = this.#addressFields.length > 0;
    const bytes = action === "delete" && !needsValue ? null : record.value;
    const value = bytes && readers.value.read(bytes, this.#readRules, record.headers);
    if (value instanceof Failure) return this.#unreadable(record, key, headers, value);
    if (value instanceof BsonWalker) return this.#unreadable(record, key, headers, notAnObject(value));
    if (value === null && this.#settings.ignoresDeletes)
      return this.#timed(NOTHING, record, key, headers, null);
    const address = this.#address(record, key, headers, value ? this.#forAddress(record, value) : undefined);
    if (!(address instanceof Failure))
      return this.#timed(this.#write(record, address, value, false), record, key, headers, value);
    return refused(
      value === null && needsValue
        ? invalid(`A null value deletes, but this one names no document. ${address.message}`)
        : address,
    );
  }

  #change(record: LogRecord, givenKey: ReadKey, headers: TemplateInput["headers"]): Decoded {
    const change = this.#readChange(record, this.#readRules);
    if (change instanceof Failure) return this.#unreadable(record, givenKey, headers, change);
    if (change?.op === "m") return NOTHING;
    const needsValue = this.#addressFields.length > 0;
    const isDelete = change === null || change.op === "d";
    if (isDelete && this.#settings.ignoresDeletes)
      return this.#timed(NOTHING, record, givenKey, headers, null);
    const key = this.#changeKey(isDelete && needsValue ? this.#keys.read(record) : givenKey, change);
    if (key === undefined) return NOTHING;
    const row = rowOf(change);
    // A row's key holds its key columns, so it can stand in for a row that is gone.
    const address = this.#address(
      record,
      key,
      headers,
      row ? this.#forAddress(record, row) : key.keyDocument,
    );
    // The delete before a tombstone has done its work already.
    if (address instanceof Failure) return change === null && needsValue ? NOTHING : refused(address);
    const value = isDelete ? null : change.after;
    return this.#timed(this.#write(record, address, value, change?.op === "c"), record, key, headers, value);
  }

  #timed(
    decoded: Decoded,
    record: LogRecord,
    key: ReadKey,
    headers: TemplateInput["headers"],
    value: Document | null,
  ): Decoded {
    const field = this.#settings.time;
    if (decoded.kind !== "nothing" && !(field && decoded.kind === "operation")) return decoded;
    const time = timeOfRecord(
      record,
      field?.read({ headers, value: value ?? undefined, ...key }),
      value !== null,
    );
    if (!(time instanceof Failure)) return Object.assign({}, decoded, time);
    return refused(time, decoded.kind === "operation" ? decoded.operation.address : undefined);
  }

  #readChange({ value, headers }: LogRecord, rules: ReadRules): Change | null | Failure {
    return value && this.#settings.readers.value.readChange(value, rules, headers);
  }

  /**
   * The MongoDB connector's key holds `_id` as JSON text. A tombstone does not say whose it is, and a key such as `"a"`
   * could be read both ways. For that there is no key: the tombstone is passed over rather than delete another row.
   */
  #changeKey(key: ReadKey | Failure, change: Change | null): ReadKey | undefined {
    if (key instanceof Failure) return UNREAD;
    const text = change === null || change.ofMongo ? mongoIdText(key.keyDocument) : undefined;
    if (text === undefined) return key;
    const keyDocument = mongoKey(text);
    if (keyDocument instanceof Failure) return key;
    if (change !== null || /^\{\s*"\$/.test(text)) return { key: key.key, keyDocument };
    return /^["{]/.test(text) ? undefined : key;
  }

  /** The value as the address sees it: with no setting for types, so that none moves a document. */
  #forAddress(record: LogRecord, value: Document): Document {
    const { value: bytes, headers } = record;
    if (!this.#hasTypes || !bytes) return value;
    if (arePlain(value, this.#addressFields)) return value;
    const { decimals } = this.#readRules;
    const rules: ReadRules = {
      ...this.#readRules,
      fractions: false,
      timestamps: "exact",
      decimals: decimals && "round",
    };
    const { value: reader } = this.#settings.readers;
    const read = reader.readsChanges ? this.#readChange(record, rules) : reader.read(bytes, rules, headers);
    if (read instanceof Failure || read instanceof BsonWalker) return value;
    return (Buffer.isBuffer(read) ? read : rowOf(read)) ?? value;
  }

  #readHeaders({ headers }: LogRecord): TemplateInput["headers"] | Failure {
    const read: [string, BsonWalker | undefined][] = [];
    for (const name of this.#typedHeaders) {
      const bytes = Object.hasOwn(headers, name) ? headers[name] : undefined;
      const value = bytes && this.#settings.readers.header.read(bytes, KEY_RULES, headers);
      if (value instanceof Failure) return invalid(`${quote(name)}: ${value.message}`);
      read.push([name, Buffer.isBuffer(value) ? standingOn(value) : (value ?? undefined)]);
    }
    return Object.fromEntries(read);
  }

  #address(
    record: LogRecord,
    { key, keyDocument }: ReadKey,
    headers: TemplateInput["headers"],
    value: Document | undefined,
  ): Address | Failure {
    const address = this.#settings.template.expand({ key, keyDocument, value, headers });
    return address instanceof Failure
      ? this.#advised(address, record)
      : (this.#target.check(address) ?? address);
  }

  /** An envelope that is read as plain JSON lacks the template's fields, and that is all that fails. */
  #advised(failure: Failure, record: LogRecord): Failure {
    const { value, headers } = record;
    const { value: reader } = this.#settings.readers;
    const isJson = reader.format === "json" || reader.format === "connect";
    const ofValue =
      value && isJson && this.#addressFields.length > 0 ? reader.advised(failure, value, headers) : failure;
    return this.#keys.explain(ofValue, record);
  }

  #unreadable(record: LogRecord, key: ReadKey, headers: TemplateInput["headers"], failure: Failure): Decoded {
    const address = this.#settings.template.expand({ ...key, headers });
    return refused(failure, address instanceof Failure || this.#target.check(address) ? undefined : address);
  }

  #write(record: LogRecord, address: Address, value: Document | null, isNew: boolean): Decoded {
    const { action, program, readers } = this.#settings;
    const { unavailable } = readers;
    const missing = value && action !== "delete" ? unavailable?.of(value) : undefined;
    if (!value || !unavailable || !missing?.length) return this.#operation(record, address, value, program);
    // The column's value lies in the document of the old key, which the event before this one has deleted.
    if (isNew || record.headers[OLD_KEY_HEADER]) return refused(notSent(missing, KEY_CHANGED), address);
    if (action === "create" || action === "replace")
      return refused(notSent(missing, "Set `action: upsert`"), address);
    return this.#operation(
      record,
      address,
      unavailable.rewrite(value, program ? "omit" : "mark"),
      program ?? KEEP_COLUMNS,
    );
  }

  #operation(
    record: LogRecord,
    address: Address,
    value: Document | null,
    program: Program | undefined,
  ): Decoded {
    const operation = this.#build(address, value, program);
    if (operation instanceof Failure) return refused(operation, address);
    return { kind: "operation", operation, observedAtMs: Math.max(0, record.timestampMs) };
  }

  #build(address: Address, value: Document | null, program: Program | undefined): Operation | Failure {
    const { action } = this.#settings;
    const { rules } = this.#target;
    if (value === null || action === "delete") return { action: "delete", address, returnDocument: false };
    if (program) {
      const document = prepareMergeInput(value, address.key, rules);
      if (document instanceof Failure) return document;
      return { action: "merge", address, returnDocument: false, document, program };
    }
    invariant(action !== "merge", "a source that merges has a program");
    const document = preparePut(value, address.key, rules);
    return document instanceof Failure ? document : { action, address, returnDocument: false, document };
  }
}

function arePlain(value: Document, fields: readonly string[]): boolean {
  return fields.every((name) => PLAIN_TYPES.has(findElement(value, name)?.type ?? 0));
}

function rowOf(change: Change | null): Document | undefined {
  if (change === null || change.op === "m") return undefined;
  return change.op === "d" ? change.before : change.after;
}

function notAnObject({ type }: BsonWalker): Failure {
  return invalid(
    `The value is of type ${Bson.typeName(type) ?? "number"}. A document must be a JSON object, and in Avro must be a record or a map`,
  );
}

function notSent(columns: readonly string[], advice: string): Failure {
  return invalid(`Debezium did not send the long column ${quote(columns.join(", "), 200)}. ${advice}.`);
}

function refused(failure: Failure, address?: Address): Decoded {
  return failure.retryable ? { kind: "outage", failure } : { kind: "bad", failure, address };
}
