import { ACCEPTED, merging, publishing, transacting } from "../http-callers.js";
import { measureAcceptance } from "../measure-acceptance.js";
import { measureSluice } from "../measure-http.js";
import { openMongo } from "../mongo-dataset.js";
import { BATCHES, describeShape } from "../traffic.js";
import { compared, ratio, type Workload } from "../workload.js";

const transactions: Workload = {
  name: "transactions",
  description: `counter Merges on MongoDB, each request a txid: ${describeShape(BATCHES)}`,
  servers: ["mongodb8"],
  async run(settings) {
    const as = (mode: "strict" | "opaque") =>
      measureSluice(settings, openMongo, BATCHES, { label: mode, behaviour: transacting(mode) });
    const plain = await measureSluice(settings, openMongo, BATCHES, { label: "no transaction" });
    const [strict, opaque] = [await as("strict"), await as("opaque")];
    return {
      measurements: [plain, strict, opaque],
      figures: [ratio(strict, plain, { must: 0.8 }), ratio(opaque, plain, { must: 0.5 })],
    };
  },
};

const writers: Workload = {
  name: "writers",
  description: `counter Merges into Kafka, each caller a writer: ${describeShape(BATCHES)}`,
  servers: ["kafka", "mongodb8"],
  run: async (settings) =>
    compared(
      await measureAcceptance(settings, BATCHES, ACCEPTED, merging(ACCEPTED)),
      await measureAcceptance(settings, BATCHES, "writers", publishing),
      { must: 0.5 },
    ),
};

export const producerWorkloads: Workload[] = [transactions, writers];
