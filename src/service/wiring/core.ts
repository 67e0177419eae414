import { IngestWindow } from "../../actors/consumer/ingest-window.js";
import { StoreActor } from "../../actors/store/store-actor.js";
import { StoreLog } from "../../actors/log/store-log.js";
import { type HealthCheck, LOG_UNAVAILABLE } from "../health.js";
import { sampleEffects, sampleFeeds, sampleLogs, sampleLua, sampleStores } from "../metrics/actor-metrics.js";
import type { Metrics } from "../metrics/metrics.js";
import type { Code, Stage } from "../reloader.js";
import type { ServedStore, Services } from "../services.js";
import type { PrintListener } from "../../lua/library/library-host.js";
import type { Environment } from "../../model/environment.js";
import { MemoryBudget } from "../../model/memory-budget.js";
import type { Program } from "../../model/operation.js";
import type { RequestContext, Target } from "../../model/wire/request-context.js";
import type { Config } from "../../config/schema.js";
import { unconfiguredProgram } from "../../sql/program-names.js";
import { openBackends } from "./backends.js";
import { drawBlueprint } from "./blueprint.js";
import { openNetwork } from "./effects.js";
import { Feeds } from "./feeds.js";
import { openLocalTopics } from "./local-topics.js";
import { type OpenedStore, targetOf } from "./open-store.js";
import { type Duty, feedTargets, plannedStores } from "./plan.js";
import { linkIfFound } from "../../lua/library/linking.js";
import { LiveCode } from "./live-code.js";
import { startLua } from "./programs.js";
import { logSettings, requestLimits, storeSettings } from "./settings.js";
import { addSources } from "./sources.js";

/** All that lies behind the transports. */
export interface Core extends Pick<Services, "outputs" | "statementOfSource" | "blueprint"> {
  readonly stores: ReadonlyMap<string, ServedStore>;
  readonly requestContext: RequestContext;
  readonly budget: MemoryBudget;
  readonly checks: readonly HealthCheck[];
  readonly code: () => readonly Code[];
  /** Its part in a reload. */
  readonly stage: Stage;
  /** Begins the work that no request asks for. It is called once the port is bound, when a start can no longer fail. */
  start(): void;
  /** Commits offsets and leaves the groups. Synchronous writes are still served. */
  stopConsuming(): Promise<void>;
  close(): Promise<void>;
}

