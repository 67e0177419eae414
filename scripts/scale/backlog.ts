import { drainBySluice } from "../bench/measure-drain.js";
import { openMongo } from "../bench/mongo-dataset.js";
import { range, zipfKeys } from "../bench/traffic.js";
import type { Workload } from "../bench/workload.js";
import { AnonymousMemory } from "./anonymous-memory.js";
import { costGrowth, counted, TIMES } from "./growth.js";

const ZIPF_DOCUMENTS = 100_000;

export const backlog: Workload = {
  name: "backlog",
  description:
    "a worker drains Upserts of 1 KiB from Kafka into MongoDB, on distinct keys and then on Zipf keys",
  servers: ["kafka", "mongodb8"],
  async run(settings) {
    using memory = new AnonymousMemory(settings);
    const drain = (count: number) =>
      drainBySluice(memory.settings, openMongo, range(count), { label: counted(count, "records") });
    const short = await drain(Math.ceil(settings.records / TIMES));
    const first = memory.takePeak(short.label);
    const long = await drain(settings.records);
    const second = memory.takePeak(long.label);
    // Records that fold wait longer, and so keep more of their replies.
    const skewed = await drainBySluice(
      memory.settings,
      openMongo,
      zipfKeys(settings.records, ZIPF_DOCUMENTS),
      { label: `${long.label} on Zipf keys` },
    );
    return {
      measurements: [short, long, skewed],
      figures: [first, second, memory.takePeak(skewed.label), ...costGrowth(short, long)],
    };
  },
};
