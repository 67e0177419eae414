import { describe, expect, it } from "vitest";
import { parseConfig } from "../../src/config/load.js";
import { SINK } from "../../src/grpc/schema.js";
import { EMBEDDED, metric, serve, stall, uriOf } from "../http/harness.js";
import { add, at, put, rawCall, serveGrpc, writing } from "./harness.js";

const TWO_STORES = { stores: { local: EMBEDDED, other: EMBEDDED } };
const summary = (frames) =>
  frames.map(({ results: [result] }) => `${result.operationIndex} ${result.status}`);
const calls = (sluice, method, status) =>
  metric(sluice, `sluice_grpc_call_duration_seconds_count{method="${method}",status="${status}"}`);
const queued = (sluice) => sluice.services.stores.get("local").actor.addressReport(uriOf("a")).mailbox > 0;
const gatewayTo = ({ url }, more = {}) =>
  serveGrpc({ stores: { local: { engines: [url] } }, ...more }, { role: "gateway" });

describe("a result is sent as soon as it is final", () => {
  it("of a Write", async () => {
    const sluice = await serveGrpc(TWO_STORES);
    const { release } = stall(sluice);
    const { frames, ended } = sluice.start("Write", writing(add("a"), add("a", "other"), {}));
    await expect.poll(() => summary(frames)).toEqual(["2 WRITE_STATUS_FAILED", "1 WRITE_STATUS_APPLIED"]);
    release();
    expect(summary((await ended).frames).slice(2)).toEqual(["0 WRITE_STATUS_APPLIED"]);
    expect(await calls(sluice, "Write", "OK")).toBe(1);
  });

  it("of a Read", async () => {
    const sluice = await serveGrpc(TWO_STORES);
    const { release } = stall(sluice, "load");
    const { frames, ended } = sluice.start("Read", { operations: [at("a"), at("a", "other")] });
    await expect.poll(() => summary(frames)).toEqual(["1 READ_STATUS_NOT_FOUND"]);
    release();
    expect((await ended).frames).toHaveLength(2);
  });
});

describe.each(["an engine", "a gateway"])("on %s", (role) => {
  it.each(["CANCELLED", "DEADLINE_EXCEEDED"])(
    "a call that is %s drops what has not started",
    async (code) => {
      const engine = await serveGrpc();
      const sluice = role === "a gateway" ? await gatewayTo(engine) : engine;
      const { actor } = engine.services.stores.get("local");
      const { reached, release } = stall(engine);
      const first = sluice.call("Write", writing(add("a")));
      await reached;
      const write = actor.write.bind(actor);
      let caller;
      actor.write = (operations, options) => ((caller = options.caller), write(operations, options));
      const second = sluice.start(
        "Write",
        writing(add("a")),
        code === "CANCELLED" ? {} : { deadline: Date.now() + 1500 },
      );
      await expect.poll(() => caller).toBeDefined();
      if (code === "CANCELLED") second.cancel();
      expect((await second.ended).code).toBe(code);
      await expect.poll(() => caller.left).toBe(true);
      release();
      expect((await first).code).toBe("OK");
      await expect.poll(() => queued(engine) || engine.services.admission.admitted > 0).toBe(false);
      expect((await engine.read(uriOf("a")))[0].document).toEqual({ n: 1 });
    },
  );
});

it("says that a lost write's outcome is unknown, and that it is not to be repeated", async () => {
  const sluice = await serveGrpc({ limits: { request_timeout: "1s" } });
  const { release } = stall(sluice);
  const { frames } = await sluice.call("Write", writing(put("a", {})));
  release();
  expect(frames[0].results[0].failure).toMatchObject({
    message: expect.stringMatching(/^mutation outcome is unknown/),
    retryable: false,
  });
});

