// A whole configuration in one process, with no server, port or file of its own: the real actors on Stores and Logs in
// memory, under a virtual clock. Each call that changes something returns once all that follows from it has come to rest,
// and between calls nothing runs. It holds no timer and no handle, so there is nothing to stop.

import { flushDeeply } from "../actors/effects/deep-flush.js";
import type { Feed } from "../actors/feeds/feed.js";
import { LocalTopic } from "../actors/topics/local-topics.js";
import { Vigil } from "../actors/topics/vigil.js";
import type { Config } from "../config/schema.js";
import type { PrintListener } from "../lua/library/library-host.js";
import { MemoryLog } from "../mailboxes/memory/memory-log.js";
import { parseAddress, parsePath } from "../model/address.js";
import { withoutField } from "../model/codec/document-rewrite.js";
import type { Dialect, Document } from "../model/document.js";
import { Failure } from "../model/failure.js";
import { invariant } from "../model/invariant.js";
import type { Result } from "../model/operation.js";
import { quote } from "../model/quote.js";
import { suggestion } from "../model/spelling.js";
import { RequestProblem } from "../model/wire/request-context.js";
import { readRecords } from "../model/wire/topic-records.js";
import { parseWriteRequest } from "../model/wire/write-request.js";
import { type LetterJson, listLetters, pageQuery } from "../service/dead-letters.js";
import { Metrics } from "../service/metrics/metrics.js";
import { type ServedStore, type Services, storeOf } from "../service/services.js";
import { assembleServices } from "../service/wiring/assemble.js";
import { openCore } from "../service/wiring/core.js";
import { write } from "../service/write.js";
import { STATE_FIELD } from "../sql/program-names.js";
import { type Appended, MemoryBackends } from "./memory-backends.js";
import { offlineConfig } from "./offline-config.js";
import { OfflineEnvironment } from "./offline-environment.js";
import { TestFault } from "./test-fault.js";
import { START_MS } from "./virtual-clock.js";

export interface OfflineOptions {
  /** What the wall clock shows at first. */
  readonly startMs?: number | undefined;
  /** The real time that one call may take. It ends a loop that would never come to rest. */
  readonly timeoutMs?: number | undefined;
  readonly onPrint?: PrintListener | undefined;
}

const DEFAULT_TIMEOUT_MS = 60_000;
/** Virtual time in which nothing is written. It is longer than any wait or backoff of an actor that is not stuck. */
const STALL_MS = 120_000;
const SOURCE_PARTITIONS = 4;
const CALLER = { left: false };
const NO_GAUGE = { usedBytes: () => 0, collectGarbage: () => undefined };

export class OfflineSluice {
  readonly services: Services;
  readonly #config: Config;
  readonly #environment: OfflineEnvironment;
  readonly #backends: MemoryBackends;
  readonly #timeoutMs: number;

  private constructor(
    config: Config,
    services: Services,
    environment: OfflineEnvironment,
    backends: MemoryBackends,
    timeoutMs: number,
  ) {
    this.services = services;
    this.#config = config;
    this.#environment = environment;
    this.#backends = backends;
    this.#timeoutMs = timeoutMs;
  }

