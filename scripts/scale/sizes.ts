import { BSON } from "mongodb";
import type { MakeDocument } from "../bench/documents.js";
import { measureSluice } from "../bench/measure-http.js";
import { openMongo } from "../bench/mongo-dataset.js";
import { BATCHES, range } from "../bench/traffic.js";
import type { Workload } from "../bench/workload.js";
import { costGrowth, counted, TIMES } from "./growth.js";

const USUAL_ITEMS = 16;

/** It grows by values, which cost more than a longer string would. */
function order(items: number): MakeDocument {
  const lines = range(items).map((line) => ({
    sku: `SKU-${1000 + line}`,
    quantity: line,
    price: line + 0.5,
  }));
  return (_, n) => ({ n, lines });
}

export const documentSize: Workload = {
  name: "document-size",
  description: "counter Merges in batches, on documents of about 1 KiB and of ten times that",
  servers: ["mongodb8"],
  async run(settings) {
    const measure = async (make: MakeDocument) => {
      const bytes = BSON.calculateObjectSize(make(0, 0));
      return {
        bytes,
        ...(await measureSluice(settings, openMongo, BATCHES, { label: counted(bytes, "bytes"), make })),
      };
    };
    const usual = await measure(order(USUAL_ITEMS));
    const large = await measure(order(USUAL_ITEMS * TIMES));
    return {
      measurements: [usual, large],
      figures: costGrowth(usual, large, "byte", large.bytes / usual.bytes),
    };
  },
};

export const requestSize: Workload = {
  name: "request-size",
  description: "counter Merges, 100 and 1,000 a request, with as many in flight either way",
  servers: ["mongodb8"],
  async run(settings) {
    const documents = 4000;
    const measure = (perCall: number) => {
      const shape = { callers: documents / perCall, perCall, documents };
      return measureSluice(settings, openMongo, shape, { label: counted(perCall, "a request") });
    };
    const usual = await measure(BATCHES.perCall);
    const large = await measure(BATCHES.perCall * TIMES);
    return { measurements: [usual, large], figures: costGrowth(usual, large) };
  },
};
