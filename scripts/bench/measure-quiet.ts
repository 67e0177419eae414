import { createHistogram } from "node:perf_hooks";
import { setTimeout as delay } from "node:timers/promises";
import { waitFor } from "../servers/wait-for.js";
import { type Caller, percentiles } from "./closed-loop.js";
import { idOf } from "./documents.js";
import type { MongoDataset } from "./mongo-dataset.js";
import type { Measurement, Settings } from "./workload.js";

const GAP_MS = 20;

/** One call at a time: how long after its answer a majority read shows the counter of `key` as the ledger has it. */
export async function quietLag(
  { warmUpMs, durationMs }: Settings,
  label: string,
  call: Caller,
  { collection, ledger }: MongoDataset,
  key: number,
): Promise<Measurement> {
  const isApplied = () =>
    collection.findOne({ _id: idOf(key), n: ledger.get(key) }, { readConcern: "majority" });
  const latenciesUs = createHistogram();
  for (const phaseMs of [warmUpMs, durationMs]) {
    latenciesUs.reset();
    for (const endMs = performance.now() + phaseMs; performance.now() < endMs;) {
      await call();
      const answeredMs = performance.now();
      await waitFor("the write to be applied", isApplied, { intervalMs: 0 });
      latenciesUs.record(Math.ceil((performance.now() - answeredMs) * 1000));
      await delay(GAP_MS);
    }
  }
  return { label, ...percentiles(latenciesUs) };
}
