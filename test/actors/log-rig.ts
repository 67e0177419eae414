import { IngestWindow } from "../../src/actors/consumer/ingest-window.js";
import { Network } from "../../src/actors/effects/network.js";
import { EventOutput } from "../../src/actors/effects/output.js";
import { DEFAULT_EFFECT_LIMITS } from "../../src/model/effects.js";
import { DEFAULT_LOG_SETTINGS } from "../../src/actors/ports/log-settings.js";
import { StoreLog } from "../../src/actors/log/store-log.js";
import { partitionOf } from "../../src/model/records/partitioner.js";
import { parseReceipt } from "../../src/model/records/receipt.js";
import { DEFAULT_REQUEST_LIMITS } from "../../src/model/wire/request-context.js";
import { ADD, address, lua, must, Rig } from "./rig.js";
import { MemoryCluster, MemoryLog } from "../fakes/memory-log.js";
import { testLogger } from "../support/environment.js";

export const CALLER = { left: false };
export const TOPIC = "writes";
export const LETTERS = "writes.dlq";
export const EVENTS = "events";
export const GROUP = "group";

/** Records the order of Merges, and any that ran twice. */
export const APPEND =
  "return function(c, i) c = c or {seen = json.array()} table.insert(c.seen, i.n) return c end";

export const range = (count) => Array.from({ length: count }, (_, index) => index);

/** Another producer's record. A value that is neither null nor bytes goes as JSON. */
export function foreign(key, value, headers = {}) {
  const bytes = value === null || Buffer.isBuffer(value) ? value : Buffer.from(JSON.stringify(value));
  return { key: Buffer.from(key.includes(":") ? key : address(key).uri), value: bytes, headers };
}

export const adding = (key, n) => foreign(key, { action: "merge", program: "add", document: { n } });

/** Processes that share one Store and one Log in memory, on a virtual clock. */
export class LogRig extends Rig {
  logged = [];
  hasEffects = false;
  environment;
  cluster;
  logSettings;

  constructor({ cluster = {}, store = {}, traits = undefined, ...logSettings } = {}) {
    super(traits, store);
    this.environment = { clock: this.clock, random: this.random, logger: testLogger(this.logged) };
    this.cluster = new MemoryCluster(this.environment, cluster);
    this.logSettings = { ...DEFAULT_LOG_SETTINGS, topic: TOPIC, group: GROUP, partitions: 1, ...logSettings };
  }

  /** It accepts, and consumes nothing. */
  async engine({
    programs = { add: ADD },
    inlinePrograms = true,
    window = new IngestWindow(),
    faults = undefined,
    limits = {},
    before = undefined,
  } = {}) {
    const node = this.node();
    before?.(node);
    const driver = new MemoryLog(this.cluster);
    driver.faults = faults;
    const requestContext = {
      target: (name) =>
        name === "db" ? { rules: node.actor.rules, check: (at) => this.store.check(at) } : undefined,
      program: (name) => (Object.hasOwn(programs, name) ? { name, source: programs[name] } : undefined),
      limits: DEFAULT_REQUEST_LIMITS,
      inlinePrograms,
    };
    const { environment, logSettings: settings } = this;
    const topic = { name: EVENTS, partitions: 1, replicationFactor: 1 };
    const format = { keyEncoding: "string", valueEncoding: "json" };
    const output = new EventOutput({ log: undefined, topic, format, maxRecordBytes: 10_000, environment });
    const network = new Network({
      limits: { ...DEFAULT_EFFECT_LIMITS, ...limits },
      outputs: new Map([["out", output]]),
      stores: ["db", "far"],
      program: requestContext.program,
    });
    const log = new StoreLog({
      network: this.hasEffects ? network : undefined,
      store: node.actor,
      log: driver,
      merger: lua,
      requestContext,
      window,
      settings,
      environment,
    });
    await this.settle(log.open());
    return {
      node,
      driver,
      log,
      window,
      accept: (operations) =>
        this.settle(log.accept(operations.map((operation) => this.operation(operation)))),
      partition: (number = 0) => log.report().partitions.find(({ partition }) => partition === number),
      receipt: async ({ receipt }) =>
        must(await this.settle(log.receipt(must(parseReceipt(receipt)), CALLER))),
      letters: async (filter = {}) =>
        must(await this.settle(log.deadLetters.page(filter, undefined, 1000))).letters,
      replay: (selection = { filter: {} }) => this.settle(log.replay(selection, CALLER)),
      resume: (order) => this.settle(log.resume({ partition: 0, newGeneration: false, ...order })),
    };
  }

  async worker(options = {}) {
    const process = await this.engine(options);
    process.log.consume();
    return process;
  }

  produce(records, partition = 0) {
    return this.cluster.produce(TOPIC, partition, records);
  }

  records(partition = 0, topic = TOPIC) {
    return this.cluster.partition(topic, partition).records;
  }

  committed(partition = 0) {
    return this.cluster.committedOffset(GROUP, TOPIC, partition);
  }

  partitionOf(key) {
    return partitionOf(address(key).uri, this.logSettings.partitions);
  }

  /** Waits until the group has committed the end of every partition. */
  drained() {
    const { partitions } = this.cluster.topics.get(TOPIC);
    return this.until(() => partitions.every(({ end }, partition) => this.committed(partition) === end));
  }

  /** Has the next worker read the partition again, as after a crash before the offset's commit. */
  async rewind(process, offset = 0) {
    await this.settle(process.log.stop());
    this.cluster.setCommittedOffset(GROUP, TOPIC, 0, offset);
  }
}

/** Makes a process's commits to the collection `blocked` fail for now, until the returned function is called. */
export function blockCollection(process, failure) {
  let blocked = true;
  const hits = (call) => blocked && call.kind === "commit" && call.writes[0].address.path === "shop/blocked";
  process.node.on(hits, ({ refused }) => refused(failure), Infinity);
  return () => (blocked = false);
}
