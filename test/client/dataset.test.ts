import { once } from "node:events";
import { createServer } from "node:http";
import { MongoClient } from "mongodb";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { freePort } from "../../scripts/servers/ports.js";
import {
  BatchError,
  Binary,
  Decimal128,
  ObjectId,
  SluiceClient,
  SluiceError,
} from "../../src/client/index.js";
import { overloaded, unavailable } from "../../src/model/failure.js";
import { failed } from "../../src/model/operation.js";
import { serve, stall } from "../http/harness.js";
import { createCertificates } from "../support/certificates.js";
import { uniqueName } from "../support/names.js";
import { describeOn, servers } from "../support/servers.js";
import { add, append, LOGGED, rejection, served } from "./served.js";

const range = (count: number) => Array.from({ length: count }, (_, index) => index);
const statuses = (error: BatchError) => error.results.map(({ status }) => status);

describe.each(["json", "bson"] as const)("a dataset in %s", (encoding) => {
  test("creates, replaces, upserts, merges, deletes and reads", async () => {
    const { client } = await served();
    const items = client.dataset("sink://local/shop/items", { encoding });
    const key = "a/b é?";
    expect(await rejection(items.replace(key, { n: 0 }))).toMatchObject({
      name: "SluiceError",
      code: "PRECONDITION_FAILED",
    });
    expect(await items.create(key, { n: 1 })).toEqual({ status: "APPLIED" });
    await expect(items.create(key, { n: 1 })).rejects.toBeInstanceOf(SluiceError);
    await items.replace(key, { n: 2 });
    expect(await items.merge(key, { n: 3 }, { program: add, returnDocument: true })).toEqual({
      status: "APPLIED",
      document: { n: 5 },
    });
    await items.upsert([7, "7", Uint8Array.of(7)].map((each, n) => ({ key: each, document: { n } })));
    expect(await items.read([7n, "7", Buffer.of(7), "none"])).toEqual([
      { n: 0 },
      { n: 1 },
      { n: 2 },
      undefined,
    ]);
    await items.delete(key);
    expect(await items.read(key)).toBeUndefined();
    expect(items.uri(key)).toBe("sink://local/shop/items/s:a%2Fb%20%C3%A9%3F");
  });

  test("changes no value, and refuses one that it would have to", async () => {
    const { client } = await served();
    const items = client.dataset("sink://local/shop/items", { encoding });
    const document = {
      ...JSON.parse('{"__proto__":{"x":1}}'),
      big: 2n ** 63n - 1n,
      half: 0.5,
      zero: -0,
      list: [[], {}, null],
    };
    await items.upsert("a", document);
    expect(await items.read("a")).toEqual(document);
    const cycle: Record<string, unknown> = {};
    cycle.self = cycle;
    const bad = [
      { a: { b: () => 1 } },
      cycle,
      { at: new Date(NaN) },
      { text: "\ud800" },
      encoding === "json" ? { n: NaN } : { n: 2n ** 64n },
    ];
    const error = await rejection(items.upsert([...bad, {}].map((each, key) => ({ key, document: each }))));
    expect(statuses(error)).toEqual([...bad.map(() => "FAILED"), "APPLIED"]);
    expect(error.failures[0].failure.message).toBe('Field "a.b" is a function');
  });

  test("splits by count and by bytes, and keeps the order of results and of effects", async () => {
    const { client, requests } = await served({ maxOperations: 10, maxRequestBytes: 10_000 });
    const items = client.dataset("sink://local/shop/items", { encoding });
    const entries = range(25).map((n) => ({ key: "log", document: { n } }));
    const results = await items.merge(entries, { program: append, returnDocument: true });
    expect(results.map((result) => result.document.seen)).toEqual(range(25).map((n) => range(n + 1)));
    expect(requests.splice(0)).toHaveLength(3);
    await items.upsert(range(4).map((key) => ({ key, document: { key, pad: "x".repeat(3000) } })));
    expect(requests.splice(0)).toHaveLength(2);
    expect((await items.read(range(25).reverse())).map((found) => found?.key).slice(-5)).toEqual([
      undefined,
      3,
      2,
      1,
      0,
    ]);
    expect(requests).toHaveLength(3);
  });
});

