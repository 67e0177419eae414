import { type BenchSluice, launchSluice } from "./bench-sluice.js";
import { STORE } from "./dataset.js";
import type { Behaviour } from "./http-callers.js";
import { measureSluice } from "./measure-http.js";
import { openMongo } from "./mongo-dataset.js";
import { Topic } from "./topics.js";
import type { Shape } from "./traffic.js";
import type { Measurement, Settings } from "./workload.js";

export async function flush(sluice: BenchSluice, { deep = false } = {}): Promise<void> {
  const { status, text } = await sluice.post("/v1/flush", { store: STORE, deep, timeout_ms: 280_000 });
  if (status !== 200) throw new Error(`The flush answered ${status}: ${text}`);
}

/** An engine accepts into Kafka alone. A worker starts only afterwards, so that the counters can be checked. */
export async function measureAcceptance(
  settings: Settings,
  shape: Shape,
  label: string,
  behaviour: Behaviour,
): Promise<Measurement> {
  await using topic = await Topic.create();
  const store = { log: topic.log };
  return await measureSluice(settings, openMongo, shape, {
    label,
    behaviour,
    role: "engine",
    store,
    async settle(engine, dataset) {
      const unprofiled = { ...settings, profileFolder: undefined };
      await using _worker = await launchSluice(unprofiled, dataset, { role: "worker", store });
      await flush(engine);
    },
  });
}
