import type { StorePath } from "../model/address.js";
import { Failure } from "../model/failure.js";
import { parseInjectors } from "../actors/feeds/injectors.js";
import { suggestion } from "../model/spelling.js";
import { kafkaKeys } from "./drivers/kafka.js";
import { type FeedConfig, selectedNames } from "./feeds-section.js";
import type { OutputConfig } from "./outputs-section.js";
import { type SourceConfig, storeOfSource } from "./sources-section.js";
import type { SqlConfig } from "./sql-section.js";
import { groupOf, type StoreConfig, topicOf } from "./stores-section.js";

// What sources and feeds ask of each other and of the Stores.

interface Streams {
  readonly stores: Readonly<Record<string, StoreConfig>>;
  readonly sources: Readonly<Record<string, SourceConfig>>;
  readonly feeds: Readonly<Record<string, FeedConfig>>;
  readonly sql?: SqlConfig | undefined;
  readonly lua?: { readonly engine: string };
  readonly outputs: Readonly<Record<string, OutputConfig>>;
}

/** The key at fault, and what is wrong with it. */
type Fault = [key: string, message: string];

export function streamFaults(streams: Streams): { path: string[]; message: string }[] {
  return [
    ...Object.entries(streams.sources).flatMap(([name, source]) =>
      [...sourceFaults(streams, name, source)].map(([key, message]) => ({
        path: ["sources", name, key],
        message,
      })),
    ),
    ...Object.entries(streams.feeds).flatMap(([name, feed]) =>
      [...fieldFaults(feed), ...feedFaults(streams, name, feed)].map(([key, message]) => ({
        path: ["feeds", name, key],
        message,
      })),
    ),
    ...[...sqlFaults(streams)].map(([key, message]) => ({ path: ["sql", key], message })),
    ...Object.entries(streams.outputs).flatMap(([name, output]) =>
      [...outputFaults(streams, output)].map(([key, message]) => ({ path: ["outputs", name, key], message })),
    ),
  ];
}

function* sqlFaults(streams: Streams): Generator<Fault, void, undefined> {
  if (!streams.sql) return;
  const { store, segments } = streams.sql.into;
  const fault = pathFault(streams, store, segments) ?? logFault(streams, store);
  if (fault) yield ["into", fault];
  else if (streams.stores[store]?.exactly_once === false)
    yield ["into", "names a Store with exactly_once: false, where no program can send a message"];
  if (streams.lua?.engine === "fengari")
    yield ["file", "needs lua.engine: wasm, whose integers have 64 bits"];
}

function* outputFaults({ stores }: Streams, output: OutputConfig): Generator<Fault, void, undefined> {
  const { brokers, topic } = output;
  yield* connectionFaults(output);
  for (const [owner, { log }] of Object.entries(stores)) {
    const near = log && (!brokers || (log.driver === "kafka" && overlap(log.brokers, brokers)));
    if (near && isLogTopic(topic, topicOf(owner, log)))
      yield [
        "topic",
        `is the Log or the dead-letter topic of stores.${owner}. To write to a Store, use ctx.send`,
      ];
  }
}

export function sourceGroupOf(name: string, source: SourceConfig): string {
  return source.group ?? `sluice-source-${name}`;
}

function* sourceFaults(
  streams: Streams,
  name: string,
  source: SourceConfig,
): Generator<Fault, void, undefined> {
  const store = storeOfSource(source);
  // Without the two parts of "sink://", the Store and the key.
  const segments = source.uri && source.uri.text.split("/").length - 4;
  const fault = pathFault(streams, store, segments) ?? logFault(streams, store);
  if (fault) return yield [source.uri ? "uri" : "store", fault];
  yield* connectionFaults(source);
  const brokers = brokersOf(streams, store, source);
  const group = sourceGroupOf(name, source);
  for (const [owner, { log }] of Object.entries(streams.stores)) {
    if (!log || !overlap(brokersOf(streams, owner), brokers)) continue;
    if (owner === store && isLogTopic(source.topic, topicOf(owner, log)))
      yield ["topic", "is the Log or the dead-letter topic of the Store that the source writes to"];
    if (group === groupOf(owner, log))
      yield ["group", `is also that of stores.${owner}.log. Give each its own`];
  }
  for (const [otherName, other] of Object.entries(streams.sources)) {
    if (otherName === name) break;
    if (
      group === sourceGroupOf(otherName, other) &&
      overlap(brokersOf(streams, storeOfSource(other), other), brokers)
    )
      yield ["group", `is also that of sources.${otherName}. Give each its own`];
  }
}