  /** Throws a `ConfigError` for what would stop a server's start. */
  static async start(given: Config, options: OfflineOptions = {}): Promise<OfflineSluice> {
    const config = offlineConfig(given);
    const environment = new OfflineEnvironment(options.startMs ?? START_MS);
    const metrics = new Metrics();
    let backends: MemoryBackends | undefined;
    const open: Parameters<typeof openCore>[4] = (opened, stores) =>
      Promise.resolve((backends = new MemoryBackends(opened, stores, environment)));
    const opening = watched(
      openCore(config, { role: "all", stores: [] }, metrics, environment, open, options.onPrint),
    );
    // Loading Lua and schemas takes real time, in which no virtual time may pass.
    while (!(await environment.clock.runUntil(opening.isSettled, 0)));
    const core = await opening.promise;
    invariant(backends !== undefined, "a core opens its backends");
    const services = assembleServices(config, core, NO_GAUGE, {
      role: "all",
      version: "",
      metrics,
      environment,
    });
    const sluice = new OfflineSluice(
      backends.config,
      services,
      environment,
      backends,
      options.timeoutMs ?? DEFAULT_TIMEOUT_MS,
    );
    core.start();
    await environment.clock.advance(0);
    // On Kafka, other programs make the sources' topics.
    for (const { cluster, topic } of sluice.#readers())
      cluster.createTopic(
        topic,
        sluice.#filled().find((filler) => filler.topic === topic)?.partitions ?? SOURCE_PARTITIONS,
      );
    await sluice.#settled(Promise.resolve());
    return sluice;
  }

  get nowMs(): number {
    return this.#environment.clock.wallMs;
  }

  /** Each record is as `POST /v1/topics` takes it, or the JSON text of that. They arrive together, as a backlog would. */
  async produce(topic: string, records: readonly (string | object)[]): Promise<void> {
    const readers = this.#readers();
    const clusters = new Set(readers.flatMap((reader) => (reader.topic === topic ? reader.cluster : [])));
    if (clusters.size === 0)
      throw new TestFault(
        `No source reads a topic ${quote(topic)}.${suggestion(
          topic,
          readers.map((reader) => reader.topic),
        )}`,
      );
    if (records.length === 0) return;
    const read = orFault(readRecords(Buffer.from(`{"records":[${records.map(jsonOf).join()}]}`), Infinity));
    const spec = {
      name: topic,
      partitions: SOURCE_PARTITIONS,
      replicationFactor: undefined,
      hasSource: true,
    };
    const appends = [...clusters].map((cluster) => new LocalTopic(new MemoryLog(cluster), spec).append(read));
    for (const places of await this.#settled(Promise.all(appends)))
      orFault(places).forEach((place, at) => orFault(place, `Record ${at + 1} for ${topic}: `));
  }

  /** The body is as `POST /v1/write` takes it, or the JSON text of that. */
  async write(body: string | object, idempotencyKey?: string): Promise<Result[]> {
    const request = parseWriteRequest(Buffer.from(jsonOf(body)), "json", this.services.requestContext);
    if (request instanceof RequestProblem) throw new TestFault(request.message);
    const written = write(this.services, request, { caller: CALLER, idempotencyKey });
    return orFault(await this.#settled(Promise.resolve(written)));
  }

  /** Moves the wall clock on in one jump, and fires the timers that are due by then, in order. */
  async advance(durationMs: number): Promise<void> {
    if (durationMs < 0)
      throw new TestFault(`Time cannot go back: it is ${new Date(this.nowMs).toISOString()} already.`);
    this.#environment.clock.wallMs += durationMs;
    await this.#settled(Promise.resolve());
  }

  /** Of the Store that an address or a path names. */
  dialectOf(uri: string): Dialect {
    return this.#store(uri.split("/")[2] ?? "").actor.rules.dialect;
  }

  async document(uri: string): Promise<Document | undefined> {
    const address = orFault(parseAddress(uri));
    const { actor } = this.#store(address.store);
    orFault(actor.store.check(address));
    const [result] = await this.#driven(actor.read([address]), this.#deadline());
    if (result?.status === "FAILED") throw new TestFault(result.failure.message);
    return result?.status === "FOUND" ? withoutField(result.document, STATE_FIELD) : undefined;
  }

  /** All that a path holds, by address. */
  async documents(path: string): Promise<Map<string, Document>> {
    const place = orFault(parsePath(path));
    const { listing } = this.#store(place.store).actor.store;
    const page = orFault(
      await listing.page(place, { prefix: "", after: undefined, limit: Infinity, maxBytes: Infinity }),
    );
    invariant("documents" in page, "a page with no limit has room for every document");
    return new Map(
      page.documents.map(({ address, document }) => [address.uri, withoutField(document, STATE_FIELD)]),
    );
  }

  /** All that feeds and outputs have put on the topic so far, in the order of their appends. */
  events(topic: string): Appended[] {
    const known = this.#filled().flatMap((filler) => filler.topic ?? []);
    if (!known.includes(topic))
      throw new TestFault(`No feed or output has a topic ${quote(topic)}.${suggestion(topic, known)}`);
    return this.#backends.clusters.flatMap(({ appended }) => appended.filter((each) => each.topic === topic));
  }

  /** Every Store's so far, as `GET /v1/dead-letters` lists them. */
  async deadLetters(): Promise<(LetterJson & { store: string })[]> {
    const letters = [];
    for (const [store, { log }] of this.services.stores) {
      for (let cursor: string | null | undefined = log ? undefined : null; cursor !== null;) {
        const listed = listLetters(this.services, store, pageQuery.parse({ cursor, limit: 1000 }), CALLER);
        const page = orFault(await this.#driven(listed, this.#deadline()));
        letters.push(...page.dead_letters.map((letter) => ({ ...letter, store })));
        cursor = page.next_cursor;
      }
    }
    return letters;
  }

  /** One thing may lead to another through a feed, a topic or a timer. So it goes round until a round has written nothing. */
  async #settled<Value>(work: Promise<Value>): Promise<Value> {
    const deadlineMs = this.#deadline();
    const value = await this.#driven(work, deadlineMs);
    const { clock } = this.#environment;
    for (let before = -1; before !== this.#backends.progress;) {
      before = this.#backends.progress;
      await this.#until(() => this.#backends.isConsumed, deadlineMs);
      const vigil = new Vigil(clock, new AbortController().signal);
      for (const { log, feeds, sql } of this.services.stores.values()) {
        if (sql) await this.#driven(sql.untilFilled(vigil), deadlineMs, vigil);
        if (log?.effects) await this.#driven(flushDeeply(log.effects, vigil), deadlineMs, vigil);
        for (const feed of feeds)
          await this.#driven(
            vigil.until(`the feed ${feed.name}`, () => isPublished(feed)),
            deadlineMs,
            vigil,
          );
      }
    }
    return value;
  }

  async #driven<Value>(work: Promise<Value>, deadlineMs: number, vigil?: Vigil): Promise<Value> {
    await this.#until(watched(work).isSettled, deadlineMs, vigil);
    return work;
  }

  async #until(isDone: () => boolean, deadlineMs: number, vigil?: Vigil): Promise<void> {
    const environment = this.#environment;
    const isOver = (): boolean => isDone() || environment.bug !== undefined || performance.now() > deadlineMs;
    for (let before = -1; before !== this.#backends.progress;) {
      before = this.#backends.progress;
      if (await environment.clock.runUntil(isOver, STALL_MS + this.#config.bundle.max_time)) break;
    }
    if (environment.bug) throw environment.bug;
    if (performance.now() > deadlineMs)
      throw new TestFault(
        `It has not come to rest within ${this.#timeoutMs} ms. Do feeds, sources or timers form a loop?`,
      );
    if (!isDone()) throw new TestFault(["It is stuck.", ...this.#causes(vigil)].join(" "));
  }

  #causes(vigil: Vigil | undefined): Set<string> {
    const failures = [...this.services.stores.values()].flatMap(({ log, feeds }) => [
      log?.failure,
      ...(log?.report().partitions.map(({ blocker }) => blocker?.failure) ?? []),
      ...(log?.effects?.report().relays.map(({ failure }) => failure) ?? []),
      ...feeds.map((feed) => feed.report().blockedBy),
    ]);
    const messages = [vigil?.failure, ...failures].flatMap((failure) => failure?.message ?? []);
    return new Set([...(vigil ? [`It waits for ${vigil.waitsFor}.`] : []), ...messages]);
  }

  #deadline(): number {
    return performance.now() + this.#timeoutMs;
  }

  #store(name: string): ServedStore {
    return orFault(storeOf(this.services, name));
  }

  /** The topics that sources read. */
  #readers() {
    const own = [...this.services.stores.values()].flatMap(({ log }) => log?.topics ?? []);
    return this.#backends.clusters.flatMap((cluster) =>
      [...cluster.fetchers]
        .filter(
          ({ topic }) =>
            !own.some(
              ({ log, writes }) => writes === topic && log instanceof MemoryLog && log.cluster === cluster,
            ),
        )
        .map(({ topic }) => ({ cluster, topic })),
    );
  }

  #filled(): { topic?: string | undefined; partitions?: number | undefined }[] {
    return [...Object.values(this.#config.feeds), ...Object.values(this.#config.outputs)];
  }
}

async function isPublished({ rows }: Feed): Promise<boolean | Failure> {
  for await (const page of rows.all())
    if (page instanceof Failure || page.length > 0) return page instanceof Failure && page;
  return true;
}

function watched<Value>(promise: Promise<Value>): { promise: Promise<Value>; isSettled: () => boolean } {
  let settled = false;
  const done = (): boolean => (settled = true);
  promise.then(done, done);
  return { promise, isSettled: () => settled };
}

function orFault<Value>(value: Value | Failure, subject = ""): Value {
  if (value instanceof Failure) throw new TestFault(subject + value.message);
  return value;
}

const jsonOf = (given: string | object): string =>
  typeof given === "string" ? given : JSON.stringify(given);
