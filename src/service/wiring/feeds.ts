import { FeedJournal } from "../../actors/feeds/feed-journal.js";
import {
  DEFAULT_FEED_SETTINGS,
  type Destination,
  type FeedSettings,
} from "../../actors/feeds/feed-settings.js";
import { formerPathAdvice, pathsWithChanges } from "../../actors/feeds/feed-rows.js";
import { Feed } from "../../actors/feeds/feed.js";
import type { StoreActor } from "../../actors/store/store-actor.js";
import { link } from "../../lua/library/linking.js";
import { fieldExpression, type Projector } from "../../lua/projection.js";
import type { Log } from "../../mailboxes/log.js";
import { addressOf, SCHEME, type StorePath } from "../../model/address.js";
import type { Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { parseInjectors } from "../../actors/feeds/injectors.js";
import { ConfigError } from "../../config/config-error.js";
import { MONGODB_DEFAULTS } from "../../config/drivers/mongodb.js";
import { SEARCH_DEFAULTS } from "../../config/drivers/search.js";
import { type FeedConfig, selectedNames } from "../../config/feeds-section.js";
import type { Config } from "../../config/schema.js";
import { prepareBrokers } from "./drivers.js";
import { loadLibraries } from "./libraries.js";
import type { OpenedStore, StreamParts } from "./open-store.js";
import type { PlannedStore } from "./plan.js";
import { logSettings } from "./settings.js";

/** Compiles the feed's expressions and reads its files. */
export function prepareFeed(config: Config, name: string, feed: FeedConfig, projector: Projector) {
  const key = `feeds.${name}`;
  const libraries = loadLibraries(config);
  const faults: string[] = [];
  const checked = (place: string, text: string): string => {
    const linked = link(text, libraries);
    const fault =
      typeof linked === "string"
        ? projector.checkExpression(linked)?.message
        : `The Lua expression ${linked.message}`;
    if (fault !== undefined) faults.push(`${key}.${place}: ${fault}`);
    return typeof linked === "string" ? linked : text;
  };
  const given = feed.select;
  const fieldsOf = (names: readonly string[]) =>
    names.map((name) => ({ name, expression: fieldExpression(name) }));
  const columns = Array.isArray(given)
    ? fieldsOf(given)
    : given && Object.entries(given).map(([name, expression]) => ({ name, expression }));
  const where = feed.where === undefined ? undefined : checked("where", feed.where);
  const select = columns?.map(({ name, expression }) => ({
    name,
    expression: checked(`select.${name}`, expression),
  }));
  if (faults.length > 0) throw new ConfigError(faults.join("\n"));
  const watched = feed.watch;
  return {
    projection: { where, select },
    watch: watched && (select?.filter(({ name }) => watched.includes(name)) ?? fieldsOf(watched)),
    openBrokers: prepareBrokers(config, key, feed),
  };
}

/** The feeds of one process. Whichever Store it may write to, it notes the changes for that Store's feeds. */
export class Feeds {
  readonly all: Feed[] = [];
  readonly #journals = new Map<string, FeedJournal>();

  static async open(config: Config, projector: Projector, parts: StreamParts): Promise<Feeds> {
    const { environment } = parts;
    const feeds = new Feeds();
    for (const [name, feed] of Object.entries(config.feeds)) {
      const from = parts.stores.get(feed.from.store);
      if (!from?.log || !from.planned.log) continue;
      const { actor, log, planned } = from;
      const { projection, watch, openBrokers } = prepareFeed(config, name, feed, projector);
      refuseBadPath(actor, feed.from, `feeds.${name}.from`);
      await refuseFormerBacklog(name, feed.from, parts);
      const brokers = openBrokers
        ? await parts.backends.connect(openBrokers, `feeds.${name}`)
        : log.topics.log;
      const settings: FeedSettings = {
        name,
        path: feed.from.path,
        destination: feed.to
          ? intoStore(config, name, feed.to, parts.stores.get(feed.to.store))
          : ontoTopic(name, feed, brokers, planned),
        projection,
        watch,
        delayMs: feed.delay,
        maxOutstanding: feed.max_outstanding,
        markers: feed.markers,
        flushed: feed.flush,
        graceMs: graceMs(planned.storage),
      };
      const journal = feeds.#journalOf(actor, environment);
      const configuredPartitions = from.planned.log.partitions;
      feeds.all.push(
        new Feed({
          settings,
          store: actor,
          storeLog: log,
          journal,
          projector,
          environment,
          configuredPartitions,
        }),
      );
    }
    return feeds;
  }

  of(store: string): Feed[] {
    return this.all.filter((feed) => feed.store === store);
  }

  start(): void {
    for (const feed of this.all) feed.start();
  }

  /** After the Logs have stopped, and before the store-batch actors do. */
  async stop(): Promise<void> {
    await Promise.all(this.all.map((feed) => feed.stop()));
  }

  /** After the store-batch actors have stopped, and before the Stores close. */
  async settled(): Promise<void> {
    await Promise.all([...this.#journals.values()].map((journal) => journal.settled()));
  }

  #journalOf(actor: StoreActor, environment: Environment): FeedJournal {
    let journal = this.#journals.get(actor.name);
    if (!journal) {
      this.#journals.set(actor.name, (journal = new FeedJournal(actor.store.rows, environment)));
      actor.follow(journal);
    }
    return journal;
  }
}

function intoStore(
  config: Config,
  name: string,
  to: StorePath,
  target: OpenedStore | undefined,
): Destination {
  if (target) refuseBadPath(target.actor, to, `feeds.${name}.to`);
  const log = target?.log?.topics.log;
  const settings = target?.planned.log && logSettings(config, to.store, target.planned.log);
  const markersTo = log && settings && { log, topic: { ...settings, name: settings.topic } };
  return { kind: "store", storeName: to.store, store: target?.actor, path: to.path, markersTo };
}

function ontoTopic(name: string, feed: FeedConfig, log: Log, { log: own }: PlannedStore): Destination {
  const { key_encoding: keyEncoding = "string", value_encoding: valueEncoding = "json" } = feed;
  const injectors = feed.inject && parseInjectors(feed.inject, selectedNames(feed) ?? [], keyEncoding);
  if (injectors instanceof Failure) throw new ConfigError(`feeds.${name}.inject: ${injectors.message}`);
  const topic = {
    name: feed.topic ?? name,
    partitions: feed.partitions ?? own?.partitions ?? 1,
    replicationFactor:
      feed.replication_factor ??
      (own?.driver === "kafka" && !feed.brokers ? own.replication_factor : undefined),
  };
  return {
    kind: "topic",
    log,
    topic,
    format: { keyEncoding, valueEncoding, injectors, nullKey: feed.null_key },
  };
}

/**
 * With changes of both paths waiting, as after a rolling deploy, either configuration must be able to start and publish
 * its own. The publisher leaves the others alone, so a Store that gives no answer need not stop the start either.
 */
async function refuseFormerBacklog(name: string, from: StorePath, { stores }: StreamParts): Promise<void> {
  const found = await Promise.all(
    [...stores].flatMap(([store, { actor, log }]) =>
      log ? pathsWithChanges(actor.store.rows, { name, store, path: from.path }) : [],
    ),
  );
  const waiting = found.flatMap((paths) => (paths instanceof Failure ? [] : paths));
  if (waiting[0] !== undefined && !waiting.includes(`${SCHEME}${from.store}/${from.path}`))
    throw new ConfigError(`feeds.${name}.from: ${formerPathAdvice(waiting[0])}`);
}

function refuseBadPath({ store }: StoreActor, { store: name, path }: StorePath, key: string): void {
  const failure = store.check(addressOf(name, path, { kind: "string", text: "key" }));
  if (failure) throw new ConfigError(`${key}: ${failure.message}`);
}

/** A feed's row stays open while its commit is in flight, so the grace must outlast the time limit of one. */
export function graceMs(storage: PlannedStore["storage"]): number {
  return Math.max(DEFAULT_FEED_SETTINGS.graceMs, 2 * commitTimeoutMs(storage));
}

function commitTimeoutMs(storage: PlannedStore["storage"]): number {
  if (storage.driver === "embedded") return 0;
  if (storage.driver === "mongodb") return storage.timeout ?? MONGODB_DEFAULTS.timeoutMs;
  return (
    (storage.request_timeout ?? SEARCH_DEFAULTS.requestTimeoutMs) +
    (storage.refresh_timeout ?? SEARCH_DEFAULTS.refreshTimeoutMs)
  );
}
