import type { LogRecord } from "../../mailboxes/log.js";
import type { Address } from "../../model/address.js";
import { checkIncoming, preparePut } from "../../model/document-rules.js";
import type { Document } from "../../model/document.js";
import { Failure, invalid } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { Action, Operation, Program } from "../../model/operation.js";
import type { Target } from "../../model/wire/request-context.js";
import type { Decoded, RecordDecoder } from "../topics/consumed-topic.js";
import { readChangeEvent } from "./change-event.js";
import { KeyReader, type KeySettings, type ReadKey } from "./key-reader.js";
import { KEEP_COLUMNS, UnavailableColumns } from "./unavailable-columns.js";
import { type AvroInput, type ReadRules, readValue, type ValueFormat } from "./value-reader.js";

export interface SourceSettings extends KeySettings {
  readonly format: ValueFormat | "debezium";
  readonly action: Action;
  /** Given exactly when the action is `merge`. */
  readonly program: Program | undefined;
  readonly avro: AvroInput | undefined;
  /** Debezium's, for a column that it did not send. */
  readonly placeholder: string | undefined;
}

const NOTHING: Decoded = { kind: "nothing" };
const UNREAD: ReadKey = {};

/** Makes operations of the records of a topic that other programs fill. */
export class SourceDecoder implements RecordDecoder {
  readonly #settings: SourceSettings;
  readonly #target: Target;
  readonly #readRules: ReadRules;
  readonly #keys: KeyReader;
  readonly #unavailable: UnavailableColumns;
  readonly #addressNeedsValue: boolean;

  constructor(settings: SourceSettings, target: Target) {
    this.#settings = settings;
    this.#target = target;
    // A BSON Put is copied anyway when its `_id` is added, so the reader need not copy it first.
    this.#readRules = { ...target.rules, borrowed: target.rules.dialect === "bson" && !settings.program };
    this.#keys = new KeyReader(settings);
    this.#unavailable = new UnavailableColumns(settings.placeholder);
    this.#addressNeedsValue = settings.template.placeholders.some(({ root }) => root === "value");
  }

  decode(record: LogRecord): Decoded | Promise<Decoded> {
    const { avro, format } = this.#settings;
    const readsKey = this.#keys.needed || format === "debezium";
    const loading = (readsKey ? this.#keys.load(record.key) : undefined) ?? avro?.load(record.value);
    if (loading) return loading.then((failure) => (failure ? refused(failure) : this.decode(record)));
    const key = this.#keys.needed ? this.#keys.read(record.key) : UNREAD;
    if (key instanceof Failure) return refused(key);
    return format === "debezium" ? this.#change(record, key) : this.#plain(record, key, format);
  }

  #plain(record: LogRecord, key: ReadKey, format: ValueFormat): Decoded {
    const { action, avro, program } = this.#settings;
    const bytes = action === "delete" && !this.#addressNeedsValue ? null : record.value;
    const value = bytes && readValue(bytes, format, this.#readRules, avro);
    if (value instanceof Failure) return this.#unreadable(record, key, value);
    const address = this.#address(record, key, value ?? undefined);
    if (!(address instanceof Failure)) return this.#operation(record, address, value, program);
    const unaddressable = value === null && this.#addressNeedsValue;
    return refused(
      unaddressable
        ? invalid(`A null value deletes, but this one names no document. ${address.message}`)
        : address,
    );
  }

  #change(record: LogRecord, key: ReadKey): Decoded {
    const { avro, program } = this.#settings;
    const { rules } = this.#target;
    const event = readChangeEvent(record.value, rules, avro);
    if (event instanceof Failure) return this.#unreadable(record, key, event);
    if (event.kind === "message") return NOTHING;
    if (event.kind === "row") {
      const address = this.#address(record, key, event.row);
      if (address instanceof Failure) return refused(address);
      const partial = this.#unavailable.rewrite(event.row, program ? "omit" : "mark");
      return this.#operation(record, address, partial ?? event.row, program ?? (partial && KEEP_COLUMNS));
    }
    // A row's key holds its key columns, so it can stand in for a row that is gone.
    const columns = (event.kind === "delete" ? event.row : undefined) ?? this.#keyColumns(record);
    const address = this.#address(record, key, columns);
    if (!(address instanceof Failure)) return this.#operation(record, address, null, undefined);
    // The delete before a null record has done its work already.
    return event.kind === "null" && this.#addressNeedsValue ? NOTHING : refused(address);
  }

  #keyColumns(record: LogRecord): Document | undefined {
    const key = this.#addressNeedsValue ? this.#keys.read(record.key) : UNREAD;
    return key instanceof Failure ? undefined : key.keyDocument;
  }

  #address(
    { headers }: LogRecord,
    { key, keyDocument }: ReadKey,
    value: Document | undefined,
  ): Address | Failure {
    const address = this.#settings.template.expand({ key, keyDocument, value, headers });
    return address instanceof Failure ? address : (this.#target.check(address) ?? address);
  }

  #unreadable(record: LogRecord, key: ReadKey, failure: Failure): Decoded {
    const address = this.#address(record, key, undefined);
    return refused(failure, address instanceof Failure ? undefined : address);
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
      const merge = { action: "merge", address, returnDocument: false, document: value, program } as const;
      return checkIncoming(value, address.key, rules) ?? merge;
    }
    invariant(action !== "merge", "a source that merges has a program");
    const document = preparePut(value, address.key, rules);
    return document instanceof Failure ? document : { action, address, returnDocument: false, document };
  }
}

function refused(failure: Failure, address?: Address): Decoded {
  return failure.retryable ? { kind: "outage", failure } : { kind: "bad", failure, address };
}