/** `open` gives the Stores and Logs. With fakes and a virtual clock, a whole configuration runs on no server. */
export async function openCore(
  given: Config,
  duty: Duty,
  metrics: Metrics,
  environment: Environment,
  open = openBackends,
  onPrint?: PrintListener,
): Promise<Core> {
  const planned = plannedStores(given, duty);
  const lua = await startLua(given, environment.clock, onPrint);
  const code = new LiveCode(given, lua);
  const { programs } = code;
  const openSql = given.sql && (await import("./sql.js")).prepareSql(given, given.sql, lua);
  const backends = await open(given, [...planned, ...feedTargets(given, duty, planned)], environment);
  const closeAndThrow = async (error: unknown): Promise<never> => {
    await backends.close();
    throw error;
  };
  const sql = await openSql?.(backends, duty, environment).catch(closeAndThrow);
  const config = sql ? (backends.adapt?.(sql.config) ?? sql.config) : given;
  for (const generated of sql?.programs ?? []) programs.set(generated.name, generated);
  const program = (name: string): Program | undefined =>
    programs.get(name) ?? (sql ? sql.catalog.program(name) : unconfiguredProgram(name));

  const targets = new Map<string, Target>();
  const requestContext: RequestContext = {
    target: (name) => targets.get(name),
    program,
    limits: requestLimits(config),
    inlinePrograms: config.lua.inline_programs,
    link: (source) => linkIfFound(source, code.libraries),
  };
  const window = new IngestWindow({
    maxRecords: config.consumers.max_records,
    maxBytes: config.consumers.max_bytes,
    maxReadAheadBytes: config.consumers.max_read_ahead_bytes,
  });
  const budget = new MemoryBudget(config.memory.budget);
  budget.count("records", () => window.bytes + window.readAheadBytes);
  const network = await openNetwork(config, program, backends, environment).catch(closeAndThrow);
  const opened = new Map<string, OpenedStore>();
  for (const { planned, store, log } of backends.stores) {
    const { name } = planned;
    const shared = { merger: lua, environment };
    const onCommit = metrics.commitObserver(name);
    const actor = new StoreActor({
      ...shared,
      name,
      store,
      settings: storeSettings(config, planned),
      budget,
      onCommit,
    });
    const settings = planned.log && logSettings(config, name, planned.log);
    opened.set(name, {
      planned,
      actor,
      log:
        log &&
        settings &&
        new StoreLog({ ...shared, store: actor, log, requestContext, window, network, settings }),
    });
  }
  const allActors = [...opened.values()].map(({ actor }) => actor);
  const allLogs = [...opened.values()].flatMap(({ log }) => log ?? []);
  const parts = { stores: opened, backends, environment };
  const localTopics = new Map<string, ServedStore["topics"]>();
  let feeds: Feeds;
  try {
    for (const [name, store] of opened) localTopics.set(name, await openLocalTopics(config, store));
    await addSources(config, programs, parts, lua);
    feeds = await Feeds.open(config, lua, parts);
  } catch (error) {
    await Promise.all(allActors.map((actor) => actor.stop()));
    return closeAndThrow(error);
  }

  const statementOfSource = new Map(
    sql?.running.flatMap(({ planned, sources }) => sources.map(({ name }) => [name, planned.statement.name])),
  );
  const sqlSources = Object.entries(config.sources).filter(([name]) => statementOfSource.has(name));

  // A Store that is open only because a feed writes to it takes no requests.
  const stores = new Map<string, ServedStore>();
  for (const [name, store] of opened) {
    if (!planned.some((served) => served.name === name)) continue;
    const { actor, log } = store;
    const runner = sql?.runnerOf(store, feeds.of(name), budget);
    stores.set(name, {
      actor,
      log,
      topics: localTopics.get(name),
      feeds: feeds.of(name),
      sql: runner,
    });
    targets.set(name, targetOf(actor));
  }
  const actors = [...stores.values()].map(({ actor }) => actor);
  const logs = [...stores.values()].flatMap(({ log }) => log ?? []);
  const runner = [...stores.values()].find((store) => store.sql)?.sql;
  sampleStores(metrics, allActors);
  sampleLogs(metrics, logs);
  sampleEffects(metrics, logs);
  sampleFeeds(metrics, feeds.all);
  sampleLua(metrics, lua);
  await Promise.all(allLogs.map((log) => openTopics(log, environment)));

  let { sources } = config;
  let consumersStopped: Promise<unknown> | undefined;
  const stopConsuming = async (): Promise<void> => {
    await (consumersStopped ??= Promise.all([
      runner?.stopFilling(),
      ...allLogs.map((log) => log.stop()),
    ]).then(() => feeds.stop()));
  };
  return {
    stores,
    outputs: network.outputs,
    statementOfSource,
    blueprint: () => drawBlueprint({ ...config, sources }, [...stores.keys()], programs, sql?.running ?? []),
    requestContext,
    budget,
    checks: [
      ...actors.map(({ name, store }) => ({
        store: name,
        label: "storage is unavailable",
        run: () => store.ping(),
      })),
      ...logs.map((log) => ({ store: log.name, label: LOG_UNAVAILABLE, run: () => log.failure })),
    ],
    code: () => code.hashes(parts),
    // The statements cannot change, but the schema files that their sources name can.
    async stage(next) {
      const nextSources = { ...next.sources, ...Object.fromEntries(sqlSources) };
      const switchCode = await code.stage({ ...next, sources: nextSources }, parts);
      return () => {
        switchCode();
        sources = nextSources;
      };
    },
    start() {
      feeds.start();
      runner?.start(duty.role !== "engine");
      if (duty.role !== "engine") return logs.forEach((log) => log.consume());
      for (const { name } of planned.filter(({ log }) => log?.driver === "embedded")) {
        environment.logger.warn(
          { store: name },
          "No worker can read an embedded Log while this engine holds it",
        );
      }
    },
    stopConsuming,
    async close() {
      await stopConsuming();
      await Promise.all(allActors.map((actor) => actor.stop()));
      await Promise.all([
        runner?.stop(),
        feeds.settled(),
        ...allLogs.map(async ({ effects }) => effects?.settled()),
      ]);
      await backends.close();
    },
  };
}

/** Synchronous writes need no Log, so one that is down does not stop the start. Readiness fails until it is back. */
async function openTopics(log: StoreLog, { logger }: Environment): Promise<void> {
  const failure = await log.open();
  if (failure)
    logger.warn({ store: log.name, reason: failure.message }, "Starting without the Log, and trying on");
}
