import { hasPlaceholders } from "../../actors/sources/record-readers.js";
import { HttpSchemaRegistry, type SchemaRegistry } from "../../actors/sources/schema-registry.js";
import { KEEP_COLUMNS } from "../../actors/sources/unavailable-columns.js";
import type { SourceTime } from "../../actors/topics/consumed-topic.js";
import { link } from "../../lua/library/linking.js";
import type { LuaRuntime } from "../../lua/lua-runtime.js";
import { whereProgram } from "../../lua/routing.js";
import { Failure } from "../../model/failure.js";
import type { Program } from "../../model/operation.js";
import { ConfigError } from "../../config/config-error.js";
import { readPems } from "../../config/connections.js";
import type { Config } from "../../config/schema.js";
import { type SourceConfig, sourceWarning, storeOfSource } from "../../config/sources-section.js";
import { sourceGroupOf } from "../../config/stream-rules.js";
import { suggestion } from "../../model/spelling.js";
import { prepareBrokers } from "./drivers.js";
import { loadLibraries } from "./libraries.js";
import { type StreamParts, targetOf } from "./open-store.js";
import { buildDecoder, type SourceInputs } from "./source-decoder.js";
import { defineSource } from "./source-definition.js";

const DEFAULT_IDLE_MS = 60_000;
const FORMER_REGISTRY_TIMEOUT_MS = 10_000;

/** Finds the source's program and reads its files, as a start would. */
export async function prepareSource(
  config: Config,
  name: string,
  source: SourceConfig,
  programs: ReadonlyMap<string, Program>,
  lua: LuaRuntime,
): Promise<void> {
  const inputs = inputsOf(config, name, source, programs, lua);
  await buildDecoder(source, inputs);
  prepareBrokers(config, inputs.key, source);
}

/** Builds the decoder of each source whose Store and Log this process has open. */
async function* definedSources(
  config: Config,
  programs: Map<string, Program>,
  { stores, environment }: StreamParts,
  lua: LuaRuntime,
) {
  const configured = new Map([...programs].filter(([, program]) => program !== KEEP_COLUMNS));
  for (const [name, source] of Object.entries(config.sources)) {
    const { actor, log } = stores.get(storeOfSource(source)) ?? {};
    if (!actor || !log) continue;
    const warn = (message: string): void => environment.logger.warn({ source: name }, message);
    const inputs = { ...inputsOf(config, name, source, configured, lua), warn };
    const defined = await defineSource(source, inputs, targetOf(actor), config.marks.retention);
    // A replay carries this program through the Log, where perhaps only configured ones may run.
    if (hasPlaceholders(source)) programs.set(KEEP_COLUMNS.name, KEEP_COLUMNS);
    yield { name, source, log, inputs, defined };
  }
}

/** In every role, since a replay needs the source's decoder. */
export async function addSources(
  config: Config,
  programs: Map<string, Program>,
  parts: StreamParts,
  lua: LuaRuntime,
): Promise<void> {
  for await (const { name, source, log, inputs, defined } of definedSources(config, programs, parts, lua)) {
    const warning = sourceWarning(source);
    if (warning) inputs.warn(warning);
    const openBrokers = prepareBrokers(config, inputs.key, source);
    log.addSource({
      name,
      log: openBrokers ? await parts.backends.connect(openBrokers, inputs.key) : log.topics.log,
      topic: source.topic,
      group: sourceGroupOf(name, source),
      afresh: source.afresh,
      fold: source.fold,
      time: timeOf(source),
      path: source.uri?.path,
      start: source.start,
      ...defined,
    });
  }
}

/** For a reload: builds the decoders afresh, and gives the function that has the sources go on under them. */
export async function redefineSources(
  config: Config,
  programs: Map<string, Program>,
  parts: StreamParts,
  lua: LuaRuntime,
): Promise<() => void> {
  const steps: (() => void)[] = [];
  for await (const { name, source, log, defined } of definedSources(config, programs, parts, lua))
    steps.push(() => log.redefineSource({ name, path: source.uri?.path, ...defined }));
  return () => steps.forEach((step) => step());
}

/** Only a Merge can set a timer. */
export function timeOf({
  action,
  route,
  uri,
  time,
  lateness,
  idle,
  keyed,
}: SourceConfig): SourceTime | undefined {
  if (action !== "merge" && route === undefined) return undefined;
  const { placeholders = [] } = uri ?? {};
  const goesByKey =
    placeholders.length > 0 && placeholders.every(({ root, names }) => root === "key" && names.length === 0);
  return { latenessMs: lateness ?? 0, idleMs: time && (idle ?? DEFAULT_IDLE_MS), keyed: keyed ?? goesByKey };
}

function inputsOf(
  config: Config,
  name: string,
  { registry }: SourceConfig,
  programs: ReadonlyMap<string, Program>,
  lua: LuaRuntime,
): SourceInputs {
  const { files } = config;
  const key = `sources.${name}`;
  const tls = registry?.tls && readPems(registry.tls, `${key}.registry.tls`, files);
  const configured = registry && new HttpSchemaRegistry({ ...registry, tls, timeoutMs: registry.timeout });
  return {
    key,
    file: (file, setting) => files.read(file, setting),
    pathOf: (file) => files.path(file),
    lua,
    programs: () => programs,
    where(expression) {
      const linked = link(expression, loadLibraries(config));
      if (linked instanceof Failure)
        throw new ConfigError(`${key}.where: The Lua expression ${linked.message}`);
      const failure = lua.checkExpression(linked);
      if (failure) throw new ConfigError(`${key}.where: ${failure.message}`);
      return whereProgram(linked);
    },
    program(wanted, setting) {
      const program = programs.get(wanted);
      if (program) return program.source;
      const hint = suggestion(wanted, [...programs.keys()]);
      throw new ConfigError(`${key}.${setting}: the \`programs\` folder has no ${wanted}.lua.${hint}`);
    },
    registry: (url) => (configured && url === registry.url ? configured : formerRegistry(url, configured)),
  };
}

/**
 * The registry of an earlier definition. Today's credentials are not for it, so it gets none. If it gives no answer it
 * has moved or was mistyped, and today's stands in for it.
 */
function formerRegistry(url: string, today: SchemaRegistry | undefined): SchemaRegistry {
  const former = new HttpSchemaRegistry({ url, timeoutMs: FORMER_REGISTRY_TIMEOUT_MS });
  const ask = async <Answer>(question: (registry: SchemaRegistry) => Promise<Answer>): Promise<Answer> => {
    const answer = await question(former);
    return today && answer instanceof Failure && answer.retryable ? question(today) : answer;
  };
  return { schema: (id, subject) => ask((registry) => registry.schema(id, subject)) };
}
