import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { EMBEDDED, folderWith } from "../../actors/stream-rig.js";
import { ADD, serve } from "../../http/harness.js";
import { poll } from "./rig.js";

const sqlOf = (encoding) => `
create source sales (country varchar, n bigint) with (topicname = "sales", ${encoding});
create materialized view totals as select country, sum(n) as n from sales group by country;`;

async function withSales(encoding = 'valueencoding = "json"', files = {}) {
  const folder = folderWith({ "add.lua": ADD, ...files });
  const edit = (name, text) => writeFileSync(join(folder, name), text);
  edit("shop.sql", sqlOf(encoding.replace("FOLDER", folder)));
  const sql = { file: join(folder, "shop.sql"), into: "sink://local/{name}" };
  const sluice = await serve({ stores: { local: EMBEDDED }, programs: folder, sql });
  return {
    ...sluice,
    edit,
    sell: (record) => sluice.post("/v1/topics/local/sales", { records: [record] }),
    total: async () => (await sluice.get("/v1/documents/local/totals/s:US")).body.n,
    control: (control, body?) => sluice.post(`/v1/sources/sales.totals/${control}`, body),
  };
}

const sale = (n) => ({ key: "k", value: { country: "US", n } });

test("statements run on across a reload, and a changed SQL file refuses one", async () => {
  const sluice = await withSales();
  await sluice.sell(sale(1));
  sluice.edit("more.lua", ADD);
  expect((await sluice.post("/v1/reload")).body.changed).toContainEqual(
    expect.objectContaining({ name: "more" }),
  );
  await sluice.sell(sale(2));
  await poll(sluice.total).toBe(3);
  sluice.edit("shop.sql", "");
  expect((await sluice.post("/v1/reload")).body.detail).toMatch(/sql\.file has changed/);
  await sluice.sell(sale(4));
  await poll(sluice.total).toBe(7);
});

test("a reload reads a statement's schema file again", async () => {
  const types = { country: "string", n: "long" };
  const schema = (...names) =>
    JSON.stringify({
      type: "record",
      name: "Sale",
      fields: names.map((name) => ({ name, type: types[name] })),
    });
  const avro = (hex) => ({ key: "k", value_base64: Buffer.from(hex, "hex").toString("base64") });
  const sluice = await withSales('valueencoding = "avro", valueschema = "FOLDER/sale.avsc"', {
    "sale.avsc": schema("country", "n"),
  });
  await sluice.sell(avro("04555302"));
  await poll(sluice.total).toBe(1);
  sluice.edit("sale.avsc", "{");
  expect((await sluice.post("/v1/reload")).status).toBe(400);
  sluice.edit("sale.avsc", schema("n", "country"));
  expect((await sluice.post("/v1/reload")).body.changed).toMatchObject([{ name: "sales.totals" }]);
  await sluice.sell(avro("04045553"));
  await poll(sluice.total).toBe(3);
});

test("a statement's source may be moved, but not made to apply its records twice", async () => {
  const sluice = await withSales();
  await sluice.sell(sale(1));
  await poll(sluice.total).toBe(1);
  for (const [control, order] of [
    ["rebuild", { paths: ["sink://local/empty"] }],
    ["seek", { to: "earliest", again: true, confirm: true }],
  ]) {
    const { status, body } = await sluice.control(control, order);
    expect([status, body.detail]).toEqual([400, expect.stringContaining("sluice sql rebuild totals")]);
  }
  expect((await sluice.control("seek", { to: "earliest", confirm: true })).status).toBe(200);
  await sluice.sell(sale(10));
  await poll(sluice.total).toBe(11);
});
