import type { SchemaRegistry } from "../../actors/sources/schema-registry.js";
import { SourceDecoder, type SourceSettings } from "../../actors/sources/source-decoder.js";
import type { AvroInput } from "../../actors/sources/value-reader.js";
import type { RecordDecoder } from "../../actors/topics/consumed-topic.js";
import { ConfigError } from "../../config/config-error.js";
import type { SourceConfig } from "../../config/sources-section.js";
import { Failure } from "../../model/failure.js";
import type { Target } from "../../model/wire/request-context.js";

/** All that a decoder is built from besides its source's keys. Each throws a ConfigError for what it lacks. */
export interface SourceInputs {
  /** The source's place in the configuration, for messages. */
  readonly key: string;
  /** `setting` is the key that names the file. */
  file(name: string, setting: string): string;
  pathOf(file: string): string;
  /** The text of a configured program. */
  program(name: string): string;
  registry(url: string): SchemaRegistry;
}

/** The one way from a source to its decoder, whether the source is configured here or was stored by another process. */
export async function buildDecoder(
  source: SourceConfig,
  inputs: SourceInputs,
): Promise<(target: Target) => RecordDecoder> {
  const { uri: template, format, action, key_format: keyFormat, unavailable_value: placeholder } = source;
  const name = source.program;
  const program = name === undefined ? undefined : { name, source: inputs.program(name) };
  const settings = {
    template,
    format,
    action,
    program,
    keyFormat,
    placeholder,
    ...(await avroOf(source, inputs)),
  };
  return (target) => new SourceDecoder(settings, target);
}

async function avroOf(
  source: SourceConfig,
  inputs: SourceInputs,
): Promise<Pick<SourceSettings, "avro" | "keyAvro">> {
  const { schema, key_schema: keySchema, registry, format } = source;
  if (!schema && !keySchema && !registry) return { avro: undefined, keyAvro: undefined };
  const { fixedAvro, RegistryAvro } = await import("../../actors/sources/avro-input.js");
  const fromFile = (file: string, setting: string): AvroInput => {
    const input = fixedAvro(inputs.file(file, setting));
    if (input instanceof Failure)
      throw new ConfigError(`${setting}: ${inputs.pathOf(file)} is no Avro schema: ${input.message}`);
    return input;
  };
  const framed = registry && new RegistryAvro(inputs.registry(registry.url));
  const framedValues = format === "avro" || format === "debezium" ? framed : undefined;
  return {
    avro: schema ? fromFile(schema, `${inputs.key}.schema`) : framedValues,
    keyAvro: keySchema ? fromFile(keySchema, `${inputs.key}.key_schema`) : framed,
  };
}