test("a BatchError keeps every result", async () => {
  const { items } = await served({ maxOperations: 2 });
  const error = await rejection(
    items.create(["a", "a", "\ud800", 1.5, "b"].map((key) => ({ key, document: {} }))),
  );
  expect(error).toBeInstanceOf(BatchError);
  expect(statuses(error)).toEqual(["APPLIED", "PRECONDITION_FAILED", "FAILED", "FAILED", "APPLIED"]);
  expect(error.failures.map(({ index }) => index)).toEqual([1, 2, 3]);
  expect(error.message).toMatch(/^3 of 5 operations failed. The first, at index 1: /);
});

test("reads go on past the limit of one answer", async () => {
  const { items, requests } = await served({}, { limits: { max_answer_bytes: "64KiB" } });
  await items.upsert(range(5).map((key) => ({ key, document: { key, pad: "x".repeat(30_000) } })));
  expect((await items.read(range(5))).map((found) => found.key)).toEqual(range(5));
  expect(requests.filter((path) => path === "/v1/read").length).toBeGreaterThan(1);
});

describe("retries", () => {
  test("a lost answer is not resent, and ends the call", async () => {
    const { items, proxy, requests } = await served({ maxOperations: 1 });
    void proxy.cutReply("/v1/write");
    const error = await rejection(
      items.merge(
        ["a", "b"].map((key) => ({ key, document: { n: 1 } })),
        { program: add },
      ),
    );
    expect(error.failures).toMatchObject([
      { failure: { outcomeUnknown: true } },
      { failure: { outcomeUnknown: false, retryable: true } },
    ]);
    expect(requests).toHaveLength(1);
    void proxy.cutReply("/v1/read");
    expect(await items.read(["a", "b"])).toEqual([{ n: 1 }, undefined]);
  });

  test.each(["strict", "opaque"] as const)(
    "under a %s transaction it is resent, and counts once",
    async (mode) => {
      const { items, proxy, requests } = await served({ maxOperations: 2 });
      void proxy.cutReply("/v1/write");
      const entries = ["a", "b", "a", "c", "a"].map((key) => ({ key, document: { n: 1 } }));
      await items.merge(entries, { program: add, transaction: { source: "job", txid: 2n ** 62n, mode } });
      expect(requests).toHaveLength(mode === "strict" ? 3 : 2);
      expect(await items.read(["a", "b", "c"])).toEqual([{ n: 3 }, { n: 1 }, { n: 1 }]);
    },
  );

  test("a doubt outlives later tries that certainly failed", async () => {
    const { items, proxy, sluice } = await served({ retry: { attempts: 2, firstDelayMs: 1 } });
    const { actor } = sluice.services.stores.get("local");
    void proxy
      .cutReply("/v1/write")
      .then(() => vi.spyOn(actor, "refusal").mockReturnValue(overloaded("full")));
    const transaction = { source: "job", txid: 1, mode: "strict" } as const;
    expect(await rejection(items.upsert("a", {}, { transaction }))).toMatchObject({
      status: 429,
      outcomeUnknown: true,
    });
  });

  test("a refusal for load is resent after Retry-After", async () => {
    const { items, sluice } = await served();
    const refusal = vi
      .spyOn(sluice.services.stores.get("local").actor, "refusal")
      .mockReturnValueOnce(overloaded("full"));
    const startedAtMs = performance.now();
    await items.merge("a", { n: 1 }, { program: add });
    expect(performance.now() - startedAtMs).toBeGreaterThan(990);
    expect(refusal).toHaveBeenCalledTimes(2);
    expect(await items.read("a")).toEqual({ n: 1 });
  });

  test("an operation that did not land goes again, unless it would overtake a later one", async () => {
    const { items, sluice } = await served();
    const { actor } = sluice.services.stores.get("local");
    const write = actor.write.bind(actor);
    vi.spyOn(actor, "write").mockImplementationOnce(async (operations, options) => [
      failed(unavailable("busy")),
      failed(unavailable("busy")),
      ...(await write(operations.slice(2), options)),
    ]);
    const error = await rejection(items.upsert(["a", "b", "b"].map((key, n) => ({ key, document: { n } }))));
    expect(statuses(error)).toEqual(["APPLIED", "FAILED", "APPLIED"]);
    expect(await items.read(["a", "b"])).toEqual([{ n: 0 }, { n: 2 }]);
  });

  test("a refused connection certainly wrote nothing, and is tried until the server is up", async () => {
    const port = await freePort();
    const connect = (attempts: number) =>
      new SluiceClient({
        url: `http://127.0.0.1:${port}`,
        retry: { attempts, firstDelayMs: 5, maxDelayMs: 50 },
      }).dataset("sink://local/a");
    expect(await rejection(connect(2).create("a", {}))).toMatchObject({
      code: "UNAVAILABLE",
      retryable: true,
      outcomeUnknown: false,
    });
    const created = connect(10_000).create("a", {});
    await serve({ http: { port } });
    expect(await created).toEqual({ status: "APPLIED" });
  });

  test.each([503, 200])("a stranger's %i leaves the outcome unknown", async (status) => {
    const answer = vi.fn((_, response) => response.writeHead(status).end("<html>"));
    const balancer = createServer(answer).listen(0, "127.0.0.1");
    await once(balancer, "listening");
    const client = new SluiceClient({ url: `http://127.0.0.1:${balancer.address().port}` });
    onTestFinished(() => void (client.close(), balancer.close()));
    expect(await rejection(client.dataset("sink://local/a").upsert("a", {}))).toMatchObject({
      outcomeUnknown: true,
    });
    expect(answer).toHaveBeenCalledOnce();
  });

  test("a timeout and an abort say that the write may have landed", async () => {
    const { items, sluice, requests } = await served();
    await expect(items.upsert("a", {}, { signal: AbortSignal.abort("early") })).rejects.toBe("early");
    expect(requests).toEqual([]);
    const { reached } = stall(sluice);
    const controller = new AbortController();
    void reached.then(() => controller.abort("late"));
    expect(await rejection(items.upsert("a", {}, controller))).toMatchObject({
      outcomeUnknown: true,
      cause: "late",
    });
    const hasty = new SluiceClient({ url: sluice.url, timeoutMs: 300 }).dataset("sink://local/a");
    expect(await rejection(hasty.upsert("a", {}))).toMatchObject({
      code: "DEADLINE_EXCEEDED",
      outcomeUnknown: true,
    });
  });
});

