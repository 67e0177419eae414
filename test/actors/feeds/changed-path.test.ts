import { expect, it } from "vitest";
import { FeedRows } from "../../../src/actors/feeds/feed-rows.js";
import { serve, upsert, uriOf } from "../../http/harness.js";
import { testEnvironment } from "../../support/environment.js";
import { applied, feedOf, folderWith, published } from "../stream-rig.js";

const [ITEMS, OTHER] = ["sink://local/shop/items", "sink://local/shop/other"];
const COPY = "sink://copies/shop/items/s:a";

/** Starts Sluice on the same three Stores each time. */
function deployments() {
  const folder = folderWith({});
  const storeAt = (name) => ({
    storage: { driver: "embedded", path: `${folder}/${name}` },
    log: { driver: "embedded", path: `${folder}/${name}-log`, partitions: 1 },
  });
  const stores = Object.fromEntries(["local", "second", "copies"].map((name) => [name, storeAt(name)]));
  return (from, delay = "10ms", name = "out") =>
    serve({ stores, feeds: { [name]: { from, to: "sink://copies/shop/items", delay } } });
}

it("refuses to start a feed whose backlog is of another path or Store, and publishes it once that is back", async () => {
  const deploy = deployments();
  const first = await deploy(ITEMS, "1h");
  await applied(first, [upsert("a", { n: 1 })]);
  await first.stop();
  for (const from of [OTHER, "sink://second/shop/items"])
    await expect(deploy(from)).rejects.toThrow(`feeds.out.from: Changes of ${ITEMS} still wait`);
  await (await deploy(OTHER, "10ms", "renamed")).stop();

  const restored = await deploy(ITEMS);
  await published(restored, "out");
  expect(await restored.read(COPY)).toMatchObject([{ document: { n: 1 } }]);
  await restored.stop();
  expect(await feedOf(await deploy(OTHER), "out")).toMatchObject({ backlog: 0 });
});

it("makes no event of what a process with the former path notes meanwhile, and says why", async () => {
  const sluice = await deployments()(OTHER);
  const { rows } = sluice.services.stores.get("local").actor.store;
  await applied(sluice, [upsert("a", { n: 1 }, "copies")]);
  const former = { name: "out", store: "local", path: "shop/items" };
  await new FeedRows(rows, former, () => 1, testEnvironment()).add(["s:a"]);
  await applied(sluice, [{ ...upsert("b", { n: 2 }), uri: `${OTHER}/s:b` }]);

  await expect.poll(() => sluice.read(uriOf("b", "copies"))).toMatchObject([{ document: { n: 2 } }]);
  await expect.poll(async () => JSON.stringify(await feedOf(sluice, "out"))).toContain(`Changes of ${ITEMS}`);
  expect(await sluice.read(COPY)).toMatchObject([{ document: { n: 1 } }]);
  expect(await rows.list("feeds", "changes/out/", undefined, 10)).toContainEqual(
    expect.objectContaining({ value: expect.stringContaining("shop/items") }),
  );
});

it("begins a backfill again that was under way in another path", async () => {
  const sluice = await deployments()(ITEMS);
  const { rows } = sluice.services.stores.get("local").actor.store;
  await applied(sluice, [upsert("a", { n: 1 })]);
  const value = JSON.stringify({ version: 1, path: "shop/other", listed: 7, skipped: 0, done: false });
  await rows.write("feeds", [{ key: "backfills/out", value, expect: "any" }]);
  expect((await sluice.post("/v1/feeds/out/backfill", {})).body).toMatchObject({ listed: 1, done: true });
});
