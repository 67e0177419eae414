// A format turns the bytes of a key, a value or a header into a value, and does not know who asked: a template, a
// route or a SQL source. Each is one descriptor, listed in catalog.ts: the settings that it takes, its decoder, and how
// its records are recognised, so that a source that is set to another format can be told which one to use.

import type { LogRecord } from "../../../mailboxes/log.js";
import * as Bson from "../../../model/codec/bson-types.js";
import { BsonWalker, firstElement } from "../../../model/codec/bson-walker.js";
import { BadInput } from "../../../model/codec/bad-input.js";
import { ByteWriter } from "../../../model/codec/byte-writer.js";
import { reused } from "../../../model/codec/reused.js";
import type { Document, DocumentRules } from "../../../model/document.js";
import type { Failure } from "../../../model/failure.js";
import type { SchemaRegistry } from "../schema-registry.js";

export type Part = "key" | "value" | "header";
export type Headers = LogRecord["headers"];

/** An object is its document, so the usual record needs no wrapper. A walker stands on an array or a scalar. */
export type Value = Document | BsonWalker | null;

export const DECIMALS = ["exact", "round", "string", "double"] as const;
export const TIMESTAMPS = ["exact", "datetime"] as const;
export const NON_FINITE = ["text", "drop"] as const;

/** What becomes of the types that a schema declares. With nothing set, no digit is lost. */
export interface TypeRules {
  readonly decimals?: (typeof DECIMALS)[number] | undefined;
  readonly timestamps?: (typeof TIMESTAMPS)[number] | undefined;
  readonly nonFinite?: (typeof NON_FINITE)[number] | undefined;
  /** In JSON, a whole decimal of a column that can hold fractions is `5.0`, or search would map the field as `long`. */
  readonly fractions?: boolean;
  /** Debezium's, for a column that it did not send. A typed value that spells it becomes its text. */
  readonly placeholder?: Buffer | undefined;
  /** Points to a setting. It may be called for every record. */
  readonly warn?: (message: string) => void;
}

export type ReadRules = Pick<DocumentRules, "dialect" | "maxDepth" | "maxBytes"> &
  TypeRules & {
    /** The document is copied before the next is read, so it may lie in the decoder's own buffer. */
    readonly borrowed?: boolean;
  };

/** What a change event says of its row. `before` is as much of the old row as the database gave. */
export type Change = (
  | { readonly op: "c" | "r" | "u"; readonly before: Document | undefined; readonly after: Document }
  | { readonly op: "d"; readonly before: Document | undefined }
  | { readonly op: "m" }
) & {
  /** It is of the MongoDB connector, whose keys hold `_id` as Extended JSON text. */
  readonly ofMongo?: boolean;
};

export interface Decoder {
  /** Fetches what `read` will need. Undefined when nothing is missing. A failure that is retryable is an outage. */
  load?(bytes: Buffer, headers: Headers): Promise<Failure | undefined> | undefined;
  read(bytes: Buffer, rules: ReadRules, headers: Headers): Value | Failure;
  /** For a format of change events, whose `read` gives only the row after. Null is a tombstone. */
  readChange?(bytes: Buffer, rules: ReadRules, headers: Headers): Change | null | Failure;
}

/** One part's settings, as plain data. A key's are spelt `key_schema` and `key_message` in the configuration. */
export interface FormatSettings {
  /** A file's name. */
  readonly schema?: string | undefined;
  readonly message?: string | undefined;
}

/** All that a decoder takes from outside its settings. */
export interface FormatContext {
  readonly part: Part;
  readonly topic: string;
  readonly registry: SchemaRegistry | undefined;
  file(name: string): string | Failure;
}

/** A record whose format is in doubt. `document` is its JSON, or else the object that its decoder made of it. */
export interface Sample {
  readonly part: Part;
  readonly bytes: Buffer;
  readonly headers: Headers;
  readonly document: Document | undefined;
}

export interface Format {
  /** `types` stands for `decimals`, `timestamps` and `non_finite`. */
  readonly takes: readonly (keyof FormatSettings | "registry" | "types")[];
  /** It cannot read a record without a schema, from a file or from a registry. */
  readonly needsSchema?: boolean;
  /** It never gives an object, so it cannot be a document. */
  readonly scalar?: boolean;
  /** A failure says what is wrong with the schema file. */
  open(settings: FormatSettings, context: FormatContext): Decoder | Promise<Decoder | Failure>;
  /** Undefined unless the record looks like this format. `needs` is what to set besides the format. */
  recognise?(sample: Sample): { readonly what: string; readonly needs?: string } | undefined;
  /** The formats that read its records without failing, and so store the wrong thing. */
  readonly passesFor?: readonly string[];
}

const out = reused(new ByteWriter(16 * 1024));

/** The value that `write` writes. It returns the BSON type that it wrote, and may throw BadInput. */
export function writtenValue(write: (out: ByteWriter) => number): Value | Failure {
  try {
    const start = out.open();
    out.element(0, "");
    const type = write(out);
    out.bytes[start + 4] = type;
    out.close(start);
    return valueAt(firstElement(out.take()));
  } catch (error) {
    out.reset();
    return BadInput.failure(error);
  }
}

export function valueAt(element: BsonWalker): Value {
  if (element.type === Bson.OBJECT) return element.value();
  return element.type === Bson.NULL ? null : element;
}

/** The other way round, for an object. */
export function standingOn(document: Document): BsonWalker {
  return Object.assign(new BsonWalker(document), { type: Bson.OBJECT, end: document.length });
}
