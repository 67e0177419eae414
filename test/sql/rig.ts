// Whole processes of one SQL configuration, on a Store and a Log in memory and a virtual clock.

import { parseConfig } from "../../src/config/load.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { Failure } from "../../src/model/failure.js";
import { partitionOf } from "../../src/model/records/partitioner.js";
import { listLetters, replay, selectionShape } from "../../src/service/dead-letters.js";
import { deepFlush } from "../../src/service/flush.js";
import { Metrics } from "../../src/service/metrics/metrics.js";
import { listPartitions } from "../../src/service/partitions.js";
import { dropOrRebuild, SqlProgress } from "../../src/service/sql-commands.js";
import { assembleServices } from "../../src/service/wiring/assemble.js";
import { openCore } from "../../src/service/wiring/core.js";
import { MemoryCluster, MemoryLog } from "../fakes/memory-log.js";
import { LIKE_MONGODB, MemoryStore } from "../fakes/memory-store.js";
import { SeededRandom } from "../fakes/seeded-random.js";
import { VirtualClock } from "../../src/testing/virtual-clock.js";
import { testLogger } from "../support/environment.js";

const STAYS = { left: false };
const PARTITIONS = 2;
const GAUGE = { usedBytes: () => 0, collectGarbage() {} };
const bytesOf = (part) =>
  part === null || part === undefined || Buffer.isBuffer(part)
    ? (part ?? null)
    : Buffer.from(typeof part === "string" ? part : JSON.stringify(part));

export class SqlRig {
  clock = new VirtualClock();
  logged = [];
  processes = [];

  /** Only on a Store that is `shared` do processes read each other's catalog, and wait for each other. */
  constructor({ traits = LIKE_MONGODB, shared = false, seed = 1, settings = "", files = {} } = {}) {
    this.environment = { clock: this.clock, random: new SeededRandom(seed), logger: testLogger(this.logged) };
    this.cluster = new MemoryCluster(this.environment);
    this.store = new MemoryStore(traits);
    Object.assign(this, { shared, settings, files });
  }

