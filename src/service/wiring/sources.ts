import { closest } from "fastest-levenshtein";
import { SourceDecoder, type SourceSettings } from "../../actors/sources/source-decoder.js";
import { KEEP_COLUMNS } from "../../actors/sources/unavailable-columns.js";
import type { AvroInput } from "../../actors/sources/value-reader.js";
import { HttpSchemaRegistry } from "../../actors/sources/schema-registry.js";
import { Failure } from "../../model/failure.js";
import type { Program } from "../../model/operation.js";
import { ConfigError } from "../../config/config-error.js";
import { readPems } from "../../config/connections.js";
import type { Config } from "../../config/schema.js";
import type { SourceConfig } from "../../config/sources-section.js";
import { sourceGroupOf } from "../../config/stream-rules.js";
import type { OpenLog } from "../../config/drivers/driver.js";
import { prepareBrokers } from "./drivers.js";
import { type StreamParts, targetOf } from "./open-store.js";

/** Finds the source's program and reads its files. */
export async function prepareSource(
  config: Config,
  name: string,
  source: SourceConfig,
  programs: ReadonlyMap<string, Program>,
): Promise<{ settings: SourceSettings; openBrokers: OpenLog | undefined }> {
  const key = `sources.${name}`;
  const { uri: template, format, action, key_format: keyFormat, unavailable_value: placeholder } = source;
  const program = source.program === undefined ? undefined : programs.get(source.program);
  if (source.program !== undefined && !program) {
    const hint = programs.size > 0 ? ` Did you mean "${closest(source.program, [...programs.keys()])}"?` : "";
    throw new ConfigError(`${key}.program: the \`programs\` folder has no ${source.program}.lua.${hint}`);
  }
  return {
    settings: {
      template,
      format,
      action,
      program,
      keyFormat,
      placeholder,
      ...(await avroOf(config, key, source)),
    },
    openBrokers: prepareBrokers(config, key, source),
  };
}

/** In every role, since a replay needs the source's decoder. */
export async function addSources(
  config: Config,
  programs: Map<string, Program>,
  parts: StreamParts,
): Promise<void> {
  for (const [name, source] of Object.entries(config.sources)) {
    const { actor, log } = parts.stores.get(source.uri.store) ?? {};
    if (!actor || !log) continue;
    const { settings, openBrokers } = await prepareSource(config, name, source, programs);
    // A replay carries this program through the Log, where perhaps only configured ones may run.
    if (source.format === "debezium") programs.set(KEEP_COLUMNS.name, KEEP_COLUMNS);
    log.addSource({
      name,
      log: openBrokers ? await parts.backends.connect(openBrokers, `sources.${name}`) : log.topics.log,
      topic: source.topic,
      group: sourceGroupOf(name, source),
      fold: source.fold,
      decoder: new SourceDecoder(settings, targetOf(actor)),
    });
  }
}

async function avroOf(
  { files }: Config,
  key: string,
  source: SourceConfig,
): Promise<Pick<SourceSettings, "avro" | "keyAvro">> {
  const { schema, key_schema: keySchema, registry, format } = source;
  if (!schema && !keySchema && !registry) return { avro: undefined, keyAvro: undefined };
  const { fixedAvro, RegistryAvro } = await import("../../actors/sources/avro-input.js");
  const fromFile = (file: string, setting: string): AvroInput => {
    const input = fixedAvro(files.read(file, setting));
    if (input instanceof Failure)
      throw new ConfigError(`${setting}: ${files.path(file)} is no Avro schema: ${input.message}`);
    return input;
  };
  const tls = registry?.tls && readPems(registry.tls, `${key}.registry.tls`, files);
  const framed =
    registry && new RegistryAvro(new HttpSchemaRegistry({ ...registry, tls, timeoutMs: registry.timeout }));
  const framedValues = format === "avro" || format === "debezium" ? framed : undefined;
  return {
    avro: schema ? fromFile(schema, `${key}.schema`) : framedValues,
    keyAvro: keySchema ? fromFile(keySchema, `${key}.key_schema`) : framed,
  };
}