it("refuses a malformed or oversize message, and writes none of it", async () => {
  const sluice = await serveGrpc({ limits: { max_request_bytes: "4MiB" } });
  const whole = SINK.Write.requestSerialize(writing(put("a", {})));
  const large = SINK.Write.requestSerialize(writing(put("a", { pad: "x".repeat(3 << 20) })));
  const brokenOperation = Buffer.from([0x12, 4, 0x0a, 2, 0x0a, 9]);
  for (const [message, code] of [
    [whole.subarray(0, -1), "INVALID_ARGUMENT"],
    [Buffer.concat([whole, brokenOperation]), "INVALID_ARGUMENT"],
    [Buffer.concat([large, brokenOperation]), "INVALID_ARGUMENT"],
    [Buffer.concat([whole, Buffer.alloc(2 << 20, "\x12\0")]), "RESOURCE_EXHAUSTED"],
    [Buffer.concat([large, large]), "RESOURCE_EXHAUSTED"],
  ])
    expect(await sluice.call("Write", message)).toMatchObject({ code, frames: [] });
  for (const method of ["Read", "Delete", "Query", "Count", "Scan", "Execute", "Check"])
    expect((await sluice.call(method, Buffer.from([0x0a, 9]))).code).toBe("INVALID_ARGUMENT");
  expect((await sluice.read(uriOf("a")))[0].status).toBe("NOT_FOUND");
  expect(sluice.services.admission.budget.leasedBytes).toBe(0);
});

it("asks for a token with the call's scope, but not of a health check", async () => {
  const tokens = [
    { token: "reader", scopes: ["read"] },
    { token: "writer", scopes: ["write"] },
  ];
  const sluice = await serveGrpc({ http: { tokens } });
  const codeOf = async (method, request, token?) =>
    (await sluice.call(method, request, { headers: token && { authorization: `Bearer ${token}` } })).code;
  expect([
    await codeOf("Write", writing(add("a"))),
    await codeOf("Write", writing(add("a")), "wrong"),
    await codeOf("Write", writing(add("a")), "reader"),
    await codeOf("Execute", {}, "writer"),
    await codeOf("Write", writing(add("a")), "writer"),
    await codeOf("Check", {}),
  ]).toEqual(["UNAUTHENTICATED", "UNAUTHENTICATED", "PERMISSION_DENIED", "PERMISSION_DENIED", "OK", "OK"]);
  expect((await sluice.send("POST", "/relay/1/Execute", "", { authorization: "Bearer writer" })).status).toBe(
    403,
  );
});

it("listens beyond loopback only with tokens, and names a port that is taken", async () => {
  expect(() => parseConfig("grpc: { host: 0.0.0.0 }", "sluice.yaml", { dataDirectory: "." })).toThrow(
    /grpc.host.*beyond loopback/s,
  );
  const { port } = await serve();
  await expect(serve({ grpc: { port } })).rejects.toThrow(/already in use.*grpc.port/);
});

it("answers what it has admitted before it stops, and says first that it does not serve", async () => {
  const sluice = await serveGrpc({ shutdown: { delay: "1s" } });
  const { reached, release } = stall(sluice);
  const watch = sluice.start("Watch", {});
  const admitted = sluice.call("Write", writing(add("a")));
  await reached;
  await expect.poll(() => watch.frames).toHaveLength(1);
  const stopped = sluice.stop();
  expect(await watch.ended).toMatchObject({
    code: "UNAVAILABLE",
    frames: [{ status: "SERVING" }, { status: "NOT_SERVING" }],
  });
  expect((await sluice.call("Write", writing(add("b")))).code).toBe("UNAVAILABLE");
  release();
  expect(summary((await admitted).frames)).toEqual(["0 WRITE_STATUS_APPLIED"]);
  expect(await stopped).toBe(true);
});

it("reports a Store's Log to health checks, and takes no write on a worker", async () => {
  const stores = {
    local: { ...EMBEDDED, log: { driver: "embedded" } },
    other: { ...EMBEDDED, log: { driver: "embedded" } },
  };
  const sluice = await serveGrpc({ stores }, { role: "worker", stores: ["local"] });
  await expect
    .poll(async () => (await sluice.call("Check", { service: "sink.kafka.local" })).frames)
    .toEqual([{ status: "SERVING" }]);
  expect((await sluice.call("Check", { service: "sink.kafka.other" })).code).toBe("NOT_FOUND");
  expect((await sluice.call("Write", writing(add("a")))).code).toBe("UNIMPLEMENTED");
});