test("receipts and flush", async () => {
  const { client, items } = await served({}, LOGGED);
  const entries = ["a", "a"].map((key) => ({ key, document: { n: 1 } }));
  const [first, second] = await items.create(entries, { completion: "RETURN_AFTER_ACCEPTED" });
  await client.flush("local");
  expect(await items.read("a")).toEqual({ n: 1 });
  expect(await client.receipt(first.receipt)).toEqual({ status: "APPLIED" });
  expect(await client.waitForReceipt(second.receipt)).toMatchObject({
    status: "DEAD_LETTERED",
    failure: { code: "PRECONDITION_FAILED" },
  });
  expect(await rejection(client.flush("other"))).toMatchObject({ code: "NOT_FOUND", status: 404 });
});

test("a token and a private certificate authority", async () => {
  const certificates = await createCertificates();
  onTestFinished(() => certificates.remove());
  const token = "a-token-that-is-long-enough";
  const tls = { cert_file: certificates.certFile, key_file: certificates.keyFile };
  const { url } = await serve({ http: { tls, tokens: [{ token, scopes: ["read", "write"] }] } });
  const upsert = (options: object) =>
    new SluiceClient({ url, ...options }).dataset("sink://local/a").upsert("a", {});
  expect(await rejection(upsert({ token }))).toMatchObject({ retryable: false, outcomeUnknown: false });
  expect(await rejection(upsert({ ca: certificates.ca }))).toMatchObject({
    status: 401,
    outcomeUnknown: false,
  });
  expect(await upsert({ token, ca: certificates.ca })).toEqual({ status: "APPLIED" });
});

describeOn(["mongodb8"], "on MongoDB", () => {
  test("BSON values come back as they went in", async () => {
    const { uri } = servers.mongodb8;
    const database = uniqueName("client");
    onTestFinished(async () => {
      const mongo = await MongoClient.connect(uri);
      await Promise.all([database, `${database}_own`].map((name) => mongo.db(name).dropDatabase()));
      await mongo.close();
    });
    const { client } = await served(
      {},
      { stores: { main: { storage: { driver: "mongodb", uri, internal_database: `${database}_own` } } } },
    );
    const orders = client.dataset(`sink://main/${database}/orders`, { encoding: "bson" });
    const id = new ObjectId();
    const order = {
      at: new Date(1),
      price: new Decimal128("1.10"),
      count: 5n,
      blob: new Binary(Buffer.of(1)),
    };
    await orders.create(id, order);
    expect(await orders.read(id)).toEqual({ _id: id, ...order });
  });
});
