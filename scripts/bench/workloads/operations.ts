import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as delay } from "node:timers/promises";
import { spawnSluice } from "../../servers/sluice.js";
import { type BenchSluice, launchSluice, PROGRAMS } from "../bench-sluice.js";
import type { Caller } from "../closed-loop.js";
import { type Dataset, STORE, uriOf } from "../dataset.js";
import { idOf } from "../documents.js";
import { measureSluice } from "../measure-http.js";
import { openMongo } from "../mongo-dataset.js";
import { peakMiB } from "../process-usage.js";
import { BATCHES, describeShape } from "../traffic.js";
import { compared, type Measurement, ratio, type Settings, type Workload } from "../workload.js";

const servers = ["mongodb8"] as const;

/** A scrape, and all that an open console polls. The browser's own work is not the server's. */
function watchedPaths(dataset: Dataset): string[] {
  const actor = `/v1/actors/address?uri=${encodeURIComponent(uriOf(dataset, 0))}`;
  return [
    "/metrics",
    "/readyz",
    "/v1/actors?kind=store&limit=10000",
    "/v1/actors?sort=rate&limit=10&join=true",
    "/v1/pipeline",
    "/v1/actors/partitions",
    "/v1/actors/feeds",
    actor,
    `${actor}&document=true`,
  ];
}

const gateway: Workload = {
  name: "gateway",
  description: `counter Merges on MongoDB: ${describeShape(BATCHES)}`,
  servers,
  run: async (settings) =>
    compared(
      await measureSluice(settings, openMongo, BATCHES, { label: "direct", role: "engine" }),
      await measureSluice(settings, openMongo, BATCHES, {
        label: "through a gateway",
        role: "engine",
        throughGateway: true,
      }),
      { must: 0.6 },
    ),
};

async function watchers(sluice: BenchSluice, dataset: Dataset): Promise<Caller[] & Disposable> {
  const watcher = (path: string) => async () => {
    const { status, text } = await sluice.get(path);
    if (status !== 200) throw new Error(`${path} answered ${status}: ${text}`);
    return delay(1000, 0);
  };
  return Object.assign(watchedPaths(dataset).map(watcher), { [Symbol.dispose]() {} });
}

const watched: Workload = {
  name: "console",
  description: `counter Merges on MongoDB: ${describeShape(BATCHES)}`,
  servers,
  run: async (settings) =>
    compared(
      await measureSluice(settings, openMongo, BATCHES, { label: "unwatched" }),
      await measureSluice(settings, openMongo, BATCHES, {
        label: "with metrics and the console",
        beside: watchers,
      }),
      { must: 0.95 },
    ),
};

/** The rate includes the command's start-up, and the memory is the command's own. */
async function measureImport(settings: Settings, lines: number): Promise<Measurement> {
  await using dataset = await openMongo(BATCHES.documents);
  await using sluice = await launchSluice(settings, dataset);
  const file = join(sluice.folder, "increments.jsonl");
  await pipeline(function* () {
    for (let line = 0; line < lines; line++) {
      const key = line % BATCHES.documents;
      dataset.ledger.add([key]);
      yield `{"id":"${idOf(key)}","n":1}\n`;
    }
  }, createWriteStream(file));

  const template = `sink://${STORE}/${dataset.path}/s:{value.id}`;
  const how = ["--uri", template, "--action", "merge", "--program", join(PROGRAMS, "add.lua")];
  const startMs = performance.now();
  const { child, exited, printed } = spawnSluice(["import", file, ...how, "--url", sluice.url], {
    built: true,
  });
  let peak = NaN;
  const sampler = setInterval(() => (peak = peakMiB([child.pid!]) || peak), 50);
  const { code } = await exited;
  clearInterval(sampler);
  const rate = (lines * 1000) / (performance.now() - startMs);
  if (code !== 0) throw new Error(`sluice import exited with ${code}: ${printed.stderr}`);
  await dataset.check();
  return { label: `import of ${lines.toLocaleString("en")} lines`, rate, peakMiB: peak };
}

const importing: Workload = {
  name: "import",
  description: "sluice import of counter Merges from JSON Lines, on the documents of mongodb-batch",
  servers,
  async run(settings) {
    const batches = await measureSluice(settings, openMongo, BATCHES, { label: "batches over HTTP" });
    const small = await measureImport(settings, Math.ceil(settings.records / 2));
    const large = await measureImport(settings, settings.records * 5);
    return {
      measurements: [batches, small, large],
      figures: [ratio(large, batches, { must: 0.7 }), ratio(large, small, {}, "peakMiB")],
    };
  },
};

export const operationWorkloads: Workload[] = [gateway, watched, importing];
