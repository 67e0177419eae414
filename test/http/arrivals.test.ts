import { describe, expect, test, vi } from "vitest";
import { Access } from "../../src/http/access.js";
import { Arrivals } from "../../src/http/arrivals.js";
import { takeBugs } from "../support/environment.js";
import { add, EMBEDDED, postHead, rawClient, serve, upsert, uriOf, writeBody } from "./harness.js";

const upTo = (length) => Array.from({ length }, (_, index) => index);

describe("requests that bring work", () => {
  function rig() {
    const deferred = [];
    const started = [];
    const arrivals = new Arrivals({ defer: (callback) => deferred.push(callback) });
    let count = 0;
    const arrive = (requests) => {
      for (const name of upTo(requests).map(() => count++)) arrivals.add(() => started.push(name));
    };
    const turn = (requests, connects) => {
      if (connects) arrivals.connected();
      arrive(requests);
      for (const callback of deferred.splice(0)) callback();
    };
    return { deferred, started, arrive, turn };
  }

  test("start in order at the end of their turn, or sooner when many wait", () => {
    const { deferred, started, arrive, turn } = rig();
    arrive(10);
    expect(started).toEqual([]);
    arrive(990);
    expect(started.length).toBeGreaterThanOrEqual(1000 - 256);
    turn(0, false);
    expect([started, deferred]).toEqual([upTo(1000), []]);
  });

  test("wait while connections queue to be accepted, and for no longer", () => {
    const { deferred, started, turn } = rig();
    for (let index = 0; index < 10; index++) turn(1, true);
    expect(started).toEqual([0, 1, 2]);
    turn(1, false);
    expect([started, deferred]).toEqual([upTo(11), []]);
  });

  test("are held for a bounded time and in a bounded number, however long connections keep coming", () => {
    const { started, turn } = rig();
    for (let index = 0; index < 2000; index++) turn(1, true);
    expect(started.length).toBeGreaterThan(1000);
    turn(10_000, true);
    expect(started.length).toBeGreaterThanOrEqual(12_000 - 1024);
    expect(started).toEqual(upTo(started.length));
  });
});

describe("a connection", () => {
  const body = JSON.stringify(writeBody([add("a")]));
  const whole = postHead("/v1/write", body.length) + body;
  const head = (line, more) => `${line} HTTP/1.1\r\nhost: localhost\r\n${more}\r\n\r\n`;
  const chunk = (text) => `${text.length.toString(16)}\r\n${text}\r\n`;
  const codes = ({ received }) => received.match(/(?<=HTTP\/1.1 )\d+/g) ?? [];

  test("carries bodies however they are framed, and after those that nobody reads", async () => {
    const sluice = await serve();
    const requests = [
      ["200", whole],
      [
        "200",
        head("POST /v1/write", "transfer-encoding: chunked") +
          [body.slice(0, 9), body.slice(9), ""].map(chunk).join(""),
      ],
      ["404", postHead("/nowhere", body.length) + body],
      ["415", head("POST /v1/write", `content-type: ;\r\ncontent-length: ${body.length}`) + body],
      ["400", postHead("/v1/write", 0)],
      ["200", head("GET /v1/actors", `content-length: ${body.length}`) + body],
      ["200", whole],
    ];
    const client = rawClient(sluice.port, requests.map(([, text]) => text).join(""));
    await expect.poll(() => codes(client)).toEqual(requests.map(([code]) => code));

    client.socket.write(head("POST /v1/write", `expect: 100-continue\r\ncontent-length: ${body.length}`));
    await expect.poll(() => codes(client).at(-1)).toBe("100");
    client.socket.write(body + whole.slice(0, -20));
    await expect.poll(() => sluice.server.transfers.bytes).toBeGreaterThan(0);
    client.socket.write(whole.slice(-20));
    await expect.poll(() => codes(client).slice(requests.length)).toEqual(["100", "200", "200"]);
    expect(await sluice.read(uriOf("a"))).toMatchObject([{ document: { n: 5 } }]);
  });

  test("applies pipelined writes in order, and holds a chunked one to the limit", async () => {
    const sluice = await serve({ limits: { max_request_bytes: "1KiB" } });
    const put = (value) => JSON.stringify(writeBody([upsert("a", { value })]));
    const chunked = (text) => head("POST /v1/write", "transfer-encoding: chunked") + chunk(text) + chunk("");
    const last = postHead("/v1/write", put("last").length) + put("last");
    const client = rawClient(sluice.port, chunked(put("first")) + last + chunked(put("x".repeat(1024))));
    await expect.poll(() => codes(client)).toEqual(["200", "200", "413"]);
    expect(client.received).toContain("limits.max_request_bytes");
    expect(await sluice.read(uriOf("a"))).toMatchObject([{ document: { value: "last" } }]);
  });

  test("starts a flush after the write before it", async () => {
    const sluice = await serve({ stores: { local: { ...EMBEDDED, log: { driver: "embedded" } } } });
    const { log } = sluice.services.stores.get("local");
    const [accept, flush] = [vi.spyOn(log, "accept"), vi.spyOn(log, "flush")];
    const store = '{"store":"local"}';
    const logged = JSON.stringify(writeBody([add("a")], { completion_mode: "RETURN_AFTER_ACCEPTED" }));
    const client = rawClient(
      sluice.port,
      postHead("/v1/write", logged.length) + logged + postHead("/v1/flush", store.length) + store,
    );
    await expect.poll(() => codes(client)).toEqual(["200", "200"]);
    expect(accept).toHaveBeenCalledBefore(flush);
  });

  test("gets a 500 for a request that meets a bug, and answers for those beside it", async () => {
    const sluice = await serve();
    const refusal = vi.spyOn(Access.prototype, "refusal").mockImplementationOnce(() => {
      throw new Error("a bug");
    });
    const client = rawClient(sluice.port, whole + whole);
    await expect.poll(() => codes(client)).toEqual(["500", "200"]);
    refusal.mockRestore();
    expect(takeBugs()).toHaveLength(1);
  });

  test("gets the length and no body for HEAD", async () => {
    const sluice = await serve();
    const { text } = await sluice.get("/livez");
    const answer = await rawClient(sluice.port, head("HEAD /livez", "connection: close")).closed;
    expect(answer).toContain(`content-length: ${text.length}\r\n`);
    expect(answer).toMatch(/^HTTP\/1.1 200 .*\r\n\r\n$/s);
  });

  test("is closed once it has been idle for http.keep_alive_timeout", async () => {
    const sluice = await serve({ http: { keep_alive_timeout: "100ms" } });
    expect(await rawClient(sluice.port, whole).closed).toMatch(/^HTTP\/1.1 200 .*APPLIED"}]}$/s);
  });
});
