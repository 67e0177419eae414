import * as Bson from "../../model/codec/bson-types.js";
import { validateBson } from "../../model/codec/bson-validator.js";
import { BsonWalker } from "../../model/codec/bson-walker.js";
import { Failure, invalid } from "../../model/failure.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import type { TemplateInput, UriTemplate } from "../../model/uri-template.js";
import { openEnvelope } from "./connect-envelope.js";
import { type AvroInput, framedSchemaId, type ReadRules } from "./value-reader.js";

export type KeyFormat = "string" | "int64" | "json" | "bson" | "avro";
export type ReadKey = Pick<TemplateInput, "key" | "keyDocument">;

export interface KeySettings {
  readonly template: UriTemplate;
  readonly format: string;
  readonly keyFormat: KeyFormat | undefined;
  readonly keyAvro: AvroInput | undefined;
}

const NO_KEY: ReadKey = {};
/** The same for every Store, so that a key has one address. */
const KEY_RULES: ReadRules = { dialect: "bson", maxDepth: 100, maxBytes: 1024 * 1024 };
/** The JSON reader takes only objects, so a key is wrapped in one. */
const [BOX_START, BOX_END] = [Buffer.from('{"":'), Buffer.from("}")];

/** Reads a record's key for a template. */
export class KeyReader {
  /** The template names the key or a field of it. */
  readonly needed: boolean;
  readonly #settings: KeySettings;
  readonly #needsFields: boolean;

  constructor(settings: KeySettings) {
    const placeholders = settings.template.placeholders.filter(({ root }) => root === "key");
    this.needed = placeholders.length > 0;
    this.#settings = settings;
    this.#needsFields = placeholders.some(({ names }) => names.length > 0);
  }

  load(bytes: Buffer | null): Promise<Failure | undefined> | undefined {
    return bytes && this.#formatOf(bytes) === "avro" ? this.#settings.keyAvro?.load(bytes) : undefined;
  }

  read(bytes: Buffer | null): ReadKey | Failure {
    if (bytes === null) return NO_KEY;
    const format = this.#formatOf(bytes);
    const read = this.#read(bytes, format);
    if (!(read instanceof Failure) || read.retryable) return read;
    return invalid(`The key cannot be read as ${format === "string" ? "json" : format}. ${read.message}`);
  }

  #formatOf(bytes: Buffer): KeyFormat {
    const { keyFormat, keyAvro, format } = this.#settings;
    if (keyFormat) return keyFormat;
    if (keyAvro && (!keyAvro.framed || framedSchemaId(bytes) !== undefined)) return "avro";
    return format === "debezium" ? "json" : "string";
  }

  #read(bytes: Buffer, format: KeyFormat): ReadKey | Failure {
    switch (format) {
      case "string": {
        const fields = this.#needsFields ? this.#json(bytes) : NO_KEY;
        return fields instanceof Failure ? fields : { key: bytes, keyDocument: fields.keyDocument };
      }
      case "int64":
        return bytes.length === 8
          ? { key: String(bytes.readBigInt64BE()) }
          : invalid(`It has ${bytes.length} bytes, not 8`);
      case "json":
        return this.#json(bytes);
      case "bson":
        return validateBson(bytes, "bson", KEY_RULES.maxDepth) ?? { key: bytes, keyDocument: bytes };
      case "avro":
        return keyOf(
          this.#settings.keyAvro?.read(bytes, KEY_RULES) ?? invalid("The source has no schema for it"),
        );
    }
  }

  #json(bytes: Buffer): ReadKey | Failure {
    const { format } = this.#settings;
    const text = Buffer.concat([BOX_START, bytes, BOX_END]);
    const box = documentFromJson(
      text,
      format === "extjson" ? "bson" : "json",
      KEY_RULES.maxDepth,
      KEY_RULES.maxBytes,
    );
    const element = box instanceof Failure ? undefined : new BsonWalker(box);
    if (!element?.next() || element.end !== element.bytes.length - 1)
      return invalid("It is not one JSON value");
    if (format !== "debezium" || element.type !== Bson.OBJECT) return keyOf(element);
    return keyOf(openEnvelope(element.value(), KEY_RULES.dialect) ?? element);
  }
}

function keyOf(element: BsonWalker | Failure): ReadKey | Failure {
  if (element instanceof Failure) return element;
  return { key: element, keyDocument: element.type === Bson.OBJECT ? element.value() : undefined };
}
