import { expect, test } from "vitest";
import { at, helpersFor, kinds } from "../store-fixtures.js";
import { isBulk, startHttpProxy } from "./http-proxy.js";
import { describeOnBoth, told } from "./search-fixtures.js";

describeOnBoth("a bulk that the cluster sends again", (cluster) => {
  async function setUp(shards: number) {
    const index = await cluster.createIndex({
      settings: { number_of_shards: shards, number_of_replicas: 0 },
    });
    const proxy = await startHttpProxy(cluster);
    const store = await cluster.open({ endpoints: [proxy.endpoint] });
    /** Reopening gives each shard a new primary term, as a failover does. */
    const failOver = async () => {
      await cluster.must("POST", `/${index}/_close?wait_for_active_shards=all`);
      await cluster.must("POST", `/${index}/_open?wait_for_active_shards=all`);
    };
    return { index, proxy, store, failOver, ...helpersFor(() => store) };
  }

  test.each([1, 3])("does not call a write that landed a conflict, on %i shards", async (shards) => {
    const { index, proxy, store, failOver, insert, replace, remove, put, fieldsOf } = await setUp(shards);
    const [a, b, c] = ["s:a", "s:b", "s:c"].map((key) => at(index, key));
    const writes = [
      insert(a, { n: 1 }),
      replace(b, await put(insert(b, {})), { n: 2 }),
      remove(c, await put(insert(c, {}))),
    ];
    proxy.intercept = async (request, forward) => {
      if (!isBulk(request)) return forward();
      proxy.intercept = undefined;
      await forward();
      await failOver();
      return forward();
    };
    expect(kinds(await store.commit(writes, false))).toEqual(["unknown", "unknown", "unknown"]);
    expect(await Promise.all([a, b, c].map(fieldsOf))).toEqual([{ n: 1 }, { n: 2 }, undefined]);
    expect(await cluster.allIds(index)).toEqual(["a", "b"]);
  });

  test.each([1, 3])("believes conflicts again once it knows the new term, on %i shards", async (shards) => {
    const { index, failOver, insert, overwrite, replace, put, commit } = await setUp(shards);
    const a = at(index, "s:a");
    const stale = replace(a, await put(insert(a, {})), {});
    await put(overwrite(a, {}));
    expect(told(await commit(stale))).toBe("conflict");
    await failOver();
    expect(told(await commit(stale))).toMatch(/^unknown .*changed its primary/);
    expect(told(await commit(stale))).toBe("conflict");
    expect(told(await commit(insert(a, {})))).toBe("conflict");
  });

  test("doubts a conflict when the shard's term cannot be learnt", async () => {
    const { index, proxy, insert, put, commit } = await setUp(1);
    const write = insert(at(index, "s:a"), {});
    await put(write);
    proxy.intercept = ({ body }, forward) =>
      body.includes("~sink~probe") ? { status: 503, text: "{}" } : forward();
    expect(told(await commit(write))).toMatch(/^unknown/);
  });
});
