import { type Baseline, measureBaseline } from "../dataset.js";
import { PRODUCT_UPDATE, productDocument } from "../documents.js";
import { APPLIED, merging } from "../http-callers.js";
import { measureSluice } from "../measure-http.js";
import {
  bulkIncrement,
  bulkReplace,
  findAndReplace,
  type MongoDataset,
  openMongo,
} from "../mongo-dataset.js";
import { BATCHES, describeShape, HOT, ONE_CALLER, type Shape, SINGLES } from "../traffic.js";
import { compared, ratio, type Target, type Workload } from "../workload.js";

function counters(name: string, shape: Shape, baseline: Baseline<MongoDataset>, target: Target): Workload {
  return {
    name,
    description: `counter Merges: ${describeShape(shape)}`,
    servers: ["mongodb8"],
    run: async (settings) =>
      compared(
        await measureBaseline(settings, openMongo, shape, baseline),
        await measureSluice(settings, openMongo, shape),
        target,
      ),
  };
}

const product: Workload = {
  name: "mongodb-product",
  description: `Merges of a product of 100 values on each Lua engine: ${describeShape(BATCHES)}`,
  servers: ["mongodb8"],
  async run(settings) {
    const on = (engine: string) =>
      measureSluice(settings, openMongo, BATCHES, {
        label: engine,
        config: { lua: { engine } },
        make: productDocument,
        behaviour: merging(APPLIED, { action: "merge", program: "product", document: PRODUCT_UPDATE }),
      });
    const [wasm, fengari] = [await on("wasm"), await on("fengari")];
    return { measurements: [wasm, fengari], figures: [ratio(wasm, fengari)] };
  },
};

export const mongoWorkloads: Workload[] = [
  counters("mongodb-single", SINGLES, findAndReplace, { must: 3, goal: 5 }),
  counters("mongodb-batch", BATCHES, bulkReplace, { must: 0.75, goal: 1.2 }),
  counters("mongodb-hot", HOT, bulkIncrement, { must: 10, goal: 20 }),
  counters("mongodb-one-caller", ONE_CALLER, findAndReplace, { must: 0.67, goal: 1 }),
  product,
];
