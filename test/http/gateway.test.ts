import { deserialize, Long, serialize } from "bson";
import { describe, expect, onTestFinished, test } from "vitest";
import { freePort } from "../../scripts/servers/ports.js";
import { hashOf, rendezvous } from "../../src/http/gateway/rendezvous.js";
import { createCertificates } from "../support/certificates.js";
import { TcpProxy } from "../support/tcp-proxy.js";
import { add, EMBEDDED, serve, stall, statuses, upsert, uriOf, writeBody } from "./harness.js";

// Each engine here has a Store of its own, so what it holds shows what it was sent.

const KEYS = Array.from({ length: 40 }, (_, index) => `k${index}`);
const startEngine = (settings = {}) => serve(settings, { role: "engine" });

/** It probes only once, so that each test decides how it learns of a change. */
function startGateway(engines, settings = {}) {
  const stores = Array.isArray(engines) ? { local: { engines } } : engines;
  return serve(
    { ...settings, stores, gateway: { probe_interval: "1h", ...settings.gateway } },
    { role: "gateway" },
  );
}

async function keysAt(engine, keys = KEYS) {
  const results = await engine.read(...keys.map((key) => uriOf(key)));
  return keys.filter((_, index) => results[index].status === "FOUND");
}

async function proxyTo(engine) {
  const proxy = await TcpProxy.start(engine.port);
  onTestFinished(() => proxy.close());
  return Object.assign(proxy, { url: `http://127.0.0.1:${proxy.port}` });
}

test("rendezvous hashing spreads keys evenly, and moves only those of an engine that goes", () => {
  const engines = [8081, 8082, 8083, 8084].map((port) => ({ seed: hashOf(`http://127.0.0.1:${port}`) }));
  const keys = Array.from({ length: 8000 }, (_, index) => uriOf(index));
  const owners = keys.map((key) => rendezvous(key, engines));
  for (const engine of engines)
    expect(Math.abs(owners.filter((owner) => owner === engine).length - 2000)).toBeLessThan(200);
  const rest = engines.slice(1).reverse();
  expect(
    keys.filter((key, index) => owners[index] !== engines[0] && rendezvous(key, rest) !== owners[index]),
  ).toEqual([]);
});

