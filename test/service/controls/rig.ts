import { expect } from "vitest";
import { EMBEDDED, folderWith } from "../../actors/stream-rig.js";
import { ADD, serve } from "../../http/harness.js";

export const TOPIC = "/v1/topics/local/orders";
export const ORDERS = {
  topic: "orders",
  uri: "sink://local/totals/s:{key}",
  action: "merge",
  program: "add",
  on_delete: "delete",
};

export const poll = (look) => expect.poll(look, { timeout: 20_000, interval: 20 });

/** A Store and Log that a second process of the test can open again. */
export function keptStore() {
  const folder = folderWith({});
  return {
    storage: { driver: "embedded", path: `${folder}/store` },
    log: { ...EMBEDDED.log, path: `${folder}/log` },
  };
}

/** A process whose source `orders` sums `n` by key. */
export async function withOrders(more = {}, duty = {}) {
  const sluice = await serve(
    {
      stores: { local: EMBEDDED },
      programs: folderWith({ "add.lua": ADD }),
      sources: { orders: ORDERS },
      ...more,
    },
    duty,
  );
  const source = async () => (await sluice.get("/v1/sources")).body.sources[0];
  return {
    ...sluice,
    source,
    order: (key, ...values) =>
      sluice.post(TOPIC, { records: values.map((n) => ({ key, ...(n.value ? n : { value: { n } }) })) }),
    total: async (key) => (await sluice.get(`/v1/documents/local/totals/s:${key}`)).body.n,
    control: (control, body?) => sluice.post(`/v1/sources/orders/${control}`, body),
    caughtUp: () => poll(source).toMatchObject({ state: "running", lag: 0 }),
  };
}

export const gatewayTo = (engine, more = {}) =>
  serve({ stores: { local: { engines: [engine.url] } }, ...more }, { role: "gateway" });
