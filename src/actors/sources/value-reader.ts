import { BadInput, tooBig } from "../../model/codec/bad-input.js";
import { documentToBson } from "../../model/codec/bson-export.js";
import * as Bson from "../../model/codec/bson-types.js";
import { validateBson } from "../../model/codec/bson-validator.js";
import type { BsonWalker } from "../../model/codec/bson-walker.js";
import { copyOf } from "../../model/codec/byte-writer.js";
import type { Document, DocumentRules } from "../../model/document.js";
import { Failure, invalid } from "../../model/failure.js";
import { documentFromJson, documentFromPlainJson } from "../../model/codec/json-reader.js";

export type ValueFormat = "json" | "extjson" | "bson" | "avro";
export type ReadRules = Pick<DocumentRules, "dialect" | "maxDepth" | "maxBytes"> & {
  /** The document is copied before the next is read, so it may lie in the reader's own buffer. */
  readonly borrowed?: boolean;
};

export interface AvroInput {
  /** Its records start with a schema's id. */
  readonly framed: boolean;
  /** Undefined when the bytes can be read at once. A failure that is retryable is an outage. */
  load(bytes: Buffer | null): Promise<Failure | undefined> | undefined;
  read(bytes: Buffer, rules: ReadRules): BsonWalker | Failure;
}

/** A schema registry's framing: a zero byte, then the schema's id. */
export const FRAME_BYTES = 5;

export function framedSchemaId(bytes: Buffer | null): number | undefined {
  return bytes && bytes.length >= FRAME_BYTES && bytes[0] === 0 ? bytes.readUInt32BE(1) : undefined;
}

/** A record's value as a document of the Store's dialect. Null is Avro's own null. */
export function readValue(
  bytes: Buffer,
  format: ValueFormat,
  rules: ReadRules,
  avro: AvroInput | undefined,
): Document | null | Failure {
  const read = format === "avro" ? readAvro(bytes, rules, avro) : READERS[format](bytes, rules);
  if (!(read instanceof Failure) || read.retryable) return read;
  const id = format === "avro" && avro?.framed ? undefined : framedSchemaId(bytes);
  if (id !== undefined) {
    return new Failure(
      read.code,
      `The value is not ${format === "avro" ? "bare Avro" : format}. It looks like schema registry framing ` +
        `(schema ${id}), which needs a \`registry\` and \`format: avro\` or \`debezium\`.`,
    );
  }
  const reason = bytes.length === 0 ? "It is empty, and only null deletes." : read.message;
  return new Failure(read.code, `The value cannot be read as ${format}. ${reason}`);
}

const READERS = { json: readJson, extjson: readExtendedJson, bson: readBson };

function readJson(bytes: Buffer, { dialect, maxDepth, maxBytes, borrowed }: ReadRules): Document | Failure {
  const document = documentFromPlainJson(bytes, dialect, maxDepth, maxBytes, borrowed);
  if (dialect === "json" || !(document instanceof Failure)) return document;
  // It may hold an integer past 64 bits, which the longer way makes a decimal128.
  const plain = documentFromJson(bytes, "json", maxDepth, maxBytes);
  return plain instanceof Failure ? plain : documentToBson(plain, "json");
}

function readExtendedJson(bytes: Buffer, { dialect, maxDepth, maxBytes }: ReadRules): Document | Failure {
  const document = documentFromJson(bytes, "bson", maxDepth, maxBytes);
  return dialect === "bson" || document instanceof Failure
    ? document
    : (validateBson(document, dialect) ?? document);
}

function readBson(bytes: Buffer, { dialect, maxDepth, maxBytes }: ReadRules): Document | Failure {
  if (bytes.length > maxBytes) return BadInput.failure(tooBig(maxBytes));
  // A copy, so that a cached document does not keep a whole fetched batch alive.
  return validateBson(bytes, dialect, maxDepth) ?? copyOf(bytes, 0, bytes.length);
}

function readAvro(bytes: Buffer, rules: ReadRules, avro: AvroInput | undefined): Document | null | Failure {
  const element = avro?.read(bytes, rules) ?? invalid("The source has no schema");
  if (element instanceof Failure) return element;
  if (element.type === Bson.OBJECT) return element.value();
  return element.type === Bson.NULL ? null : invalid("A document must be a record or a map");
}
