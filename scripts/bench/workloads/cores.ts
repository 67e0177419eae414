import { APPLIED, INCREMENT, merging } from "../http-callers.js";
import { measureSluice } from "../measure-http.js";
import { openMongo } from "../mongo-dataset.js";
import { describeShape, type Shape } from "../traffic.js";
import { compared, type Workload } from "../workload.js";

/** Every request has one operation for each document. */
const EVEN: Shape = { callers: 32, perCall: 16, documents: 16 };

export const coresWorkload: Workload = {
  name: "cores",
  description: `Merges so heavy in Lua that MongoDB is nearly idle: ${describeShape(EVEN)}`,
  servers: ["mongodb8"],
  async run(settings) {
    const behaviour = merging(APPLIED, { ...INCREMENT, program: "churn" });
    const on = (cores: number) =>
      measureSluice(settings, openMongo, EVEN, { label: `--cores ${cores}`, cores, behaviour });
    return compared(await on(1), await on(2), { must: 1.4, goal: 1.9 });
  },
};
