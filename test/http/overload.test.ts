import { describe, expect, test, vi } from "vitest";
import { systemMemory } from "../../src/service/system-memory.js";
import { MemoryWatch } from "../../src/service/memory-watch.js";
import { testEnvironment } from "../support/environment.js";
import {
  add,
  EMBEDDED,
  postHead,
  rawClient,
  serve,
  stall,
  statuses,
  upsert,
  uriOf,
  writeBody,
} from "./harness.js";

const MIB = 2 ** 20;

describe("memory watermarks", () => {
  test("refuse from the high one down to the low one, and garbage does not count", () => {
    const memory = { live: 0, garbage: 0 };
    const gauge = {
      usedBytes: () => memory.live + memory.garbage,
      collectGarbage: () => (memory.garbage = 0),
    };
    const environment = testEnvironment();
    let nowMs = 0;
    const clock = { ...environment.clock, elapsedMs: () => nowMs };
    const watch = new MemoryWatch({ highBytes: 100, lowBytes: 80 }, gauge, { ...environment, clock });
    const shortAt = ([live, garbage]) => (
      Object.assign(memory, { live, garbage }),
      watch.isShort((nowMs += 1000))
    );
    const uses = [
      [90, 0],
      [90, 500],
      [101, 0],
      [90, 0],
      [70, 500],
      [90, 0],
    ];
    expect(uses.map(shortAt)).toEqual([false, false, true, true, false, false]);
  });

  test("turn new work away, and never cancel what was admitted", async () => {
    const sluice = await serve();
    const commits = stall(sluice);
    const admitted = sluice.write([add("a")]);
    await commits.reached;
    const body = JSON.stringify(writeBody([add("b")]));
    const halfSent = rawClient(sluice.port, postHead("/v1/write", body.length) + body.slice(0, 10));
    await expect.poll(() => sluice.server.transfers.bytes).toBeGreaterThan(0);
    const used = vi.spyOn(systemMemory, "usedBytes").mockReturnValue(2 ** 40);
    try {
      await expect.poll(async () => (await sluice.post("/v1/read", { uris: [uriOf("b")] })).status).toBe(503);
      const refused = await sluice.write([add("b")]);
      expect([refused.status, refused.headers["retry-after"]]).toEqual([503, "1"]);
      halfSent.socket.write(body.slice(10));
      await expect.poll(() => halfSent.received).toMatch(/^HTTP\/1.1 503/);
      for (const path of ["/livez", "/readyz", "/metrics", "/v1/actors"])
        expect((await sluice.get(path)).status).toBe(200);
      commits.release();
      expect(statuses(await admitted)).toEqual(["APPLIED"]);
    } finally {
      used.mockRestore();
    }
    await expect.poll(() => sluice.read(uriOf("b"))).toEqual([{ status: "NOT_FOUND" }]);
  });
});

test("what arrives together with a refused write is refused too, unless it has somewhere else to go", async () => {
  const sluice = await serve({
    stores: { local: { ...EMBEDDED, log: { driver: "embedded" } }, other: EMBEDDED },
    limits: { max_queued_operations: 1 },
  });
  const commits = stall(sluice);
  const admitted = sluice.write([add("a")]);
  await commits.reached;
  const text = (operations, more?) => JSON.stringify(writeBody(operations, more));
  const bodies = [
    text([add("b")]),
    text([add("c")]),
    text([add("b")], { completion_mode: "RETURN_AFTER_ACCEPTED" }),
    text([add("b"), add("b", "other")]),
  ];
  const client = rawClient(
    sluice.port,
    bodies.map((body) => postHead("/v1/write", body.length) + body).join(""),
  );
  await expect.poll(() => client.received.match(/(?<=HTTP\/1.1 )\d+/g)?.length).toBe(4);
  expect(client.received.match(/(?<=HTTP\/1.1 )\d+/g)).toEqual(["429", "429", "200", "200"]);
  commits.release();
  await admitted;
});

test("a long turn of the event loop does not fail readiness", async () => {
  const sluice = await serve();
  vi.spyOn(sluice.services.stores.get("local").actor.store, "ping").mockImplementation(async () => {
    await new Promise(setImmediate);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2100);
    await new Promise(setImmediate);
  });
  expect(await sluice.services.health.stores()).toEqual({ local: "ok" });
});

