import { openReaders, SchemaFault } from "../../actors/sources/record-readers.js";
import type { SchemaRegistry } from "../../actors/sources/schema-registry.js";
import { SourceDecoder } from "../../actors/sources/source-decoder.js";
import { routeDecoder, SourceRouter } from "../../actors/sources/source-router.js";
import type { RecordDecoder } from "../../actors/topics/consumed-topic.js";
import { ConfigError } from "../../config/config-error.js";
import { type SourceConfig, storeOfSource } from "../../config/sources-section.js";
import type { RecordScript, RouteRunner } from "../../lua/routing.js";
import { type Failure, invalid } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { Program } from "../../model/operation.js";
import type { Target } from "../../model/wire/request-context.js";

/** All that a decoder is built from besides its source's keys. Each throws a ConfigError for what it lacks. */
export interface SourceInputs {
  /** The source's place in the configuration, for messages. */
  readonly key: string;
  /** `setting` is the key that names the file. */
  file(name: string, setting: string): string;
  pathOf(file: string): string;
  /** The text of a configured program. */
  program(name: string, setting: string): string;
  /** The programs that a route's operations may name. */
  programs(): ReadonlyMap<string, Program>;
  /** The text of a program that gives the expression's value, with the libraries that it requires. */
  where(expression: string): string;
  readonly lua: RouteRunner;
  registry(url: string): SchemaRegistry;
  /** Of records that are stored, but perhaps not as the user meant. */
  warn?(message: string): void;
}

/** The one way from a source to its decoder, whether the source is configured here or was stored by another process. */
export async function buildDecoder(
  source: SourceConfig,
  inputs: SourceInputs,
): Promise<(target: Target) => RecordDecoder> {
  const { uri: template, action, program: name, topic, time } = source;
  const program = name === undefined ? undefined : { name, source: inputs.program(name, "program") };
  const script = scriptOf(source, inputs);
  const programs = script?.kind === "route" ? inputs.programs() : new Map<string, Program>();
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
  const shared = { readers, time, ignoresDeletes: source.on_delete === "ignore" };
  const store = storeOfSource(source);
  return (target) => {
    const router =
      script && new SourceRouter({ ...shared, script, topic, store, programs }, target, inputs.lua);
    if (template) return new SourceDecoder({ ...shared, template, action, program }, target, router);
    invariant(router, "a source has a template or a route");
    return routeDecoder(router);
  };
}

function scriptOf({ route, where }: SourceConfig, inputs: SourceInputs): RecordScript | undefined {
  if (route !== undefined)
    return { kind: "route", program: { name: route, source: inputs.program(route, "route") } };
  return where === undefined
    ? undefined
    : { kind: "where", program: { name: "where", source: inputs.where(where) } };
}

function importedFile(file: string, inputs: SourceInputs): string | Failure {
  try {
    return inputs.file(file, inputs.key);
  } catch (error) {
    if (error instanceof ConfigError) return invalid(error.message);
    throw error;
  }
}
