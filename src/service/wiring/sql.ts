// Brings a Store's SQL catalog into line with the file, before anything of either runs.

import { isDeepStrictEqual } from "node:util";
import type { Feed } from "../../actors/feeds/feed.js";
import { Switchboard } from "../../actors/topics/switchboard.js";
import { ConfigError } from "../../config/config-error.js";
import type { Config } from "../../config/schema.js";
import type { SqlConfig } from "../../config/sql-section.js";
import type { Merger } from "../../lua/merger.js";
import type { Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { MemoryBudget } from "../../model/memory-budget.js";
import type { Program } from "../../model/operation.js";
import { retry } from "../../model/retry.js";
import { suggestion } from "../../model/spelling.js";
import { SqlFault } from "../../sql/fault.js";
import { generate, type Generated } from "../../sql/generate/generate.js";
import {
  type Catalog,
  changedStatements,
  withEntries,
  withFile,
  withReaders,
} from "../../sql/run/catalog.js";
import { prepareCollections } from "../../sql/run/collections.js";
import { LiveCatalog } from "../../sql/run/live-catalog.js";
import { SqlRunner } from "../../sql/run/sql-runner.js";
import type { Store } from "../../storage/store.js";
import { CONFIG_OPTION, sqlCommand } from "../sql-advice.js";
import type { Backends } from "./backends.js";
import type { OpenedStore } from "./open-store.js";
import type { Duty, SqlRemoval } from "./plan.js";
import { SqlFile } from "./sql-file.js";

const TRIES = 5;
const TOKEN_BYTES = 5;

interface OpenSql {
  /** With the statements' sources, feeds and outputs. */
  readonly config: Config;
  /** The routes, and what they and the statements' sources may name. */
  readonly programs: readonly Program[];
  readonly catalog: LiveCatalog;
  /** The statements that this process runs. */
  readonly running: readonly Generated[];
  /** Undefined for any other Store. */
  runnerOf(store: OpenedStore, feeds: readonly Feed[], budget: MemoryBudget): SqlRunner | undefined;
}

/** Checks all that can be with no server, and gives the rest of the work. */
export function prepareSql(config: Config, settings: SqlConfig, lua: Merger) {
  const file = new SqlFile(config, settings);
  file.prepare(lua);
  return (backends: Backends, duty: Duty, environment: Environment) =>
    openSql(file, backends, duty, environment);
}

/** Undefined in a process that does not serve the Store. */
async function openSql(
  file: SqlFile,
  backends: Backends,
  { removal }: Duty,
  environment: Environment,
): Promise<OpenSql | undefined> {
  const { store, planned, log } =
    backends.stores.find((one) => one.planned.name === file.settings.into.store) ?? {};
  if (!store || !planned || !log) return undefined;
  const isShared =
    !backends.isolated && planned.storage.driver !== "embedded" && planned.log?.driver !== "embedded";
  const catalog = new LiveCatalog(store.rows, { ...file.placement, isShared }, environment);
  const change = async (now: Catalog) =>
    removal
      ? ((await refusePauses(catalog, file, store, environment)) ?? markLeaving(catalog, file, removal))
      : admit(catalog, now, file, store, environment);
  const failure = await retry(environment, () => catalog.update(change), {
    onFailure: ({ retryable }, failures) => retryable && failures < TRIES,
  });
  if (failure) throw new ConfigError(`sql: ${failure.message}`);

  const { entries } = catalog.catalog;
  const inFile = entries.filter(({ name }) => file.statements.some((statement) => statement.name === name));
  for (const { name } of removal ? [] : entries.filter((entry) => !inFile.includes(entry)))
    environment.logger.warn(
      { statement: name },
      `The SQL file no longer has ${name}. To remove what it left, run: ${sqlCommand("drop", name)}`,
    );
  // A sink that is leaving still publishes the deletes of its view.
  const all = generate(catalog.planOf(catalog.statements));
  const running = all.filter(({ planned: { id }, feed }) =>
    inFile.some((entry) => entry.id === id && (!entry.leaving || feed)),
  );
  const tokenOf = (name: string): string => entries.find((entry) => entry.name === name)?.token ?? "";
  const routes = new Set(running.flatMap(({ sources }) => sources.map(({ route }) => route)));
  const ownIds = new Set(running.map(({ planned }) => planned.id));
  return {
    // Events that wait in the journal need their output, whatever the file says.
    config: file.withStreams(running, all, tokenOf),
    programs: all.flatMap(({ programs }) =>
      programs.map((program) =>
        routes.has(program.name) ? program : (catalog.program(program.name) ?? program),
      ),
    ),
    catalog,
    running,
    runnerOf({ actor, log: { effects } = {} }, feeds, budget) {
      if (actor.name !== planned.name || !effects) return undefined;
      return new SqlRunner({
        store: actor,
        account: budget.open("sql"),
        effects,
        feeds,
        catalog,
        ownIds,
        environment,
      });
    },
  };
}

async function admit(
  live: LiveCatalog,
  catalog: Catalog,
  file: SqlFile,
  store: Store,
  { random }: Environment,
): Promise<Catalog | Failure | undefined> {
  const unfinished = catalog.entries.find(
    ({ name, leaving }) => leaving && file.statements.some((one) => one.name === name),
  );
  if (unfinished)
    throw new ConfigError(
      `${unfinished.name} is being removed. If that command has stopped, run it again: ${unfinished.leaving} ${CONFIG_OPTION}`,
    );
  const changed = changedStatements(live.statements, file.statements);
  if (changed.length > 0) {
    const advice = (name: string): string =>
      `${name} has changed since its state was made. Put it back, or make that state anew by running: ${sqlCommand("rebuild", name)}`;
    throw file.refuse(changed.map(({ name, at }) => new SqlFault(at, advice(name))));
  }
  const token = (): string => random.bytes(TOKEN_BYTES).toString("hex");
  const next = withFile(catalog, file.statements, token, live.settings.isShared);
  const added = [...live.planOf(file.statements, next).statements.values()].filter(
    ({ id }) => id > catalog.edition,
  );
  return isDeepStrictEqual(next, catalog) ? undefined : ((await prepareCollections(store, added)) ?? next);
}

/** A removal waits for the Store's sources and feeds, and once it has begun no server starts that could resume them. */
async function refusePauses(
  live: LiveCatalog,
  { config }: SqlFile,
  { rows }: Store,
  environment: Environment,
): Promise<Failure | undefined> {
  const stored = generate(live.planOf(live.statements));
  const names = {
    source: [
      ...Object.keys(config.sources),
      ...stored.flatMap(({ sources }) => sources.map(({ name }) => name)),
    ],
    feed: [
      ...Object.keys(config.feeds),
      ...stored.flatMap(({ feed, planned }) => (feed ? planned.statement.name : [])),
    ],
  };
  const board = new Switchboard("", rows, environment);
  const switches = (["source", "feed"] as const).flatMap((kind) =>
    [...new Set(names[kind])].map((name) => ({ kind, name, own: board.add(kind, name) })),
  );
  const failure = (await Promise.all(switches.map(({ own }) => own.read()))).find(
    (read) => read instanceof Failure,
  );
  if (failure) return failure;
  for (const { kind, name, own } of switches) {
    if (own.paused)
      throw new ConfigError(
        `The ${kind} ${name} is paused, and this command would wait for it. Nothing was changed. On a server that runs the SQL file as it was, first run: sluice ${kind} resume ${name}`,
      );
  }
  return undefined;
}

function markLeaving(
  { catalog, statements }: LiveCatalog,
  file: SqlFile,
  { verb, name }: SqlRemoval,
): Catalog | undefined {
  const inFile = (wanted: string): boolean => file.statements.some((statement) => statement.name === wanted);
  const stored = statements.map((statement) => statement.name);
  if (verb === "drop" && inFile(name))
    throw new ConfigError(
      `${name} is still in ${file.settings.file}. Delete its statement first, or run: ${sqlCommand("rebuild", name)}`,
    );
  if (verb === "drop" && !stored.includes(name))
    throw new ConfigError(
      `The Store has nothing of a statement named ${name}.${suggestion(
        name,
        stored.filter((one) => !inFile(one)),
      )}`,
    );
  if (verb === "rebuild" && !inFile(name)) {
    const hint = stored.includes(name)
      ? ` To remove what it left, run: ${sqlCommand("drop", name)}`
      : suggestion(
          name,
          file.statements.map((one) => one.name),
        );
    throw new ConfigError(`${file.settings.file} has no statement named ${name}.${hint}`);
  }
  const leaving = withReaders([name], statements);
  const reader = leaving.findLast((other) => other !== name && (verb === "drop" || !inFile(other)));
  if (reader !== undefined)
    throw new ConfigError(
      `The stored statement ${reader} reads ${name}. First run: ${sqlCommand(inFile(reader) ? "rebuild" : "drop", reader)}`,
    );
  if (leaving.length === 0) return undefined;
  return withEntries(catalog, (entry) =>
    leaving.includes(entry.name) ? { ...entry, leaving: `sluice sql ${verb} ${name}` } : entry,
  );
}