describe("a gateway", () => {
  test("splits by engine, keeps an address together, and puts the results back in order", async () => {
    const engines = await Promise.all([startEngine(), startEngine()]);
    const gateway = await startGateway(engines.map(({ url }) => url));
    const operations = KEYS.flatMap((key, n) => [upsert(key, { n }), { ...add(key), return_document: true }]);
    const { results } = (await gateway.write([{ uri: "nonsense" }, ...operations, add("a", "nowhere")])).body;
    expect(results.map((result) => result.document?.n ?? result.status)).toEqual([
      "FAILED",
      ...KEYS.flatMap((_, n) => ["APPLIED", n + 1]),
      "FAILED",
    ]);
    const held = await Promise.all(engines.map((engine) => keysAt(engine)));
    expect(held.flat().sort()).toEqual(KEYS.toSorted());
    expect(held.map((keys) => keys.length)).not.toContain(0);
    expect(await keysAt(gateway)).toEqual(KEYS);

    const { actors } = (await gateway.get("/v1/actors?limit=1000")).body;
    expect(actors.filter(({ process }) => process === engines[0].url)).toHaveLength(held[0].length);
    const one = await gateway.get(`/v1/actors/address?uri=${uriOf(held[1][0])}&document=true`);
    expect(one.body).toMatchObject({
      process: engines[1].url,
      operations: 2,
      document: { n: expect.any(Number) },
    });
    expect((await gateway.get("/v1/actors/stores/local")).body).toMatchObject({
      counters: { operations: 80 },
      unreachable: [],
    });
  });

  test("changes no value, in JSON or BSON", async () => {
    const engines = await Promise.all([startEngine(), startEngine()]);
    const gateway = await startGateway(engines.map(({ url }) => url));
    const text = '{"b":1.0,"2":9007199254740993,"e":1e3,"__proto__":{"$set":[]}}';
    const body = writeBody(KEYS.map((key) => ({ ...upsert(key, "DOCUMENT"), return_document: true })));
    const answer = await gateway.post("/v1/write", JSON.stringify(body).replaceAll('"DOCUMENT"', text));
    expect(answer.text.split(text)).toHaveLength(KEYS.length + 1);
    for (const key of KEYS.slice(0, 8))
      expect((await gateway.get(`/v1/documents/local/shop/items/s:${key}`)).text).toBe(text);

    const documents = KEYS.map((key) => ({ key, big: Long.fromString("9007199254740993") }));
    const bson = serialize(
      writeBody(documents.map((document) => ({ ...upsert(document.key, document), return_document: true }))),
    );
    const { bytes } = await gateway.post("/v1/write", Buffer.from(bson), {
      "content-type": "application/bson",
    });
    expect(deserialize(bytes).results.map(({ document }) => document)).toEqual(documents);
  });

  test("sends an opaque transaction to one engine, whole", async () => {
    const engines = await Promise.all([startEngine(), startEngine()]);
    const urls = engines.map(({ url }) => url);
    const gateway = await startGateway({ local: { engines: urls }, other: { engines: urls } });
    const transaction = { source: "job", txid: 1, mode: "opaque" };
    expect((await gateway.write([add("a"), add("a", "other")], { transaction })).status).toBe(400);
    await gateway.write(
      KEYS.map((key) => add(key)),
      { transaction },
    );
    const held = await Promise.all(engines.map((engine) => keysAt(engine)));
    expect(held.map((keys) => keys.length).sort()).toEqual([0, KEYS.length]);
  });

  test("refuses a bad request itself", async () => {
    const engine = await startEngine();
    const gateway = await startGateway([engine.url], { limits: { max_operations: 2 } });
    expect((await gateway.write([add("a"), add("b"), add("c")])).status).toBe(413);
    expect((await gateway.write([add("a", "nowhere")], { completion_mode: "SOON" })).body.field).toBe(
      "completion_mode",
    );
    expect(await keysAt(engine, ["a", "b", "c"])).toEqual([]);
  });

  test("never resends a write that may have landed, and does resend a read", async () => {
    const engine = await startEngine();
    const proxies = await Promise.all([proxyTo(engine), proxyTo(engine)]);
    const gateway = await startGateway(proxies.map(({ url }) => url));
    for (const proxy of proxies) void proxy.cutReply(() => true);
    const [lost] = (await gateway.write([add("a")])).body.results;
    expect(lost.failure).toMatchObject({ outcome_unknown: true, retryable: false });
    expect(await engine.read(uriOf("a"))).toMatchObject([{ document: { n: 1 } }]);
    // The owner is well again, and is asked first. The other's cut is still armed.
    const read = await gateway.read(...["a", ...KEYS].map((key) => uriOf(key)));
    expect(read.map(({ status }) => status)).toEqual(["FOUND", ...KEYS.map(() => "NOT_FOUND")]);
  });

  test("gives up on a stalled engine in time, and bounds what waits for it", async () => {
    const engine = await startEngine();
    const gateway = await startGateway([engine.url], {
      gateway: { request_timeout: "2s", max_bytes_in_flight: 1 },
    });
    const commits = stall(engine);
    const waiting = gateway.send("PUT", "/v1/documents/local/shop/items/s:a", {});
    await commits.reached;
    expect(await gateway.write([add("b")])).toMatchObject({ status: 429, headers: { "retry-after": "1" } });
    expect(await waiting).toMatchObject({ status: 504, body: { outcome_unknown: true } });
  });

  test("passes on an engine's overload", async () => {
    const engine = await startEngine({ limits: { max_queued_operations: 1 } });
    const gateway = await startGateway([engine.url]);
    const commits = stall(engine);
    const admitted = gateway.write([add("a")]);
    await commits.reached;
    expect(await gateway.write([add("b")])).toMatchObject({ status: 429, headers: { "retry-after": "1" } });
    commits.release();
    expect(statuses(await admitted)).toEqual(["APPLIED"]);
  });

  test.each(["draining", "gone"])("moves on from an engine that is %s, with no failure", async (state) => {
    const [leaving, staying] = await Promise.all([startEngine(), startEngine()]);
    const gateway = await startGateway([leaving.url, staying.url]);
    const commits = stall(leaving);
    const holding = leaving.write([add("held")]);
    await commits.reached;
    const stopped = leaving.stop();
    if (state === "gone") {
      commits.release();
      await stopped;
      expect((await gateway.get("/v1/actors")).body.unreachable).toMatchObject([{ process: leaving.url }]);
    }
    expect(statuses(await gateway.write(KEYS.map((key) => add(key))))).toEqual(KEYS.map(() => "APPLIED"));
    expect(await keysAt(staying)).toEqual(KEYS);
    commits.release();
    await holding;
  });

  test("fails only the operations of a Store with no engine, and takes the engine when it comes", async () => {
    const [engine, port] = [await startEngine(), await freePort()];
    const stores = { local: { engines: [engine.url] }, other: { engines: [`http://127.0.0.1:${port}`] } };
    const gateway = await startGateway(stores, { gateway: { probe_interval: "50ms" } });
    expect((await gateway.write([add("a", "other"), add("a")])).body.results).toEqual([
      {
        status: "FAILED",
        failure: { code: "UNAVAILABLE", retryable: true, message: expect.stringContaining(`${port}`) },
      },
      { status: "APPLIED" },
    ]);
    expect(await gateway.get("/readyz")).toMatchObject({
      status: 200,
      body: { stores: { other: "no engine is ready" } },
    });
    await startEngine({ http: { port }, stores: { other: EMBEDDED } });
    await expect
      .poll(async () => (await gateway.get("/readyz")).body.stores)
      .toEqual({ local: "ok", other: "ok" });
    expect(statuses(await gateway.write([add("a", "other")]))).toEqual(["APPLIED"]);
  });

  test("reaches an engine over TLS, with its own token or the caller's", async () => {
    const certificates = await createCertificates();
    onTestFinished(() => certificates.remove());
    const tls = { cert_file: certificates.certFile, key_file: certificates.keyFile };
    const engine = await startEngine({
      http: { tls, tokens: [{ token: "inner-secret", scopes: ["write"] }] },
    });
    const trust = { ca_file: certificates.caFile };
    const through = async (gateway, headers?) =>
      (await startGateway([engine.url], { gateway })).write([add("a")], {}, headers);

    expect(statuses(await through({ tls: trust, token: "inner-secret" }))).toEqual(["APPLIED"]);
    expect(statuses(await through({ tls: trust }, { authorization: "Bearer inner-secret" }))).toEqual([
      "APPLIED",
    ]);
    expect((await through({ tls: trust })).status).toBe(401);
    for (const [gateway, message] of [
      [{ tls: trust, token: "old-secret" }, /gateway\.token/],
      [{}, /certificate/],
    ]) {
      const answer = await through(gateway);
      expect(answer.body.results[0].failure).toEqual({
        code: "UNAVAILABLE",
        retryable: true,
        message: expect.stringMatching(message),
      });
      expect(answer.text).not.toContain("secret");
    }
  });
});

test("a worker takes no writes, and --store binds a process to some Stores", async () => {
  const stores = { local: { ...EMBEDDED, log: { driver: "embedded" } }, other: EMBEDDED };
  const worker = await serve({ stores }, { role: "worker", stores: ["local"] });
  expect((await worker.write([add("a")])).status).toBe(421);
  expect((await worker.send("DELETE", "/v1/documents/local/shop/s:a")).status).toBe(421);
  await expect
    .poll(async () => (await worker.get("/readyz")).body)
    .toEqual({ status: "ready", role: "worker", stores: { local: "ok" } });
  expect((await worker.get("/v1/actors/stores/other")).status).toBe(404);
});
