import { merging, mergingWithKeys } from "../http-callers.js";
import { measureSluice } from "../measure-http.js";
import { openMongo } from "../mongo-dataset.js";
import { BATCHES, describeShape, type Shape, SINGLES } from "../traffic.js";
import { compared, type Workload } from "../workload.js";

function keyed(name: string, shape: Shape, must: number): Workload {
  return {
    name,
    description: `counter Merges on MongoDB, each request with an idempotency key: ${describeShape(shape)}`,
    servers: ["mongodb8"],
    run: async (settings) =>
      compared(
        await measureSluice(settings, openMongo, shape, { label: "plain", behaviour: merging() }),
        await measureSluice(settings, openMongo, shape, { label: "keyed", behaviour: mergingWithKeys() }),
        { must },
      ),
  };
}

export const keyWorkloads: Workload[] = [
  keyed("keys-single", SINGLES, 0.5),
  keyed("keys-batch", BATCHES, 0.8),
];
