import { launchSluice } from "../bench/bench-sluice.js";
import { counterDocument } from "../bench/documents.js";
import { APPLIED, type Behaviour, connectCallers, merging } from "../bench/http-callers.js";
import { openMongo } from "../bench/mongo-dataset.js";
import { usageSince } from "../bench/process-usage.js";
import { BATCHES, keysByCaller, range } from "../bench/traffic.js";
import type { Measurement, Settings, Workload } from "../bench/workload.js";
import { AnonymousMemory } from "./anonymous-memory.js";
import { costGrowth, counted, TIMES } from "./growth.js";

const creating = merging(APPLIED, { action: "create", document: counterDocument(0, 1) });

/** Its callers share out the keys below `count`, and each returns when none is left. */
function sweeping(count: number, behaviour: Behaviour): Behaviour {
  let next = 0;
  return (line) => async () => {
    let written = 0;
    while (next < count) {
      const keys = range(Math.min(line.keys.length, count - next)).map(() => next++);
      const call = await behaviour({ ...line, keys });
      written += await call();
    }
    return written;
  };
}

/** Half of the documents are of 1 KiB. The rest are tiny, so that the most actors fit their budget. */
async function measureAddresses(settings: Settings, count: number): Promise<Measurement> {
  await using dataset = await openMongo(0);
  await using sluice = await launchSluice(settings, dataset);
  const usage = usageSince([sluice.pid]);
  const startMs = performance.now();
  let operations = 0;
  for (const pass of [sweeping(Math.ceil(count / 2), creating), sweeping(count, merging())]) {
    using callers = await connectCallers(sluice.port, dataset, keysByCaller(BATCHES), pass);
    for (const written of await Promise.all(callers.map((call) => call()))) operations += written;
  }
  const rate = (operations * 1000) / (performance.now() - startMs);
  const measurement = { label: counted(count, "addresses"), rate, ...usage(operations) };
  await dataset.check();
  return measurement;
}

export function addresses(most: number): Workload {
  return {
    name: "addresses",
    description: "Creates, then a Merge on every address, as fast as they go",
    servers: ["mongodb8"],
    async run(settings) {
      using memory = new AnonymousMemory(settings);
      const few = await measureAddresses(memory.settings, Math.ceil(most / TIMES));
      const first = memory.takePeak(few.label);
      const many = await measureAddresses(memory.settings, most);
      return {
        measurements: [few, many],
        figures: [first, memory.takePeak(many.label), ...costGrowth(few, many)],
      };
    },
  };
}
