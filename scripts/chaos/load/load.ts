import { setTimeout as delay } from "node:timers/promises";
import { SeededRandom } from "../../../test/fakes/seeded-random.js";
import { nextSeed } from "../plan.js";
import type { Backend } from "../servers/backend.js";
import type { Caller, Context } from "./caller.js";
import { Keys } from "./keys.js";
import { Line, type LineOptions } from "./line.js";
import { logging, outside, reading, synchronous } from "./plain-callers.js";
import { Recorder } from "./recorder.js";
import { opaque, strict, writer } from "./repeating-callers.js";

const RETRY_MS = 100;
const RECOVERY_MS = 120_000;

/** How many of each there are, and the mean time between one's turns. */
const CALLERS: Record<string, { caller: Caller; count: number; restMs: number }> = {
  sync: { caller: synchronous, count: 4, restMs: 100 },
  reader: { caller: reading, count: 1, restMs: 100 },
  logger: { caller: logging, count: 2, restMs: 150 },
  outside: { caller: outside, count: 1, restMs: 150 },
  strict: { caller: strict, count: 2, restMs: 200 },
  opaque: { caller: opaque, count: 1, restMs: 200 },
  writer: { caller: writer, count: 2, restMs: 250 },
};

/** The mixed load. It starts at once. */
export class Load implements AsyncDisposable {
  readonly recorder = new Recorder();
  readonly #names: string[] = [];
  readonly #running: Promise<void>[] = [];
  #stopping = false;
  #abandoned = false;

  constructor(options: LineOptions & { backend: Backend }, share: number, seeds: SeededRandom) {
    const { backend } = options;
    const keys = new Keys();
    const pause = async () => {
      await delay(RETRY_MS);
      if (this.#abandoned) throw new Error("it could not settle its last batch");
    };
    for (const [kind, { caller, count, restMs }] of Object.entries(CALLERS)) {
      if (caller === reading && !backend.readsAreLinearizable) continue;
      for (let index = 0; index < count; index++) {
        const name = `${kind}${index}`;
        const random = new SeededRandom(nextSeed(seeds));
        const line = new Line(options, random);
        this.#names.push(name);
        this.#running.push(
          this.#run(
            caller,
            { name, random, line, keys, backend, pause, recorder: this.recorder },
            restMs / share,
          ),
        );
      }
    }
  }

  /** Waits until every caller has had an operation acknowledged that it began from now on. */
  async untilAllSucceed(): Promise<void> {
    const from = this.recorder.calls.length;
    const deadlineMs = performance.now() + RECOVERY_MS;
    for (; ; await delay(RETRY_MS)) {
      const done = this.recorder.calls.slice(from).filter(({ outcome }) => outcome === "acknowledged");
      const stuck = this.#names.filter((name) => !done.some(({ caller }) => caller === name));
      if (stuck.length === 0) return;
      if (performance.now() > deadlineMs)
        throw new Error(`With no fault under way, ${stuck.join(", ")} got nowhere`);
    }
  }

  /** Each caller first settles the batch that it is repeating. */
  async stop(): Promise<void> {
    this.#stopping = true;
    const timer = setTimeout(() => (this.#abandoned = true), RECOVERY_MS);
    await Promise.all(this.#running);
    clearTimeout(timer);
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.#abandoned = true;
    return this.stop();
  }

  async #run(caller: Caller, context: Context, restMs: number): Promise<void> {
    const turn = caller(context);
    try {
      for (; !this.#stopping; await delay(context.random.between(0, 2 * restMs))) await turn();
    } catch (error) {
      this.recorder.surprises.push(`${context.name}: ${String(error)}`);
    }
  }
}
