import { join } from "node:path";
import { expect, test } from "vitest";
import { pipelineShape } from "../../src/service/pipeline.js";
import { folderWith } from "../support/folders.js";
import { add, EMBEDDED, serve } from "./harness.js";

const LOGGED = { stores: { local: { ...EMBEDDED, log: { driver: "embedded" } } } };

const SQL = `
create source orders (id varchar, country varchar, total int, primary key (id))
with (topicname = "orders", keyencoding = "stringbytes", valueencoding = "json");
create materialized view revenue as select country, sum(total) as revenue from orders group by country;
create materialized view top as select max(revenue) as most from revenue;
create sink revenue_out as select country, revenue from revenue
with (topicname = "revenue", keyencoding = "stringbytes", valueencoding = "json");`;

function edgesOf({ nodes, edges }) {
  const names = new Map(nodes.map(({ id, kind, name }) => [id, `${kind} ${name}`]));
  return edges.map(({ from, to }) => `${names.get(from)} → ${names.get(to)}`).sort();
}

test("draws SQL statements as their tables, views and feeds, and not as their programs", async () => {
  const sluice = await serve({ ...LOGGED, sql: { file: join(folderWith({ "shop.sql": SQL }), "shop.sql") } });
  const { body } = await sluice.get("/v1/pipeline");
  expect(pipelineShape.parse(body)).toEqual(body);
  expect(edgesOf(body)).toEqual([
    "collection sql/orders → view revenue",
    "collection sql/top__state → view top",
    "feed revenue_out → topic revenue",
    "source orders → collection sql/orders",
    "topic local-writes → store local",
    "topic orders → source orders",
    "view revenue → collection sql/top__state",
    "view revenue → feed revenue_out",
  ]);
  expect(body.nodes.find(({ kind }) => kind === "view")).toMatchObject({ state: "live", total: 0 });
});

test("a gateway sums what its processes count, and takes a topic's end once", async () => {
  const sources = { users: { topic: "users", uri: "sink://local/{value.site}/users/s:{key}" } };
  const engines = await Promise.all([1, 2].map(() => serve({ ...LOGGED, sources })));
  const gateway = await serve(
    { stores: { local: { engines: engines.map(({ url }) => url) } } },
    { role: "gateway" },
  );
  for (const engine of engines)
    await engine.write([add("a"), add("a")], { completion_mode: "RETURN_AFTER_ACCEPTED" });
  const totals = async () =>
    Object.fromEntries(
      (await gateway.get("/v1/pipeline")).body.nodes.map(({ name, total }) => [name, total]),
    );
  await expect
    .poll(totals)
    .toMatchObject({ "local-writes": 2, local: 4, "shop/items": 4, "{value.site}/users": null });
  expect(edgesOf((await gateway.get("/v1/pipeline")).body)).toEqual([
    "source users → collection {value.site}/users",
    "store local → collection shop/items",
    "topic local-writes → store local",
    "topic users → source users",
  ]);
});