describe("slow clients", () => {
  const SMALL = { http: { max_transfer_bytes: "2MiB" }, limits: { max_request_bytes: "1MiB" } };

  test("stalled uploads hold a bounded amount, and give way to others", async () => {
    const sluice = await serve(SMALL);
    const { transfers } = sluice.server;
    const stalled = Array.from({ length: 20 }, () =>
      rawClient(sluice.port, postHead("/v1/write", MIB) + " ".repeat(MIB - 1)),
    );
    await expect
      .poll(() => stalled.filter(({ received }) => received.startsWith("HTTP/1.1 503")).length)
      .toBeGreaterThanOrEqual(18);
    expect(transfers.bytes).toBeLessThanOrEqual(2 * MIB);
    await expect.poll(async () => (await sluice.write([add("a")])).status).toBe(200);
    await expect
      .poll(async () => (await sluice.write([upsert("b", { text: "x".repeat(900_000) })])).status)
      .toBe(200);
    for (const { socket } of stalled) socket.destroy();
    await expect.poll(() => transfers.bytes).toBe(0);
  });

  test("a request that never completes is timed out", async () => {
    const sluice = await serve({ http: { transfer_timeout: "300ms" } });
    const starts = ["", "POST /v1/write HTTP/1.1\r\nhost: loc", `${postHead("/v1/write", 100)}{`];
    for (const sent of await Promise.all(starts.map((start) => rawClient(sluice.port, start).closed))) {
      expect(sent).toMatch(/^HTTP\/1.1 408[^]*application\/problem\+json/);
      expect(sent).toContain('"retryable":true');
    }
    await expect.poll(() => sluice.server.transfers.bytes).toBe(0);
  });

  test("a body that comes a few bytes at a time is served", async () => {
    const sluice = await serve();
    const body = JSON.stringify(writeBody([add("a")]));
    const client = rawClient(sluice.port, postHead("/v1/write", body.length));
    client.socket.setNoDelay(true);
    for (const piece of body.match(/.{1,7}/g))
      await new Promise((resolve) => client.socket.write(piece, () => setImmediate(resolve)));
    await expect.poll(() => client.received).toContain("APPLIED");
  });

  test("an answer that is not taken counts, until its client is hung up on", async () => {
    const sluice = await serve({ http: { transfer_timeout: "3s" } });
    const { transfers } = sluice.server;
    await sluice.write([upsert("a", { text: "x".repeat(MIB) })]);
    const body = JSON.stringify({ uris: Array(30).fill(uriOf("a")) });
    rawClient(sluice.port, postHead("/v1/read", body.length) + body).socket.pause();
    await expect.poll(() => transfers.bytes).toBeGreaterThan(30 * MIB);
    await expect.poll(() => transfers.bytes).toBe(0);
  });

  test("what is not HTTP gets a problem document", async () => {
    const sluice = await serve();
    expect(await rawClient(sluice.port, "hello\r\n\r\n").closed).toMatch(/^HTTP\/1.1 400[^]*not valid HTTP/);
    expect(await rawClient(sluice.port, `GET /${"x".repeat(66_000)}`).closed).toMatch(/^HTTP\/1.1 431/);
  });
});

describe("a drain", () => {
  test("fails readiness, refuses new work and finishes what was admitted", async () => {
    const sluice = await serve({ stores: { local: { ...EMBEDDED, log: { driver: "embedded" } } } });
    const commits = stall(sluice);
    const admitted = sluice.write([add("a")]);
    await commits.reached;
    const body = JSON.stringify(writeBody([add("b")]));
    const halfSent = rawClient(sluice.port, postHead("/v1/write", body.length) + body.slice(0, 10));
    await expect.poll(() => sluice.server.transfers.bytes).toBeGreaterThan(0);

    const stopped = sluice.stop();
    expect(await sluice.get("/readyz")).toMatchObject({ status: 503, body: { status: "draining" } });
    expect((await sluice.get("/livez")).status).toBe(200);
    expect(await sluice.write([add("b")])).toMatchObject({ status: 503, headers: { "retry-after": "1" } });
    halfSent.socket.write(body.slice(10));
    expect(await halfSent.closed).toMatch(/^HTTP\/1.1 503/);
    commits.release();
    expect(statuses(await admitted)).toEqual(["APPLIED"]);
    expect(await stopped).toBe(true);
  });

  test("serves on through shutdown.delay", async () => {
    const sluice = await serve({ shutdown: { delay: "2s" } });
    void sluice.stop();
    const [ready, written] = await Promise.all([sluice.get("/readyz"), sluice.write([add("a")])]);
    expect([ready.status, written.status]).toEqual([503, 200]);
  });

  test("ends at its deadline, and says what held it", async () => {
    const sluice = await serve({ shutdown: { timeout: "200ms" } });
    const commits = stall(sluice);
    const admitted = sluice.write([add("a")]);
    await commits.reached;
    expect(await sluice.stop()).toBe(false);
    expect(sluice.logged.at(-1)).toMatchObject({ level: "error", fields: { unanswered: 1 } });
    commits.release();
    await admitted;
  });
});
