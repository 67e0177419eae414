import { expect, test } from "vitest";
import { at, helpersFor, kinds, ok } from "../store-fixtures.js";
import { describeOnBoth, told } from "./search-fixtures.js";

describeOnBoth("visible commits", (cluster, store) => {
  const { insert, remove, commit, put } = helpersFor(store);
  const manual = (settings = {}) => cluster.createIndex({ settings: { refresh_interval: -1, ...settings } });
  const waiting = (index: string) => expect.poll(() => cluster.refreshListeners(index));

  test("they wait for a refresh and force none, and however many wait, other calls go on", async () => {
    const index = await manual({ max_refresh_listeners: 2000 });
    let answered = 0;
    // More than the 256 connections that the client allows by default.
    const visible = Array.from({ length: 270 }, (_, n) =>
      store()
        .commit([insert(at(index, `i:${n}`), {})], true)
        .finally(() => answered++),
    );
    await waiting(index).toBe(270);
    await put(insert(at(index, "s:applied"), {}));
    ok(await store().scan("test", index, undefined, 10));
    expect([answered, await cluster.searchable(index)]).toEqual([0, []]);

    await cluster.refresh(index);
    expect(new Set(kinds((await Promise.all(visible)).flat()))).toEqual(new Set(["committed"]));
    expect(await cluster.searchable(index)).toHaveLength(271);
  });

  test("they take turns rather than use up the refresh listeners, which would force a refresh", async () => {
    const index = await manual({ max_refresh_listeners: 2 });
    const visible = [0, 1, 2, 3].map((n) => store().commit([insert(at(index, `i:${n}`), {})], true));
    for (let refreshes = 0; refreshes < visible.length; refreshes++) {
      await waiting(index).toBe(1);
      expect(await cluster.searchable(index)).toHaveLength(refreshes);
      await cluster.refresh(index);
    }
    expect(kinds((await Promise.all(visible)).flat())).toEqual(visible.map(() => "committed"));

    const none = await manual({ max_refresh_listeners: 0 });
    const [refused] = await store().commit([insert(at(none, "s:a"), {})], true);
    expect(told(refused)).toMatch(/^rejected .*max_refresh_listeners/);
  });

  test("an idle shard still refreshes for them", async () => {
    const index = await cluster.createIndex({ settings: { "search.idle.after": "0s" } });
    expect(kinds(await store().commit([insert(at(index, "s:a"), {})], true))).toEqual(["committed"]);
    const { _all } = await cluster.must("GET", `/${index}/_stats/docs`);
    expect(_all.total.docs.count).toBe(1);
  });

  test("with refresh off they end as unknown, and say why", async () => {
    const index = await manual();
    const impatient = await cluster.open({ requestTimeoutMs: 1500, refreshTimeoutMs: 100 });
    await expect
      .poll(async () => told((await impatient.commit([insert(at(index, `i:${Date.now()}`), {})], true))[0]))
      .toMatch(/^unknown DEADLINE_EXCEEDED .*refresh_interval is -1/);
    expect(await cluster.searchable(index)).toEqual([]);
  });

  test("a removal that has already answered can be waited for", async () => {
    const index = await manual({ number_of_shards: 3 });
    const addresses = ["a", "b", "c", "d"].map((id) => at(index, `s:${id}`));
    const stored = await Promise.all(addresses.map((address) => put(insert(address, {}))));
    await cluster.refresh(index);
    await Promise.all(addresses.map((address, n) => commit(remove(address, stored[n]!))));
    const { shards } = await cluster.must("GET", `/${index}/_search_shards?routing=a,b,c,d`);

    const gone = Promise.all(addresses.map(async (address) => store().untilUnsearchable?.(address)));
    await waiting(index).toBe(shards.length);
    expect(await cluster.searchable(index)).toHaveLength(4);
    await cluster.refresh(index);
    expect(await gone).toEqual(addresses.map(() => undefined));
    expect(await cluster.searchable(index)).toEqual([]);
    expect(await store().untilUnsearchable?.(at(cluster.name(), "s:a"))).toBeUndefined();
  });
});
