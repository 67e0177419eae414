import type { LogRecord } from "../../mailboxes/log.js";
import { BsonWalker } from "../../model/codec/bson-walker.js";
import { Failure, invalid } from "../../model/failure.js";
import type { Placeholder, TemplateInput, UriTemplate } from "../../model/uri-template.js";
import { readExtendedJson, readJson } from "./formats/documents.js";
import { type ReadRules, standingOn } from "./formats/format.js";
import type { RecordReaders } from "./record-readers.js";

export type ReadKey = Pick<TemplateInput, "key" | "keyDocument">;

const NO_KEY: ReadKey = {};
/** The same for every Store, so that a key has one address. */
export const KEY_RULES: ReadRules = { dialect: "bson", maxDepth: 100, maxBytes: 1024 * 1024 };
/** This dialect keeps a number's spelling, which is part of the address. */
const JSON_KEY_RULES: ReadRules = { ...KEY_RULES, dialect: "json" };

/** Reads a record's key for a template. */
export class KeyReader {
  /** The template names the key or a field of it. */
  readonly needed: boolean;
  readonly #readers: RecordReaders;
  readonly #needsFields: boolean;
  /** The key's bytes are the address's, whatever they are. */
  readonly #takesBytes: boolean;

  /** `used` are all the placeholders of the source, those of the template among them. */
  constructor(template: UriTemplate, used: readonly Placeholder[], readers: RecordReaders) {
    const placeholders = used.filter(({ root }) => root === "key");
    this.needed = placeholders.length > 0;
    this.#readers = readers;
    this.#needsFields = placeholders.some(({ names }) => names.length > 0);
    this.#takesBytes = template.text.endsWith("/b:{key}");
  }

  load({ key, headers }: LogRecord): Promise<Failure | undefined> | undefined {
    return key ? this.#readers.keyReader(key, headers).load(key, headers) : undefined;
  }

  read(record: LogRecord): ReadKey | Failure {
    const { key, headers } = record;
    if (key === null) return NO_KEY;
    const reader = this.#readers.keyReader(key, headers);
    if (reader.format === "string" || reader.format === "bytes") {
      if (!this.#takesBytes) reader.watch(key, headers);
      if (!this.#needsFields) return { key, keyDocument: undefined };
      const isExtended = this.#readers.value.format === "extjson";
      const fields = isExtended ? readExtendedJson(key, KEY_RULES) : readJson(key, JSON_KEY_RULES);
      if (fields instanceof Failure)
        return this.explain(invalid(`The key cannot be read as json. ${fields.message}`), record);
      return { key, keyDocument: fields instanceof Buffer ? fields : undefined };
    }
    const value = reader.read(key, reader.format === "json" ? JSON_KEY_RULES : KEY_RULES, headers);
    if (value instanceof Failure) return value;
    if (value === null || value instanceof BsonWalker) return { key: value, keyDocument: undefined };
    return { key: reader.format === "bson" ? key : standingOn(value), keyDocument: value };
  }

  /** A key that is taken as text fails only in the address. This adds what to set, if it looks like another format. */
  explain(failure: Failure, { key, headers }: LogRecord): Failure {
    const reader =
      key && this.needed && !this.#takesBytes ? this.#readers.keyReader(key, headers) : undefined;
    return key && reader?.format === "string" ? reader.advised(failure, key, headers) : failure;
  }
}
