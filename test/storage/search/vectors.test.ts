import { describe, expect, test } from "vitest";
import { servers } from "../../support/servers.js";
import { storeContract } from "../store-contract.js";
import { at, helpersFor } from "../store-fixtures.js";
import { startHttpProxy } from "./http-proxy.js";
import { describeOnEach } from "./search-fixtures.js";

const VECTOR = { type: "dense_vector", dims: 3, similarity: "l2_norm" };
const mappings = { properties: { v: VECTOR, inner: { properties: { v: VECTOR } } } };
const document = { n: 1, v: [1.5, 2.25, -3.5], inner: { v: [0.5, 0.25, 0.125] } };

describeOnEach(["elasticsearch", "elasticsearch9"], "an index with vectors", (cluster, store) => {
  const { insert, replace, put, load, fieldsOf } = helpersFor(store);

  test("a document keeps them through a read and a rewrite, before and after a refresh", async () => {
    const index = await cluster.createIndex({ mappings });
    const address = at(index, "s:a");
    await put(insert(address, document));
    for (const n of [2, 3]) {
      const stored = (await load(address))!;
      await put(replace(address, stored, { ...(await fieldsOf(address)), n }));
      await cluster.refresh(index);
      expect(await fieldsOf(address)).toEqual({ ...document, n });
    }
  });

  test("they are read from an index that was missing a moment ago", async () => {
    const index = cluster.name();
    const proxy = await startHttpProxy(cluster);
    const proxied = await cluster.open({ endpoints: [proxy.endpoint] });
    proxy.intercept = async (request, forward) => {
      if (!request.url.includes("_mget")) return forward();
      proxy.intercept = undefined;
      await cluster.createIndex({ mappings }, index);
      await cluster.must("PUT", `/${index}/_doc/a?refresh=true`, document);
      return forward();
    };
    expect(await helpersFor(() => proxied).fieldsOf(at(index, "s:a"))).toEqual(document);
  });

  test("no request uses anything that the server has deprecated", async () => {
    const proxy = await startHttpProxy(cluster);
    const proxied = await cluster.open({ endpoints: [proxy.endpoint] });
    const address = at(await cluster.createIndex({ mappings }), "s:a");
    await helpersFor(() => proxied).put(insert(address, document));
    await proxied.scan("test", address.path, undefined, 1);
    const lookups = proxy.seen.filter(({ body }) => body === "");
    expect(lookups).not.toEqual([]);
    for (const { url } of lookups) {
      expect((await fetch(cluster.endpoint + url)).headers.get("warning"), url).toBeNull();
    }
  });

  // Version 9 keeps vectors apart, and builds the `_source` of such an index anew for each read.
  if (cluster.endpoint === servers.elasticsearch9.endpoint) {
    describe("the Store contract", () => {
      storeContract({
        open: () => cluster.open(),
        freshPath: () => cluster.createIndex({ mappings: { properties: { embedding: VECTOR } } }),
      });
    });
  }
});
