import { setTimeout as delay } from "node:timers/promises";
import { PROGRAMS } from "../bench/bench-sluice.js";
import { type Dataset, STORE, uriOf } from "../bench/dataset.js";
import { APPLIED } from "../bench/http-callers.js";
import { MEMORY_LIMIT_MIB } from "../bench/report.js";
import { range } from "../bench/traffic.js";
import { MemoryCap } from "../servers/memory-cap.js";
import { type Answer, type SluiceProcess, startSluice } from "../servers/sluice.js";

const SEED_BYTES = 4_000_000;

/** Sluice with its default limits and an embedded Log, under the cap that those are meant for. */
export class CappedSluice implements AsyncDisposable {
  readonly cap: MemoryCap;
  readonly process: SluiceProcess;
  readonly dataset: Dataset;

  private constructor(cap: MemoryCap, process: SluiceProcess, dataset: Dataset) {
    this.cap = cap;
    this.process = process;
    this.dataset = dataset;
    cap.watch(process.pid);
  }

  static async start(dataset: Dataset, role: "all" | "engine", more: object = {}): Promise<CappedSluice> {
    const cap = new MemoryCap(MEMORY_LIMIT_MIB);
    const stores = { [STORE]: { storage: dataset.storage, log: { driver: "embedded" } } };
    const config = { programs: PROGRAMS, stores, ...more };
    try {
      return new CappedSluice(
        cap,
        await startSluice({ config, args: ["--role", role], nodeArgs: cap.nodeArgs }),
        dataset,
      );
    } catch (error) {
      cap[Symbol.dispose]();
      throw error;
    }
  }

  /** It then knows nothing of the documents, nor of their size. */
  async restart(): Promise<void> {
    await this.process.kill();
    await this.process.start({ args: ["--role", "all"] });
    this.cap.watch(this.process.pid);
  }

  get death(): string | undefined {
    return this.process.running
      ? undefined
      : `it died under ${this.cap.kind}:\n${this.process.output.slice(-2000)}`;
  }

  write(keys: readonly number[], operation: object, mode: string = APPLIED): Promise<Answer> {
    const operations = keys.map((key) => ({ uri: uriOf(this.dataset, key), ...operation }));
    return this.process.post("/v1/write", { completion_mode: mode, operations });
  }

  /** Stores the keys below `documents`, each counting 0. */
  async seed(documents: number, bytes: number): Promise<void> {
    const upsert = { action: "upsert", document: { n: 0, padding: "x".repeat(bytes) } };
    for (const keys of chunks(range(documents), Math.min(1000, Math.ceil(SEED_BYTES / bytes)))) {
      expectAll(await this.write(keys, upsert), "APPLIED");
      this.dataset.ledger.set(keys, 0);
    }
  }

  /** Calls `probe` again and again while `work` lasts, and gives the longest that it took. */
  async meanwhile(work: Promise<unknown>, probe: () => Promise<unknown>): Promise<number> {
    const state = { over: false, longestMs: 0 };
    const probing = async (): Promise<void> => {
      for (; !state.over; await delay(50)) {
        const startMs = performance.now();
        await probe();
        state.longestMs = Math.max(state.longestMs, performance.now() - startMs);
      }
    };
    await Promise.all([work.finally(() => (state.over = true)), probing()]);
    return state.longestMs;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const { death } = this;
    await this.process.stop();
    this.cap[Symbol.dispose]();
    if (death) console.error(`Sluice is gone: ${death}`);
  }
}

export function chunks(keys: readonly number[], size: number): number[][] {
  return range(Math.ceil(keys.length / size)).map((index) => keys.slice(index * size, (index + 1) * size));
}

export function expectAll({ status, body, text }: Answer, expected: string): void {
  const { results } = body as { results?: { status: string }[] };
  const wrong = results?.find((result) => result.status !== expected);
  if (!results || wrong)
    throw new Error(`Not ${expected}: ${status} ${(wrong ? JSON.stringify(wrong) : text).slice(0, 500)}`);
}