  /** A process's own view of the clock, whose timers stop when it is killed. */
  #life() {
    const life = { isDead: false };
    const alive = (callback) => () => life.isDead || callback();
    const { clock } = this;
    const own = {
      nowMs: () => clock.nowMs(),
      elapsedMs: () => clock.elapsedMs(),
      after: (delayMs, callback) => clock.after(delayMs, alive(callback)),
      defer: (callback) => clock.defer(alive(callback)),
    };
    life.environment = { ...this.environment, clock: own };
    life.open = async (_, [planned]) => {
      life.log = new MemoryLog(this.cluster, life.environment);
      const stores = [{ planned, store: this.store, log: life.log }];
      return { stores, isolated: !this.shared, connect: async () => life.log, close: () => life.log.close() };
    };
    return life;
  }

  #config(sql) {
    const yaml = `
      stores:
        db:
          storage: { driver: mongodb, uri: "mongodb://127.0.0.1:1" }
          log: { driver: kafka, brokers: ["127.0.0.1:1"], partitions: ${PARTITIONS} }
      sql: { file: test.sql, into: "sink://db/shop/{name}", ${this.settings} }`;
    const config = parseConfig(yaml, "sluice.yaml");
    config.files.read = (name) => ({ ...this.files, "test.sql": sql })[name];
    for (const [, topic] of sql.matchAll(/topicname ?= ?"([^"]+)"/gi))
      this.cluster.createTopic(topic, PARTITIONS);
    return config;
  }

  async start(sql) {
    const [life, config, metrics] = [this.#life(), this.#config(sql), new Metrics()];
    const { environment, open } = life;
    const core = await this.#settle(
      openCore(config, { role: "all", stores: [] }, metrics, environment, open),
    );
    const services = assembleServices(config, core, GAUGE, {
      role: "all",
      version: "0",
      metrics,
      environment,
    });
    core.start();
    const leave = () => (this.processes = this.processes.filter((other) => other !== process));
    const process = {
      services,
      stop: () => (leave(), this.#settle(core.close())),
      kill: () => (leave(), life.log.crash(100), (life.isDead = true)),
    };
    this.processes.push(process);
    return process;
  }

  async restart(sql) {
    await this.stop();
    return this.start(sql);
  }

  async stop() {
    for (const process of this.processes) await process.stop();
  }

  async command(verb, name, sql) {
    const { environment, open } = this.#life();
    const progress = new SqlProgress();
    await this.#settle(dropOrRebuild({ verb, name, config: this.#config(sql), environment, progress, open }));
    return progress;
  }

  /** Lua's engine and modules load in real time, during which the virtual clock must not run out. */
  async #settle(work) {
    let isSettled = false;
    work.then(
      () => (isSettled = true),
      () => (isSettled = true),
    );
    const untilMs = this.clock.elapsedMs() + 600_000;
    while (!isSettled && this.clock.elapsedMs() < untilMs) await this.clock.runUntil(() => isSettled, 5);
    if (!isSettled) throw new Error("It still waits after ten minutes");
    return work;
  }

  /** Each record is a key and a value, and perhaps its headers and time. An object is sent as JSON. */
  produce(topic, ...records) {
    for (const [key, value, more] of records) {
      const record = { key: bytesOf(key), value: bytesOf(value), ...more };
      this.cluster.produce(topic, record.key ? partitionOf(record.key, PARTITIONS) : 0, [record]);
    }
  }

  get services() {
    return this.processes.at(-1).services;
  }

  async flush(timeoutMs = 120_000) {
    const outcome = await this.clock.settle(deepFlush(this.services, "db", timeoutMs, STAYS), 2 * timeoutMs);
    if (outcome instanceof Failure) throw new Error(outcome.message);
  }

  async apply(topic, ...records) {
    this.produce(topic, ...records);
    await this.flush();
  }

  /** By the last segment of their address. */
  documents(name) {
    const prefix = `sink://db/shop/${name}/`;
    const own = [...this.store.peekAll()].filter(
      ([uri, { metadata }]) => uri.startsWith(prefix) && !metadata?.deleted,
    );
    return new Map(
      own.map(([uri, { document }]) => [decodeURIComponent(uri.slice(prefix.length)), document]),
    );
  }

  /** By key, each row's columns as relaxed Extended JSON has them. */
  rows(name) {
    const columnsOf = (document) => {
      const { _id, __sql, ...columns } = JSON.parse(documentToJson(document, this.store.traits.dialect));
      return columns;
    };
    return Object.fromEntries([...this.documents(name)].map(([key, document]) => [key, columnsOf(document)]));
  }

  json(name, key) {
    return documentToJson(this.documents(name).get(key), this.store.traits.dialect);
  }

  /** In order for each key. */
  events(topic) {
    return this.cluster.topics.get(topic).partitions.flatMap(({ records }) => records);
  }

  /** By key, the text of the last value, where that is not null. */
  lastEvents(topic) {
    const last = new Map(this.events(topic).map(({ key, value }) => [String(key), value && String(value)]));
    return Object.fromEntries([...last].filter(([, value]) => value !== null));
  }

  async letters() {
    return (await this.clock.settle(listLetters(this.services, "db", { limit: 100 }, STAYS))).dead_letters;
  }

  /** Why partitions wait. */
  async blockers() {
    const { partitions } = await this.clock.settle(listPartitions(this.services, "db"));
    return partitions.flatMap(({ blocked_by: blocker }) => blocker?.failure?.message ?? []);
  }

  async replayOne(position) {
    await this.clock.settle(
      replay(this.services, "db", selectionShape.parse({ positions: [position] }), STAYS),
    );
    await this.flush();
  }

  async replayAll() {
    await this.clock.settle(replay(this.services, "db", { all: true }, STAYS));
    await this.flush();
  }
}