function* fieldFaults(feed: FeedConfig): Generator<Fault, void, undefined> {
  const selected = selectedNames(feed);
  const unselected = selected && feed.watch?.find((field) => !selected.includes(field));
  if (unselected !== undefined) yield ["watch", `names ${JSON.stringify(unselected)}, which is not selected`];
  if (feed.inject === undefined) return;
  if (selected === undefined) return yield ["inject", "needs `select`, to say which fields there are"];
  const injectors = parseInjectors(feed.inject, selected, feed.key_encoding ?? "string");
  if (injectors instanceof Failure) yield ["inject", `is wrong: ${injectors.message}`];
}

function* feedFaults(streams: Streams, name: string, feed: FeedConfig): Generator<Fault, void, undefined> {
  const { from, to, topic } = feed;
  const fault = pathFault(streams, from.store, from.segments.length) ?? logFault(streams, from.store);
  if (fault) return yield ["from", fault];
  if (to) {
    const targetFault =
      pathFault(streams, to.store, to.segments.length) ?? cycleFault(streams, name, from, to);
    if (targetFault) yield ["to", targetFault];
    else if (streams.stores[from.store]?.storage && !streams.stores[to.store]?.storage)
      yield ["to", `needs stores.${to.store}.storage, since the feed writes there itself`];
    return;
  }
  yield* connectionFaults(feed);
  for (const [owner, { log }] of Object.entries(streams.stores)) {
    const near = log && overlap(brokersOf(streams, owner), brokersOf(streams, from.store, feed));
    if (near && isLogTopic(topic, topicOf(owner, log)))
      yield [
        "topic",
        `is the Log or the dead-letter topic of stores.${owner}. To write to a Store, use \`to\``,
      ];
  }
}

function pathFault({ stores }: Streams, store: string, segments: number | undefined): string | undefined {
  if (!Object.hasOwn(stores, store))
    return `names a Store that is not configured.${suggestion(store, Object.keys(stores))}`;
  const driver = stores[store]?.storage?.driver ?? "embedded";
  if (driver === "embedded" || segments === undefined || segments === (driver === "mongodb" ? 2 : 1))
    return undefined;
  return `must have a path of the form ${driver === "mongodb" ? "database/collection" : "index"} in a Store on ${driver}`;
}

/** A Store without `storage` is only a gateway's, and its Log is configured elsewhere. */
function logFault({ stores }: Streams, store: string): string | undefined {
  const { storage, log } = stores[store] ?? {};
  return storage && !log ? `names a Store that has no Log. Configure stores.${store}.log` : undefined;
}

function cycleFault({ feeds }: Streams, name: string, from: StorePath, to: StorePath): string | undefined {
  const same = (a: StorePath, b: StorePath): boolean => a.store === b.store && a.path === b.path;
  if (same(from, to)) return "is the feed's own path";
  // A Map's iteration also visits what is added on the way.
  const reached = new Map([[name, { end: to, names: [name] }]]);
  for (const { end, names } of reached.values()) {
    if (same(end, from)) return `leads back to the feed's own path, in the cycle ${names.join(", ")}`;
    for (const [next, feed] of Object.entries(feeds)) {
      if (feed.to && same(feed.from, end) && !reached.has(next))
        reached.set(next, { end: feed.to, names: [...names, next] });
    }
  }
  return undefined;
}

function* connectionFaults(own: SourceConfig | FeedConfig | OutputConfig): Generator<Fault, void, undefined> {
  if (own.brokers) return;
  for (const [key, value] of Object.entries(own)) {
    if (value !== undefined && Object.hasOwn(kafkaKeys, key))
      yield [key, "needs `brokers`. Without them, the Log's connection is used as it is"];
  }
}

/** An embedded Log counts as a broker that only its own Store knows. */
function brokersOf({ stores }: Streams, store: string, own?: SourceConfig | FeedConfig): readonly string[] {
  const log = stores[store]?.log;
  return own?.brokers ?? (log?.driver === "kafka" ? log.brokers : log ? [`stores.${store}.log`] : []);
}

function overlap(some: readonly string[], others: readonly string[]): boolean {
  return some.some((broker) => others.includes(broker));
}

function isLogTopic(topic: string | undefined, writes: string): boolean {
  return topic === writes || topic === `${writes}.dlq`;
}
