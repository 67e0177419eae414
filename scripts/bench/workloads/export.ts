import { spawnSluice } from "../../servers/sluice.js";
import { launchSluice } from "../bench-sluice.js";
import { STORE } from "../dataset.js";
import { counterDocument, idOf } from "../documents.js";
import { type MongoDataset, openMongo } from "../mongo-dataset.js";
import { memoryMiB, usageSince } from "../process-usage.js";
import { range } from "../traffic.js";
import { type Measurement, ratio, type Settings, type Workload } from "../workload.js";

const FILLED_AT_ONCE = 10_000;
const SAMPLE_MS = 20;
/** What is left to the garbage collector's timing. */
const SAME_MEMORY = { must: 1.25, atMost: true };

export const exportWorkload: Workload = {
  name: "export",
  description:
    "`sluice export` of 1 KiB documents beside the driver's cursor, and again at ten times the size",
  servers: ["mongodb8"],
  async run(settings) {
    const [few, many] = [Math.ceil(settings.records / 2), Math.ceil(settings.records / 2) * 10];
    await using dataset = await openMongo(0);
    await fill(dataset, 0, few);
    const small = await measureExport(settings, dataset, few);
    await fill(dataset, few, many);
    const cursor = await measureCursor(dataset, many);
    const large = await measureExport(settings, dataset, many);
    return {
      measurements: [cursor, large.server, large.command, small.server, small.command],
      figures: [
        ratio(large.server, cursor, { must: 0.5 }),
        ratio(large.server, small.server, SAME_MEMORY, "peakMiB"),
        ratio(large.command, small.command, SAME_MEMORY, "peakMiB"),
      ],
    };
  },
};

async function fill({ collection }: MongoDataset, from: number, to: number): Promise<void> {
  for (let start = from; start < to; start += FILLED_AT_ONCE) {
    const keys = range(Math.min(FILLED_AT_ONCE, to - start)).map((n) => start + n);
    await collection.insertMany(keys.map((key) => ({ _id: idOf(key), ...counterDocument(key, 0) })));
  }
}

/** It only reads: it keeps no order, makes no JSON and writes nothing. */
async function measureCursor({ collection }: MongoDataset, documents: number): Promise<Measurement> {
  const startedMs = performance.now();
  let read = 0;
  for await (const document of collection.find()) if (document.n === 0) read++;
  if (read !== documents) throw new Error(`The cursor gave ${read} of ${documents} documents`);
  return { label: "the driver's cursor", rate: (read * 1000) / (performance.now() - startedMs) };
}

/** The time includes the command's own start. Its output is counted and dropped. */
async function measureExport(settings: Settings, dataset: MongoDataset, documents: number) {
  await using sluice = await launchSluice(settings, dataset);
  const usage = usageSince([sluice.pid]);
  const startedMs = performance.now();
  const path = `sink://${STORE}/${dataset.path}`;
  const { child, printed, exited } = spawnSluice(["export", path, "--url", sluice.url], { built: true });
  let lines = 0;
  child.stdout
    .removeAllListeners("data")
    .setEncoding("latin1")
    .on("data", (text: string) => {
      for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) lines++;
    });
  let peakMiB = 0;
  const sampler = setInterval(() => (peakMiB = memoryMiB(child.pid!, "VmHWM") || peakMiB), SAMPLE_MS);
  const { code } = await exited;
  clearInterval(sampler);
  const rate = (lines * 1000) / (performance.now() - startedMs);
  if (code !== 0 || lines !== documents)
    throw new Error(`Exported ${lines} of ${documents}: ${printed.stderr}`);
  const size = documents.toLocaleString("en");
  return {
    server: { label: `export of ${size}`, rate, ...usage(documents) },
    command: { label: `its command, at ${size}`, peakMiB },
  };
}
