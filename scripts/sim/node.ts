import { IngestWindow } from "../../src/actors/consumer/ingest-window.js";
import { StoreActor } from "../../src/actors/store/store-actor.js";
import { StoreLog } from "../../src/actors/log/store-log.js";
import type { LoggedOperation, LoggedSeries } from "../../src/actors/ports/store-port.js";
import { executionsIn, type Merger } from "../../src/lua/merger.js";
import { sleep, type Environment, type Logger } from "../../src/model/environment.js";
import { Failure } from "../../src/model/failure.js";
import { DEFAULT_REQUEST_LIMITS, type RequestContext } from "../../src/model/wire/request-context.js";
import { MemoryLog } from "../../test/fakes/memory-log.js";
import { effectNetwork, programNamed } from "./effects/network.js";
import { NodeClock } from "./node-clock.js";
import { STORE } from "./operations.js";
import type { World } from "./world.js";

export const MAX_SKEW_MS = 500;
const STARVED = new Failure("RESOURCE_EXHAUSTED", "the script got no CPU");

/** One Sluice process: the real actors, over the world's fake Store and Log. */
export class SimNode {
  readonly clock: NodeClock;
  readonly environment: Environment;
  readonly log: MemoryLog;
  readonly actor: StoreActor;
  readonly storeLog: StoreLog;
  /** Its group has given its partitions to others, and it does not know yet. */
  expelled = false;
  readonly #world: World;
  readonly #waiting = new Set<() => void>();
  readonly #unsettled = new Set<LoggedOperation | LoggedSeries>();

  constructor(world: World, name: string) {
    const { random } = world;
    this.#world = world;
    this.clock = new NodeClock(world.clock, random.between(-MAX_SKEW_MS, MAX_SKEW_MS));
    const environment = (this.environment = { clock: this.clock, random, logger: loggerOf(world, name) });
    this.log = new MemoryLog(world.cluster, environment);
    this.log.faults = () => world.network.logFault();
    const store = world.network.connect(world.store, this.clock, (call) => {
      if (this.expelled && call.kind === "commit" && this.actor.report().queue.logged > 0)
        world.reached("stale epoch");
      for (const record of this.#unsettled)
        if (record.tenure.revoked && this.#unsettled.delete(record)) world.reached("fenced record");
    });
    const merger = this.#merger();
    const actor = (this.actor = new StoreActor({
      name: STORE,
      store,
      merger,
      environment,
      settings: world.storeSettings,
    }));
    this.#watchRecords();
    const target = { rules: actor.rules, check: store.check.bind(store) };
    const requestContext: RequestContext = {
      target: (asked) => (asked === STORE ? target : undefined),
      program: programNamed,
      limits: DEFAULT_REQUEST_LIMITS,
      inlinePrograms: true,
    };
    const window = new IngestWindow({ maxRecords: random.pick([4, 30, 1000]) });
    const { logSettings: settings } = world;
    this.storeLog = new StoreLog({
      store: actor,
      log: this.log,
      merger,
      requestContext,
      window,
      network: world.hasEffects ? effectNetwork(environment) : undefined,
      settings,
      environment,
    });
  }

  start(): void {
    void this.storeLog.open().then(() => this.storeLog.consume());
  }

  /** A client's request. It waits out a freeze, and gets no answer from a node that crashes. */
  call<T>(request: (node: SimNode) => Promise<T>): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      const hangUp = (): void => resolve(undefined);
      if (this.clock.state === "crashed") return hangUp();
      this.#waiting.add(hangUp);
      this.clock.defer(
        () =>
          void request(this)
            .then(resolve, reject)
            .finally(() => this.#waiting.delete(hangUp)),
      );
    });
  }

  crash(): void {
    this.clock.crash();
    this.log.crash(this.#world.random.between(0, 1500));
    for (const hangUp of this.#waiting) hangUp();
  }

  #watchRecords(): void {
    const apply = this.actor.apply.bind(this.actor);
    this.actor.apply = (record) => {
      const settle = record.settle.bind(record);
      record.settle = (failure) => {
        this.#unsettled.delete(record);
        settle(failure);
      };
      this.#unsettled.add(record);
      apply(record);
    };
    const applySeries = this.actor.applySeries.bind(this.actor);
    this.actor.applySeries = (series) => {
      const settle = series.settle.bind(series);
      series.settle = (from, to, failureAt) => {
        this.#unsettled.delete(series);
        if (to - from > 1) this.#world.reached("series");
        if (from > 0) this.#world.reached("split series");
        settle(from, to, failureAt);
      };
      this.#unsettled.add(series);
      return applySeries(series);
    };
  }

  #merger(): Merger {
    const { lua, network, random } = this.#world;
    return {
      check: (program) => lua.check(program),
      merge: async (chain) => {
        const isStarved = random.chance(network.faultRate / 2);
        const index = isStarved ? random.between(0, executionsIn(chain.steps) - 1) : undefined;
        const result = await lua.merge(chain);
        await sleep(this.clock, 0);
        return index === undefined
          ? result
          : { ...result, timeout: { index, failure: STARVED, starved: true } };
      },
    };
  }
}

function loggerOf(world: World, name: string): Logger {
  const trace = (fields: object, message: string): void =>
    world.trace(() => `${name}: ${message} ${JSON.stringify(fields)}`);
  const error = (fields: object, message: string): void => {
    // A changed group is meant to stop until the operator has chosen.
    if ("cause" in fields && fields.cause === "another_group") return trace(fields, message);
    world.violation(
      `${name} logged an error: ${message} ${"err" in fields ? String(fields.err) : JSON.stringify(fields)}`,
    );
  };
  return { debug: trace, info: trace, warn: trace, error };
}
