import { createHash } from "node:crypto";
import { DEFAULT_LOG_SETTINGS, type LogSettings } from "../../src/actors/ports/log-settings.js";
import { DEFAULT_STORE_SETTINGS, type StoreSettings } from "../../src/actors/ports/store-settings.js";
import type { LuaRuntime } from "../../src/lua/lua-runtime.js";
import type { DocumentRules } from "../../src/model/document.js";
import { sleep } from "../../src/model/environment.js";
import { invalid } from "../../src/model/failure.js";
import { MemoryCluster } from "../../test/fakes/memory-cluster.js";
import { LIKE_EMBEDDED, LIKE_MONGODB, LIKE_SEARCH, MemoryStore } from "../../test/fakes/memory-store.js";
import { SeededRandom } from "../../test/fakes/seeded-random.js";
import { VirtualClock } from "../../src/testing/virtual-clock.js";
import { History } from "./history.js";
import { Network } from "./network.js";
import { SimNode } from "./node.js";
import type { Intent, Kind } from "./operations.js";

export const TOPIC = "writes";
export const GROUP = "workers";

export interface WorldOptions {
  readonly seed: number;
  readonly lua: LuaRuntime;
  readonly marks: boolean;
  readonly print?: ((line: string) => void) | undefined;
}

/** Programs send messages, emit events and set timers in every third seed. */
export const hasEffects = (seed: number): boolean => seed % 3 === 0;

/** Everything in one simulated run. The seed decides its shape, as well as what happens in it. */
export class World {
  readonly clock = new VirtualClock();
  readonly random: SeededRandom;
  readonly lua: LuaRuntime;
  readonly store: MemoryStore;
  readonly rules: DocumentRules;
  /** A write that was never acknowledged can be read, and then be undone. */
  readonly rollbacks: boolean;
  readonly hasEffects: boolean;
  readonly cluster: MemoryCluster;
  readonly network = new Network(this);
  readonly history = new History(this);
  readonly storeSettings: StoreSettings;
  readonly logSettings: LogSettings;
  /** Workloads add what each node needs before it starts. */
  readonly equip: ((node: SimNode) => void)[] = [];
  readonly nodes: SimNode[] = [];
  /** Crashed ones included. */
  readonly allNodes: SimNode[] = [];
  readonly violations: string[] = [];
  readonly paths = new Map<string, number>();
  /** Clients send new work and faults happen. Afterwards they only finish what they began. */
  stormy = true;
  /** Some fault may still be under way. */
  healing = true;
  /** Numbers the configuration that a node starts with. Running nodes keep theirs, and workloads say what each means. */
  configuration = 0;
  readonly #print: WorldOptions["print"];
  readonly #digest = createHash("sha256");
  #ids = 0;

  constructor({ seed, lua, marks, print }: WorldOptions) {
    const random = (this.random = new SeededRandom(seed));
    this.lua = lua;
    this.hasEffects = marks && hasEffects(seed);
    this.#print = print;
    const traits = random.pick([LIKE_MONGODB, LIKE_EMBEDDED, LIKE_SEARCH]);
    this.store = new MemoryStore(traits);
    this.store.reject = (document) =>
      document.includes("poison") ? invalid("the validator refuses it") : undefined;
    this.rules = {
      dialect: traits.dialect,
      reservedFields: traits.reservedFields,
      maxBytes: 1 << 24,
      maxDepth: 100,
    };
    this.rollbacks = !traits.durableReads && random.chance(0.5);
    const quiet = (): void => undefined;
    const environment = {
      clock: this.clock,
      random,
      logger: { debug: quiet, info: quiet, warn: quiet, error: quiet },
    };
    this.cluster = new MemoryCluster(environment, { batchRecords: () => random.pick([1, 3, 50]) });
    this.cluster.onCommit = (group, _, partition, offset) => {
      if (group === GROUP) this.history.committed(partition, offset);
    };
    this.storeSettings = {
      ...DEFAULT_STORE_SETTINGS,
      exactlyOnce: marks,
      // So few letters are replayed that any kept mark would hide what the rows do.
      replayMarksKept: 0,
      requestTimeoutMs: random.pick([500, 3000]),
      batchMaxOperations: random.pick([2, 500]),
      maxCallsInFlight: random.pick([2, 8]),
      actorIdleMs: random.pick([50, 30_000]),
    };
    this.logSettings = {
      ...DEFAULT_LOG_SETTINGS,
      topic: TOPIC,
      group: GROUP,
      partitions: random.between(1, 3),
      fold: random.chance(0.85),
      bundleMaxTimeMs: random.pick([50, 1000]),
      bundleMaxRecords: random.pick([3, 10_000]),
      ...(this.hasEffects && { relayGraceMs: random.pick([30, 300, 1500]) }),
    };
  }

  /** Starts a node in that place, which a crashed one may have held. */
  startNode(place: number): void {
    const node = new SimNode(this, `node ${this.allNodes.length}`);
    this.nodes[place] = node;
    this.allNodes.push(node);
    for (const equip of this.equip) equip(node);
    node.start();
  }

  anyNode(): SimNode {
    return this.random.pick(this.nodes);
  }

  intent(kind: Kind, key: string, note = ""): Intent {
    return { kind, key, id: `${note}#${++this.#ids}` };
  }

  pause(maxMs: number): Promise<void> {
    return sleep(this.clock, this.random.between(1, maxMs));
  }

  /** Repeats a client's step, with pauses, for as long as the storm lasts. */
  async whileStormy(maxPauseMs: number, step: () => Promise<void> | void): Promise<void> {
    for (await this.pause(maxPauseMs); this.stormy; await this.pause(maxPauseMs)) await step();
  }

  reached(path: string, times = 1): void {
    if (times > 0) this.paths.set(path, (this.paths.get(path) ?? 0) + times);
  }

  violation(message: string): void {
    this.violations.push(message);
    this.trace(() => `VIOLATION: ${message}`);
  }

  trace(line: () => string): void {
    this.#print?.(`${this.clock.elapsedMs().toFixed(1).padStart(9)} ${line()}`);
  }

  /** Traces an event that must be the same whenever the seed is replayed. */
  record(event: string): void {
    this.#digest.update(`${this.clock.elapsedMs()} ${event}\n`);
    this.trace(() => event);
  }

  get digest(): string {
    return this.#digest.copy().digest("hex");
  }
}
