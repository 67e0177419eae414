import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { freePort } from "../../../scripts/servers/ports.js";
import { TcpProxy } from "../../support/tcp-proxy.js";
import { at, helpersFor, kinds } from "../store-fixtures.js";
import { isBulk, rejectItem, startHttpProxy } from "./http-proxy.js";
import { describeOnBoth, told } from "./search-fixtures.js";

describeOnBoth("between Sluice and the cluster", (cluster, store) => {
  const { insert, overwrite, fieldsOf } = helpersFor(store);
  let index: string;
  beforeAll(async () => void (index = await cluster.createIndex({ mappings: { dynamic: false } })));

  const tcpProxy = async (port?: number) => {
    const proxy = await TcpProxy.start(cluster.port, port);
    cluster.later(() => proxy.close());
    return proxy;
  };
  const behindProxy = async (options = {}) => {
    const proxy = await startHttpProxy(cluster);
    return { proxy, proxied: await cluster.open({ endpoints: [proxy.endpoint], ...options }) };
  };
  const writesOf = (ids: string[], fields = {}) => ids.map((id) => insert(at(index, `s:${id}`), fields));
  const timesWritten = async (id: string) => (await cluster.must("GET", `/${index}/_doc/${id}`))._version;

  test("bulks that start together share one check of the index, and a failed check is not kept", async () => {
    const { proxy, proxied } = await behindProxy();
    let nowMs = performance.now();
    const clock = vi.spyOn(performance, "now").mockImplementation(() => nowMs);
    onTestFinished(() => clock.mockRestore());
    const together = async (laterMs, ids) => {
      nowMs += laterMs;
      proxy.seen.length = 0;
      const outcomes = await Promise.all(writesOf(ids).map((write) => proxied.commit([write], false)));
      return [kinds(outcomes.flat()), proxy.seen.filter(({ url }) => url.includes("/_settings/")).length];
    };
    await together(0, ["k0"]);
    expect(await together(60, ["k1", "k2"])).toEqual([["committed", "committed"], 1]);
    expect(await together(40, ["k3"])).toEqual([["committed"], 0]);
    proxy.intercept = () => ({ status: 429, text: "{}" });
    expect(await together(20, ["k4", "k5"])).toEqual([["unavailable", "unavailable"], 1]);
    proxy.intercept = undefined;
    expect(await together(0, ["k4"])).toEqual([["committed"], 1]);
  });

  test("an endpoint that is down costs no call, and is used again when it is back", async () => {
    const port = await freePort();
    const spread = await cluster.open({ endpoints: [`http://127.0.0.1:${port}`, cluster.endpoint] });
    for (const write of writesOf(["f1", "f2", "f3"])) {
      expect(kinds(await spread.commit([write], false))).toEqual(["committed"]);
    }
    let bulks = 0;
    (await tcpProxy(port)).onRequest = (chunk) => void (bulks += Number(chunk.includes("/_bulk")));
    const write = overwrite(at(index, "s:f1"), {});
    await expect.poll(() => spread.commit([write], false).then(() => bulks)).toBeGreaterThan(0);
  });

  test("a bulk that found no connection is certainly unwritten, and goes to the next endpoint", async () => {
    const alone = await startHttpProxy(cluster);
    const lonely = await cluster.open({ endpoints: [alone.endpoint] });
    const other = await startHttpProxy(cluster);
    const paired = await cluster.open({
      endpoints: [other.endpoint, `http://127.0.0.1:${await freePort()}`],
    });
    // The first endpoint describes the index, so the bulk's turn falls on the second.
    expect(kinds(await paired.commit(writesOf(["moved"]), false))).toEqual(["committed"]);
    expect(other.bulks()).toEqual([["moved"]]);

    alone.stopAfterNextReply();
    const [outcome] = await lonely.commit(writesOf(["unsent"]), false);
    expect(told(outcome)).toMatch(/^unavailable .*cannot reach.*ECONNREFUSED/);
  });

  test("a bulk whose reply is lost is unknown and is not sent again, but a read is", async () => {
    const proxy = await tcpProxy();
    const endpoint = `http://${proxy.address}`;
    const spread = await cluster.open({ endpoints: [endpoint, endpoint] });
    void proxy.cutReply("/_bulk");
    const write = overwrite(at(index, "s:cut"), { n: 1 });
    expect(told((await spread.commit([write], false))[0])).toMatch(/^unknown UNAVAILABLE/);
    expect(await timesWritten("cut")).toBe(1);

    const cut = proxy.cutReply(`${index}/_mget`);
    expect(kinds(await spread.load([write.address]))).toEqual(["loaded"]);
    await cut;
  });

  test("a call to a server that hangs ends at the time limit, or when the Store closes", async () => {
    const proxy = await tcpProxy();
    const patient = await cluster.open({ endpoints: [`http://${proxy.address}`] });
    const hold = proxy.holdReply("/_bulk");
    const pending = patient.commit(writesOf(["closing"]), false);
    await hold.reached;
    await patient.close();
    expect(told((await pending)[0])).toMatch(/^unknown .*closed/);
    expect(told((await patient.commit(writesOf(["late"]), false))[0])).toMatch(/^unavailable .*closed/);
    hold.release();

    const impatient = await cluster.open({ endpoints: [`http://${proxy.address}`], requestTimeoutMs: 100 });
    const stall = proxy.holdAll();
    expect(await impatient.ping()).toMatchObject({ code: "DEADLINE_EXCEEDED", retryable: true });
    stall.release();
  });

  test("a 413 for every bulk blames no document, and leaves later bulks as large as before", async () => {
    const { proxy, proxied } = await behindProxy({});
    proxy.intercept = (request, forward) =>
      request.url.includes("_bulk") ? { status: 413, text: "<html>" } : forward();
    const pad = { pad: "x".repeat(200) };
    for (const ids of [["e1"], ["e1", "e2", "e3"]]) {
      const outcomes = await proxied.commit(writesOf(ids, pad), false);
      expect(outcomes.map(told)).toEqual(ids.map(() => expect.stringMatching(/^unavailable .*413/)));
    }
    const row = { key: "k", value: "v", expect: "any" } as const;
    expect(kinds(await proxied.rows.write("sides", [row]))).toEqual(["unavailable"]);

    // The refusals end between a document and the smaller request that follows it.
    proxy.intercept = (request, forward) => {
      if (!request.url.includes("_bulk")) return forward();
      proxy.intercept = undefined;
      return { status: 413, text: "<html>" };
    };
    expect(kinds(await proxied.commit(writesOf(["e1"], pad), false))).toEqual(["committed"]);
    proxy.seen.length = 0;
    await proxied.commit(writesOf(["e2", "e3", "e4"]), false);
    expect(proxy.bulks()).toEqual([["e2", "e3", "e4"]]);
  });

  test("bulks are split by bytes, and again on 413, which is then remembered", async () => {
    const { proxy, proxied } = await behindProxy({ maxBulkBytes: 4500 });
    const pad = { pad: "é".repeat(500) };
    await proxied.commit(writesOf(["b1", "b2", "b3", "b4", "b5"], pad), false);
    expect(proxy.bulks().sort()).toEqual([["b1", "b2", "b3", "b4"], ["b5"]]);

    proxy.intercept = (request, forward) =>
      Buffer.byteLength(request.body) > 2500 ? { status: 413, text: "<html>" } : forward();
    const writes = [
      ...writesOf(["c1", "c2", "c3", "c4"], pad),
      ...writesOf(["c5"], { pad: "x".repeat(3000) }),
    ];
    const outcomes = await proxied.commit(writes, false);
    expect(kinds(outcomes)).toEqual(["committed", "committed", "committed", "committed", "rejected"]);
    proxy.seen.length = 0;
    await proxied.commit(writesOf(["d1", "d2", "d3", "d4"], pad), false);
    expect(proxy.bulks().map((ids) => ids.length)).toEqual([2, 2]);

    const many = Array.from({ length: 20 }, (_, n) =>
      at(index, n === 13 ? "s:c1" : `s:${"k".repeat(300)}${n}`),
    );
    const loaded = await proxied.load(many);
    expect(loaded.map((each) => each.kind === "loaded" && Boolean(each.stored))).toEqual(
      many.map((_, n) => n === 13),
    );
    expect(new Set(kinds(loaded))).toEqual(new Set(["loaded"]));
  });

  test("429 on one item is overload for that item alone", async () => {
    const { proxy, proxied } = await behindProxy();
    proxy.intercept = (request, forward) =>
      isBulk(request) ? rejectItem(request, forward, "r2") : forward();
    expect((await proxied.commit(writesOf(["r1", "r2", "r3"]), false)).map(told)).toEqual([
      "committed",
      expect.stringMatching(/^unavailable RESOURCE_EXHAUSTED/),
      "committed",
    ]);
    expect(await fieldsOf(at(index, "s:r2"))).toBeUndefined();
  });

  const item = (fields: object) =>
    JSON.stringify({ items: [{ create: { _id: "x", _index: index, ...fields } }] });
  const error = (type: string) => ({ error: { type, reason: "why" } });
  test("an answer counts as unwritten only where it proves that", async () => {
    const { proxy, proxied } = await behindProxy();
    const cases: [number, string, RegExp][] = [
      [400, JSON.stringify(error("illegal_argument_exception")), /^unavailable UNAVAILABLE .*why/],
      [403, JSON.stringify(error("security_exception")), /^unavailable UNAVAILABLE/],
      [429, "", /^unavailable RESOURCE_EXHAUSTED/],
      [503, JSON.stringify(error("cluster_block_exception")), /^unavailable UNAVAILABLE/],
      [500, JSON.stringify(error("null_pointer_exception")), /^unknown/],
      [502, "<html>", /^unknown/],
      [504, "", /^unknown/],
      [408, "", /^unknown/],
      [200, "<html>", /^unknown .*does not line up/],
      [200, "null", /^unknown .*does not line up/],
      [200, '{"items":[]}', /^unknown .*does not line up/],
      [200, item({ _id: "y", status: 201, _seq_no: 1, _primary_term: 1 }), /^unknown .*does not line up/],
      [
        200,
        item({ _index: "other", status: 201, _seq_no: 1, _primary_term: 1 }),
        /^unknown .*does not line up/,
      ],
      [200, item({ status: 200, result: "noop" }), /^unavailable .*dropped the document/],
      [200, item({ status: 503, ...error("unavailable_shards_exception") }), /^unknown/],
      [200, item({ status: 400, ...error("a_new_kind_of_exception") }), /^unavailable/],
    ];
    for (const [status, text, expected] of cases) {
      proxy.seen.length = 0;
      proxy.intercept = (request, forward) => (isBulk(request) ? { status, text } : forward());
      expect(told((await proxied.commit(writesOf(["x"]), false))[0]), `${status} ${text}`).toMatch(expected);
      expect(proxy.bulks()).toHaveLength(1);
    }
    for (const text of [
      "<html>",
      "null",
      '{"docs":[]}',
      '{"docs":[null]}',
      '{"docs":[{"_id":"y","found":false}]}',
    ]) {
      proxy.intercept = (request, forward) =>
        request.url.endsWith("/_mget") ? { status: 200, text } : forward();
      expect(told((await proxied.load([at(index, "s:x")]))[0])).toMatch(/^unavailable .*does not line up/);
    }
  });

  test("nothing is written to an index whose description cannot be read", async () => {
    const { proxy, proxied } = await behindProxy();
    for (const text of ['{"a":null}', '{"status":"ok"}', "<html>"]) {
      proxy.intercept = () => ({ status: 200, text });
      expect(told((await proxied.commit(writesOf(["x"]), false))[0])).toMatch(
        /^unavailable .*does not line up/,
      );
    }
    expect(proxy.bulks()).toEqual([]);
  });

  test("an API key goes with every request, and into no message", async () => {
    const apiKey = Buffer.from("id:secret").toString("base64");
    const { proxy, proxied } = await behindProxy({ auth: { apiKey } });
    expect(kinds(await proxied.commit(writesOf(["keyed"]), false))).toEqual(["committed"]);
    expect(kinds(await proxied.load([at(index, "s:keyed")]))).toEqual(["loaded"]);
    expect(new Set(proxy.seen.map(({ headers }) => headers.authorization))).toEqual(
      new Set([`ApiKey ${apiKey}`]),
    );

    for (const status of [401, 403, 500]) {
      proxy.intercept = ({ headers }) => ({
        status,
        text: JSON.stringify({
          error: { type: "security_exception", reason: `bad ${headers.authorization}` },
        }),
      });
      const failure = await proxied.ping();
      expect(failure).toMatchObject({ retryable: true, message: expect.stringContaining(String(status)) });
      expect(failure?.message).not.toContain(apiKey);
    }
  });

  test("an endpoint may have a path", async () => {
    const proxy = await startHttpProxy(cluster);
    proxy.intercept = ({ url, body }) => cluster.call("POST", url.replace(/^\/search/, ""), body);
    expect(await (await cluster.open({ endpoints: [`${proxy.endpoint}/search/`] })).ping()).toBeUndefined();
    expect(proxy.seen.map(({ url }) => url)).toEqual(["/search/_mget"]);
  });
});