describe("a client that stalls", () => {
  const MIB = 1 << 20;
  const limits = { max_request_bytes: "2MiB" };
  const held = (sluice) => metric(sluice, "sluice_grpc_transfer_bytes");

  it("in reading is counted, and gives way when its room is needed", async () => {
    const sluice = await serveGrpc({ limits, http: { max_transfer_bytes: "8MiB" } });
    await sluice.call("Write", writing(put("a", { pad: "x".repeat(MIB) })));
    const reader = () => rawCall(sluice, "Read", { operations: Array(6).fill(at("a")) });
    const first = reader();
    await expect.poll(() => held(sluice)).toBeGreaterThan(5 * MIB);
    const second = reader();
    await expect.poll(() => first.session.destroyed).toBe(true);
    await expect.poll(() => held(sluice)).toBeLessThan(7 * MIB);
    expect(second.session.destroyed).toBe(false);
    expect((await sluice.call("Write", writing(add("b")))).code).toBe("OK");
  });

  it("in reading a small answer is counted too, and so is a request that its answer holds", async () => {
    const sluice = await serveGrpc({ limits });
    const shut = { initialWindowSize: 0 };
    await sluice.call("Write", writing(put("a", { pad: "x".repeat(30_000) })));
    rawCall(sluice, "Read", { operations: [at("a")] }, 0, shut);
    await expect.poll(() => held(sluice)).toBeGreaterThan(30_000);
    const returned = Array(12).fill({ ...add("a"), returnDocument: true });
    rawCall(sluice, "Write", writing(...returned, put("b", { pad: "x".repeat(MIB) })), 0, shut);
    await expect.poll(() => held(sluice)).toBeGreaterThan(MIB);
  });

  it("in sending is counted, and is ended after http.transfer_timeout", async () => {
    const sluice = await serveGrpc({ limits, http: { transfer_timeout: "2s" } });
    const large = rawCall(sluice, "Write", writing(put("a", { pad: "x".repeat(MIB) })), 1);
    const small = rawCall(sluice, "Write", writing(put("a", {})), 1);
    await expect.poll(() => held(sluice)).toBeGreaterThan(MIB / 2);
    expect((await small.response)["grpc-status"]).toBe("4");
    await expect.poll(() => large.session.destroyed).toBe(true);
    await expect.poll(() => held(sluice)).toBe(0);
  });
});

describe("a gateway", () => {
  it("splits a call between engines, and fails only the part of a Store that has none", async () => {
    const engines = [await serve(), await serve()];
    const gone = await serve();
    await gone.stop();
    const stores = { local: { engines: engines.map(({ url }) => url) }, other: { engines: [gone.url] } };
    const gateway = await serveGrpc({ stores }, { role: "gateway" });
    const keys = Array.from({ length: 40 }, (_, n) => n);
    const operations = keys.map((n) => ({ ...put(n, { n }), returnDocument: true }));
    const { frames } = await gateway.call("Write", writing(...operations, add("a", "other")));
    const results = frames
      .map(({ results: [result] }) => result)
      .sort((a, b) => a.operationIndex - b.operationIndex);
    expect(results.pop().failure).toMatchObject({ code: "FAILURE_CODE_UNAVAILABLE", retryable: true });
    expect(results.map(({ document }) => JSON.parse(document.payload).n)).toEqual(keys);
    const found = async (engine) =>
      (await engine.read(...keys.map((n) => uriOf(n)))).filter(({ document }) => document).length;
    const counts = await Promise.all(engines.map(found));
    expect([counts[0] + counts[1], counts.includes(0)]).toEqual([40, false]);
  });

  it("refuses a call as a whole when its engine does", async () => {
    const gateway = await gatewayTo(await serve({ limits: { max_operations: 1 } }));
    expect(await gateway.call("Write", writing(add("a"), add("b")))).toMatchObject({
      code: "RESOURCE_EXHAUSTED",
      frames: [],
    });
  });
});
