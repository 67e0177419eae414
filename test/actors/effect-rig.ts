import { flushDeeply } from "../../src/actors/effects/deep-flush.js";
import { openReaders } from "../../src/actors/sources/record-readers.js";
import { SourceDecoder } from "../../src/actors/sources/source-decoder.js";
import { Vigil } from "../../src/actors/topics/vigil.js";
import { UriTemplate } from "../../src/model/uri-template.js";
import { APPEND, EVENTS, LogRig } from "./log-rig.js";
import { ADD, address, merge, must } from "./rig.js";

/** A Merge's program, with `to(key)` for the addresses of the rig. */
export const program = (body) =>
  `local function to(key) return "sink://db/shop/items/s:" .. key end\nreturn function(c, i, ctx) ${body} end`;

/** A Merge of that program. */
export const running = (key, body, document = {}) => merge(key, program(body), document);

export const isJournalWrite = (what) => (call) =>
  call.kind === "writeRows" &&
  call.writes.some(
    ({ key, value }) =>
      key.startsWith("journal/") &&
      what === (value === undefined ? "remove" : value.includes('"open"') ? "open" : "close"),
  );

/** Processes whose programs can send messages, emit events and set timers. */
export class EffectRig extends LogRig {
  hasEffects = true;
  programs;

  constructor({ programs = {}, ...options } = {}) {
    super({ relayGraceMs: 2000, ...options });
    const own = Object.entries(programs).map(([name, body]) => [name, program(body)]);
    this.programs = { add: ADD, append: APPEND, ...Object.fromEntries(own) };
  }

  engine(options = {}) {
    return super.engine({ programs: this.programs, ...options });
  }

  /** A worker that also merges the topic `in` by key. A record's time is its field `at`. */
  async sourceWorker(name, time = {}, partitions = 1) {
    const worker = await this.engine();
    must(await this.settle(worker.driver.ensureTopic({ name: "in", partitions, replicationFactor: 1 })));
    const settings = {
      template: UriTemplate.parse("sink://db/shop/items/s:{key}"),
      action: "merge",
      program: { name, source: this.programs[name] },
      readers: await openReaders({ topic: "in", format: "json" }, { warn: () => undefined }),
    };
    const decoder = new SourceDecoder(settings, { rules: worker.node.actor.rules, check: () => undefined });
    const decode = (record) => ({ ...decoder.decode(record), observedAtMs: JSON.parse(record.value).at });
    worker.log.addSource({
      name: "clicks",
      log: worker.driver,
      topic: "in",
      group: "clicks",
      fold: true,
      decoder: { decode },
      time: { latenessMs: 0, idleMs: 60_000, keyed: true, ...time },
    });
    worker.log.consume();
    return worker;
  }

  /** Each record is a key and a time. */
  click(records, partition = 0) {
    const record = ([key, at]) => ({ key: Buffer.from(key), value: Buffer.from(JSON.stringify({ at })) });
    this.cluster.produce("in", partition, records.map(record));
  }

  /** Says whether it ended in time, and else what it waits for. */
  async flush({ log }, withinMs = 30_000) {
    const ended = new AbortController();
    const vigil = new Vigil(this.clock, ended.signal);
    let done = false;
    void flushDeeply(log.effects, vigil).then(() => (done = !ended.signal.aborted));
    await this.clock.runUntil(() => done, withinMs);
    ended.abort();
    return done || vigil.waitsFor;
  }

  get eventRecords() {
    return this.cluster.topics.has(EVENTS) ? this.records(0, EVENTS) : [];
  }

  get events() {
    return this.eventRecords.map(({ value }) => value && JSON.parse(value));
  }

  marksOf(key) {
    return this.store.peek(address(key))?.metadata.marks;
  }

  async rowKeys(prefix) {
    return must(await this.store.rows.list("effects", prefix, undefined, 10_000)).map(({ key }) => key);
  }
}
