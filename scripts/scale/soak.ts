import { setTimeout as delay } from "node:timers/promises";
import { launchSluice } from "../bench/bench-sluice.js";
import { closedLoop } from "../bench/closed-loop.js";
import { STORE, uriOf } from "../bench/dataset.js";
import { ACCEPTED, APPLIED, type Behaviour, connectCallers, merging } from "../bench/http-callers.js";
import { publishing, transacting, upserting } from "../bench/http-callers.js";
import { flush } from "../bench/measure-acceptance.js";
import { openMongo } from "../bench/mongo-dataset.js";
import { Topic } from "../bench/topics.js";
import { keysByCaller } from "../bench/traffic.js";
import type { Figure, Workload } from "../bench/workload.js";
import { AnonymousMemory } from "./anonymous-memory.js";
import { flat } from "./growth.js";

const PER_CALL = 25;
const PERIOD_MS = 200;
const QUARTERS = ["first", "second", "third", "last"];

/** A leak per address shows only where addresses do not repeat. */
function onNewKeys(behaviour: Behaviour, draw: () => number): Behaviour {
  return (line) => async () => (await behaviour({ ...line, keys: line.keys.map(draw) }))();
}

const reading: Behaviour = (line) => {
  const uris = line.keys.map((key) => uriOf(line.dataset, key));
  const request = line.request("/v1/read", JSON.stringify({ uris }));
  return async () => {
    const { results = [] } = await line.send(request);
    if (results.some(({ status }) => status !== "FOUND")) throw new Error("A read did not find its document");
    return results.length;
  };
};

/** Each on keys of its own. */
function mixedLoad(): Behaviour[] {
  let next = 1_000_000;
  const draw = () => next++;
  const returning = merging(APPLIED, {
    action: "merge",
    program: "add",
    document: { n: 1 },
    return_document: true,
  });
  return [
    ...[merging(), returning, upserting, reading, transacting("strict"), transacting("opaque")],
    ...[merging(ACCEPTED), publishing, onNewKeys(merging(), draw), onNewKeys(merging(ACCEPTED), draw)],
  ];
}

export function soak(durationMs: number): Workload {
  return {
    name: "soak",
    description: "one process with a Log and a feed, under every kind of write at a limited rate",
    servers: ["kafka", "mongodb8"],
    async run(settings) {
      const behaviours = mixedLoad();
      const shape = {
        callers: behaviours.length,
        perCall: PER_CALL,
        documents: behaviours.length * PER_CALL,
      };
      using memory = new AnonymousMemory(settings);
      await using dataset = await openMongo(shape.documents);
      await using topic = await Topic.create();
      const feeds = {
        latest: { from: `sink://${STORE}/${dataset.path}`, topic: `${topic.name}-feed`, select: ["n"] },
      };
      await using sluice = await launchSluice(memory.settings, dataset, {
        store: { log: topic.log },
        config: { feeds },
      });
      using callers = await connectCallers(sluice.port, dataset, keysByCaller(shape), (line) =>
        behaviours.shift()!(line),
      );
      const paced = callers.map((call) => async () => (await Promise.all([call(), delay(PERIOD_MS)]))[0]);

      const measurements = [];
      const peaks: Figure[] = [];
      for (const quarter of QUARTERS) {
        const label = `${quarter} quarter`;
        const phase = { warmUpMs: 0, durationMs: durationMs / QUARTERS.length };
        const { rate, cpuUs, peakMiB } = await closedLoop(label, paced, phase, { pids: [sluice.pid] });
        measurements.push({ label, rate, cpuUs, peakMiB });
        peaks.push(memory.takePeak(label));
      }
      await flush(sluice);
      await dataset.check();
      // The first quarter fills the caches.
      return {
        measurements,
        figures: [...peaks, flat("last quarter's peak ÷ second's", peaks[1]!.value, peaks[3]!.value)],
      };
    },
  };
}
