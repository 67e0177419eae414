import { openReaders, SchemaFault } from "../../actors/sources/record-readers.js";
import type { SchemaRegistry } from "../../actors/sources/schema-registry.js";
import { SourceDecoder } from "../../actors/sources/source-decoder.js";
import type { RecordDecoder } from "../../actors/topics/consumed-topic.js";
import { ConfigError } from "../../config/config-error.js";
import type { SourceConfig } from "../../config/sources-section.js";
import { type Failure, invalid } from "../../model/failure.js";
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
  /** Of records that are stored, but perhaps not as the user meant. */
  warn?(message: string): void;
}

/** The one way from a source to its decoder, whether the source is configured here or was stored by another process. */
export async function buildDecoder(
  source: SourceConfig,
  inputs: SourceInputs,
): Promise<(target: Target) => RecordDecoder> {
  const { uri: template, action, program: name } = source;
  const program = name === undefined ? undefined : { name, source: inputs.program(name) };
  // A schema that the source names must exist, and is read first. One that it imports is looked for in several places.
  const named = new Map<string, string>();
  for (const setting of ["schema", "key_schema", "header_schema"] as const) {
    const file = source[setting];
    if (file !== undefined) named.set(file, inputs.file(file, `${inputs.key}.${setting}`));
  }
  const readers = await openReaders(source, {
    registry: source.registry && inputs.registry(source.registry.url),
    file: (file) => named.get(file) ?? importedFile(file, inputs),
    warn: (message) => inputs.warn?.(message),
  });
  if (readers instanceof SchemaFault)
    throw new ConfigError(
      `${inputs.key}.${readers.setting}: ${inputs.pathOf(readers.file)} ${readers.reason}`,
    );
  return (target) => new SourceDecoder({ template, action, program, readers }, target);
}

function importedFile(file: string, inputs: SourceInputs): string | Failure {
  try {
    return inputs.file(file, inputs.key);
  } catch (error) {
    if (error instanceof ConfigError) return invalid(error.message);
    throw error;
  }
}
