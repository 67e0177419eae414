import { drainBySluice } from "../bench/measure-drain.js";
import { openMongo } from "../bench/mongo-dataset.js";
import { range } from "../bench/traffic.js";
import type { Workload } from "../bench/workload.js";
import { AnonymousMemory } from "./anonymous-memory.js";
import { costGrowth, counted, TIMES } from "./growth.js";

export const backlog: Workload = {
  name: "backlog",
  description: "a worker drains Upserts of 1 KiB on distinct keys, from Kafka into MongoDB",
  servers: ["kafka", "mongodb8"],
  async run(settings) {
    using memory = new AnonymousMemory(settings);
    const drain = (count: number) =>
      drainBySluice(memory.settings, openMongo, range(count), { label: counted(count, "records") });
    const short = await drain(Math.ceil(settings.records / TIMES));
    const first = memory.takePeak(short.label);
    const long = await drain(settings.records);
    return {
      measurements: [short, long],
      figures: [first, memory.takePeak(long.label), ...costGrowth(short, long)],
    };
  },
};
