import { launchKafka } from "../../servers/kafka.js";
import { waitFor } from "../../servers/wait-for.js";
import { launchSluice } from "../bench-sluice.js";
import { STORE, uriOf } from "../dataset.js";
import { APPLIED, INCREMENT } from "../http-callers.js";
import { drainBySluice } from "../measure-drain.js";
import { measureSluice } from "../measure-http.js";
import { MONGO_PATH, openMongo } from "../mongo-dataset.js";
import { peakMiB } from "../process-usage.js";
import { Topic } from "../topics.js";
import { BATCHES, describeShape, range } from "../traffic.js";
import { compared, type Measurement, ratio, type Workload } from "../workload.js";

const servers = ["kafka", "mongodb8"] as const;

const feedTo = (topic: string, more: object = {}) => ({
  feeds: { counters: { from: `sink://${STORE}/${MONGO_PATH}`, topic, delay: "1s", select: ["n"], ...more } },
});

const source: Workload = {
  name: "source",
  description: "a backlog of Upserts of 1 KiB on distinct keys, as operations and as plain JSON",
  servers,
  async run(settings) {
    const keys = range(settings.records);
    return compared(
      await drainBySluice(settings, openMongo, keys, { label: "the Store's Log" }),
      await drainBySluice(settings, openMongo, keys, { label: "a json source", records: "source" }),
      { must: 0.9 },
    );
  },
};

const formats: Workload = {
  name: "source-formats",
  description: "the same backlog of rows of 1 KiB, on a source of each format",
  servers,
  async run(settings) {
    const keys = range(settings.records);
    const drained = (format: "json" | "protobuf" | "connect") =>
      drainBySluice(settings, openMongo, keys, { label: `a ${format} source`, records: "source", format });
    const json = await drained("json");
    const others = [await drained("protobuf"), await drained("connect")];
    return {
      measurements: [json, ...others],
      figures: others.map((other) => ratio(other, json, { must: 0.6 })),
    };
  },
};

const feed: Workload = {
  name: "feed",
  description: `counter Merges on a fed path: ${describeShape(BATCHES)}`,
  servers,
  async run(settings) {
    const fed = async (delay: string): Promise<Measurement> => {
      await using log = await Topic.create();
      await using events = await Topic.create();
      return await measureSluice(settings, openMongo, BATCHES, {
        label: `delay: ${delay}`,
        store: { log: log.log },
        config: feedTo(events.name, { delay }),
        async settle() {
          await waitFor("an event for each document", async () => (await events.size()) >= BATCHES.documents);
        },
      });
    };
    await using log = await Topic.create();
    const plain = await measureSluice(settings, openMongo, BATCHES, {
      label: "no feed",
      store: { log: log.log },
    });
    const [seldom, often] = [await fed("5s"), await fed("1s")];
    const figures = [seldom, often].map((measurement) => ratio(measurement, plain, { must: 0.7 }));
    return { measurements: [plain, seldom, often], figures };
  },
};

const backlog: Workload = {
  name: "feed-backlog",
  description: "Kafka is killed, and new documents are written until the feed holds writes back",
  servers,
  async run(settings) {
    const kafka = await launchKafka();
    try {
      await using dataset = await openMongo(0);
      await using sluice = await launchSluice(settings, dataset, {
        store: { log: { driver: "kafka", brokers: kafka.brokers, topic: "writes", group: "writes" } },
        config: feedTo("events", { max_outstanding: settings.records }),
      });
      await kafka.nodes[0]!.process.kill();

      let written = 0;
      for (let first = 0, heldBack = false; !heldBack; first += 1000) {
        if (first > 2 * settings.records + 100_000) throw new Error("The feed never held writes back");
        const keys = range(1000).map((index) => first + index);
        const operations = keys.map((key) => ({ uri: uriOf(dataset, key), ...INCREMENT }));
        const { status, text, body } = await sluice.post("/v1/write", {
          completion_mode: APPLIED,
          operations,
        });
        if (status !== 200 && status !== 429) throw new Error(`Sluice answered ${status}: ${text}`);
        const { results = [] } = body as { results?: { status: string }[] };
        const applied = dataset.ledger.add(keys.filter((_, index) => results[index]?.status === "APPLIED"));
        written += applied;
        heldBack = applied < keys.length;
      }
      if (written < settings.records / 2) throw new Error(`Writes were refused after only ${written}`);
      await dataset.check();
      return {
        measurements: [{ label: "at the limit", peakMiB: peakMiB([sluice.pid]) }],
        figures: [{ label: "changes taken ÷ max_outstanding", value: written / settings.records, unit: "×" }],
      };
    } finally {
      await kafka.stop();
    }
  },
};

export const streamWorkloads: Workload[] = [source, formats, feed, backlog];
