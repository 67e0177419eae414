// From a source's settings, which are plain data, to the readers of its records' parts. Whatever uses a source starts
// here: load the parts that it needs, then read them.

import { OPEN_BRACE } from "../../model/codec/json-scanner.js";
import { Failure } from "../../model/failure.js";
import { type FormatName, FORMATS } from "./formats/catalog.js";
import type { Decoder, FormatContext, FormatSettings, Headers, Part, TypeRules } from "./formats/format.js";
import { framingOf } from "./formats/framing.js";
import { RegistryDecoder } from "./formats/registry-decoder.js";
import { PartReader } from "./part-reader.js";
import type { SchemaRegistry } from "./schema-registry.js";
import { UnavailableColumns } from "./unavailable-columns.js";

/** Spelt as in the configuration. */
export interface RecordFormats {
  readonly topic: string;
  readonly format: FormatName;
  readonly schema?: string | undefined;
  readonly message?: string | undefined;
  readonly key_format?: FormatName | undefined;
  readonly key_schema?: string | undefined;
  readonly key_message?: string | undefined;
  readonly header_format?: FormatName | undefined;
  readonly header_schema?: string | undefined;
  readonly header_message?: string | undefined;
  readonly decimals?: TypeRules["decimals"];
  readonly timestamps?: TypeRules["timestamps"];
  readonly non_finite?: TypeRules["nonFinite"];
  readonly unavailable_value?: string | undefined;
}

export interface RecordInputs {
  readonly registry: SchemaRegistry | undefined;
  file(name: string): string | Failure;
  /** Is told each thing once. */
  warn(message: string): void;
}

export interface RecordReaders {
  readonly value: PartReader;
  /** With no `key_format`, the reader goes by the key. */
  keyReader(bytes: Buffer, headers: Headers): PartReader;
  readonly header: PartReader;
  /** A part may have to wait for its schema, and its headers may name that. */
  readonly hasRegistry: boolean;
  /** For the `ReadRules` of values. A key is read without them, so that no setting moves an address. */
  readonly types: TypeRules;
  /** Undefined for a source whose values are not searched for Debezium's placeholder. */
  readonly unavailable: UnavailableColumns | undefined;
}

/** The schema file that `setting` names is at fault. */
export class SchemaFault {
  constructor(
    readonly setting: string,
    readonly file: string,
    readonly reason: string,
  ) {}
}

/** Debezium's rows come as its own events, or flattened into any other format, most often Connect's. */
export function hasPlaceholders({ format, unavailable_value: placeholder }: RecordFormats): boolean {
  return format === "debezium" || format === "connect" || placeholder !== undefined;
}

/** The format that a key or header is set to, outright or by its schema file. */
export function givenFormat(
  format: FormatName | undefined,
  schema: string | undefined,
): FormatName | undefined {
  return format ?? (schema === undefined ? undefined : schema.endsWith(".proto") ? "protobuf" : "avro");
}

export async function openReaders(
  source: RecordFormats,
  inputs: RecordInputs,
): Promise<RecordReaders | SchemaFault> {
  const { registry } = inputs;
  const warned = new Set<string>();
  const warn = (message: string): void => {
    if (warned.size < warned.add(message).size) inputs.warn(message);
  };
  const unavailable = hasPlaceholders(source) ? new UnavailableColumns(source.unavailable_value) : undefined;
  const contextOf = (part: Part): FormatContext => ({
    part,
    topic: source.topic,
    registry,
    file: (name) => inputs.file(name),
  });
  const reader = (part: Part, format: FormatName, decoder: Decoder, registered: boolean): PartReader =>
    new PartReader(decoder, { format, part, registered, knowsPlaceholders: unavailable !== undefined, warn });
  const open = async (part: Part, format: FormatName, settings: FormatSettings = {}, decodedAs = format) => {
    const { schema } = settings;
    const decoder = await FORMATS[decodedAs].open(settings, contextOf(part));
    if (decoder instanceof Failure)
      return new SchemaFault(part === "value" ? "schema" : `${part}_schema`, schema ?? "", decoder.message);
    const registered =
      registry !== undefined && schema === undefined && FORMATS[format].takes.includes("registry");
    return reader(part, format, decoder, registered);
  };

  const givenKey = givenFormat(source.key_format, source.key_schema);
  const keyFormat = givenKey ?? (source.format === "debezium" ? "json" : "string");
  const [value, key, enveloped, header] = await Promise.all([
    open("value", source.format, source),
    // A JSON key is in the same kind of JSON as its value.
    open("key", keyFormat === "json" && source.format === "extjson" ? "extjson" : keyFormat, {
      schema: source.key_schema,
      message: source.key_message,
    }),
    // Debezium's decoder also takes JSON that only mentions a schema and a payload.
    open("key", "connect", {}, "debezium"),
    open("header", givenFormat(source.header_format, source.header_schema) ?? "string", {
      schema: source.header_schema,
      message: source.header_message,
    }),
  ]);
  if (value instanceof SchemaFault) return value;
  if (key instanceof SchemaFault) return key;
  if (enveloped instanceof SchemaFault) return enveloped;
  if (header instanceof SchemaFault) return header;
  const framed =
    registry &&
    reader(
      "key",
      source.format === "protobuf" ? "protobuf" : "avro",
      new RegistryDecoder(registry, contextOf("key")),
      true,
    );
  const opensEnvelopes =
    source.format === "debezium" ? keyFormat === "json" : source.format === "connect" && !givenKey;
  const keyReader = (bytes: Buffer, headers: Headers): PartReader => {
    if (framed && !givenKey && framingOf(bytes, headers, "key")) return framed;
    return opensEnvelopes && mentionsEnvelope(bytes) ? enveloped : key;
  };
  const { decimals, timestamps, non_finite: nonFinite } = source;
  const types = { decimals, timestamps, nonFinite, fractions: true, placeholder: unavailable?.bytes, warn };
  return { value, keyReader, header, hasRegistry: registry !== undefined, types, unavailable };
}

/** Connect sets the converters of keys and values apart, so a key beside an envelope is often plain text. */
function mentionsEnvelope(key: Buffer): boolean {
  return key[0] === OPEN_BRACE && key.includes('"schema"') && key.includes('"payload"');
}
