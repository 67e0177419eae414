import { deserialize, Double, Long, serialize } from "bson";
import { describe, expect, test } from "vitest";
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

const TWO_STORES = { stores: { local: EMBEDDED, other: EMBEDDED } };

describe("POST /v1/write", () => {
  test.each(["WAIT_UNTIL_APPLIED", "WAIT_UNTIL_VISIBLE"])("folds in order under %s", async (mode) => {
    const sluice = await serve();
    const create = { uri: uriOf("a"), action: "create", document: { n: 1 } };
    const answer = await sluice.write([create, { ...add("a"), return_document: true }, create], {
      completion_mode: mode,
    });
    expect(answer.body.results).toMatchObject([
      { status: "APPLIED" },
      { status: "APPLIED", document: { n: 2 } },
      { status: "PRECONDITION_FAILED", failure: { code: "PRECONDITION_FAILED", retryable: false } },
    ]);
    expect(await sluice.read(uriOf("a"), uriOf("b"))).toEqual([
      { status: "FOUND", document: { n: 2 } },
      { status: "NOT_FOUND" },
    ]);
  });

  test("spans Stores, and a bad operation fails alone", async () => {
    const sluice = await serve(TWO_STORES);
    const returning = (operation) => ({ ...operation, return_document: true });
    const answer = await sluice.write([
      returning(upsert("a", { in: "local" })),
      upsert("a", {}, "nowhere"),
      returning(upsert("a", { in: "other" }, "other")),
      { ...add("b"), program: "missing" },
      returning(add("b")),
    ]);
    expect(answer.body.results.map(({ document, failure }) => document ?? failure.message)).toEqual([
      { in: "local" },
      expect.stringContaining("nowhere"),
      { in: "other" },
      expect.stringContaining("missing"),
      { n: 1 },
    ]);
    const read = await sluice.read(uriOf("a", "other"), "nonsense", uriOf("a"));
    expect(read).toMatchObject([
      { document: { in: "other" } },
      { status: "FAILED" },
      { document: { in: "local" } },
    ]);
  });

  test("takes and gives BSON, and Accept chooses the answer's encoding", async () => {
    const sluice = await serve();
    const document = { big: Long.fromString("9007199254740993"), one: new Double(1) };
    const body = Buffer.from(serialize(writeBody([{ ...upsert("a", document), return_document: true }])));
    const answer = await sluice.post("/v1/write", body, { "content-type": "application/bson" });
    expect(answer.headers["content-type"]).toBe("application/bson");
    expect(deserialize(answer.bytes, { promoteValues: false }).results[0].document).toEqual(document);
    const asJson = await sluice.post("/v1/write", body, {
      "content-type": "application/bson",
      accept: "application/json",
    });
    expect(asJson.text).toContain('{"big":9007199254740993,"one":1.0}');
  });

  test("takes a body as curl sends it by default, and one in chunks", async () => {
    const sluice = await serve();
    const form = await sluice.write([add("a")], {}, { "content-type": "application/x-www-form-urlencoded" });
    const chunked = await sluice.write(
      [upsert("b", { text: "x".repeat(300_000) })],
      {},
      { "transfer-encoding": "chunked" },
    );
    expect([...statuses(form), ...statuses(chunked)]).toEqual(["APPLIED", "APPLIED"]);
  });

  test("RETURN_AFTER_ACCEPTED goes to the Log, and never becomes a synchronous write", async () => {
    const sluice = await serve({
      stores: { local: { ...EMBEDDED, log: { driver: "embedded" } }, other: EMBEDDED },
    });
    const answer = await sluice.write([add("a"), add("a", "other")], {
      completion_mode: "RETURN_AFTER_ACCEPTED",
    });
    expect(answer.body.results).toMatchObject([
      { status: "ACCEPTED", receipt: expect.any(String) },
      {
        status: "FAILED",
        failure: { code: "UNAVAILABLE", retryable: true, message: expect.stringContaining("no Log") },
      },
    ]);
    await expect.poll(() => sluice.read(uriOf("a"))).toMatchObject([{ document: { n: 1 } }]);
    expect(await sluice.read(uriOf("a", "other"))).toEqual([{ status: "NOT_FOUND" }]);
  });

  test("a transaction reaches the Store", async () => {
    const sluice = await serve();
    const transaction = { source: "job", txid: 1, mode: "strict" };
    await sluice.write([add("a")], { transaction });
    expect((await sluice.write([add("a")], { transaction })).body.results).toEqual([
      { status: "APPLIED", duplicate: true },
    ]);
  });

  test("a bad request is a problem document, and writes nothing", async () => {
    const sluice = await serve({ ...TWO_STORES, limits: { max_operations: 3, max_request_bytes: "2KiB" } });
    const good = [add("a")];
    const transaction = { source: "job", txid: 1, mode: "opaque" };
    const cases = [
      [JSON.stringify(writeBody(good)).slice(0, -1), {}, 400, /JSON/],
      ["", {}, 400, /empty/],
      [writeBody([]), {}, 400, /operations/],
      [{ operations: good }, {}, 400, /completion_mode/],
      [writeBody(good, { completion_mode: "SOON" }), {}, 400, /WAIT_UNTIL_APPLIED/],
      [writeBody(good, { completion_mode: "RETURN_AFTER_ACCEPTED", transaction }), {}, 400, /writer/],
      [writeBody([...good, add("a", "other")], { transaction }), {}, 400, /one Store/],
      [writeBody(Array(4).fill(add("a"))), {}, 413, /more than 3/],
      [writeBody([upsert("a", { text: "x".repeat(3000) })]), {}, 413, /max_request_bytes/],
      [
        writeBody([upsert("a", { text: "x".repeat(3_000_000) })]),
        { "transfer-encoding": "chunked" },
        413,
        /2048/,
      ],
      [writeBody(good), { "content-type": "text/plain" }, 415, /application\/json/],
      [writeBody(good), { "content-type": "not a type" }, 415, /./],
      [writeBody(good), { "content-encoding": "gzip" }, 415, /Content-Encoding/],
    ];
    for (const [body, headers, status, detail] of cases) {
      const answer = await sluice.post("/v1/write", body, headers);
      expect(answer.headers["content-type"]).toBe("application/problem+json");
      expect([answer.status, answer.body]).toMatchObject([
        status,
        { status, detail: expect.stringMatching(detail) },
      ]);
    }
    expect(await sluice.read(uriOf("a"))).toEqual([{ status: "NOT_FOUND" }]);
  });

  test("a body over the limit is refused on its headers alone", async () => {
    const sluice = await serve();
    const client = rawClient(sluice.port, postHead("/v1/write", 2 ** 30));
    await expect.poll(() => client.received).toMatch(/^HTTP\/1.1 413/);
  });

  test("answers are bounded", async () => {
    const sluice = await serve({ limits: { max_answer_bytes: "1KiB" } });
    await sluice.write(["a", "b"].map((key) => upsert(key, { text: "x".repeat(700) })));
    expect(await sluice.read(uriOf("a"), uriOf("b"))).toMatchObject([
      { status: "FOUND" },
      { status: "FAILED", failure: { code: "RESOURCE_EXHAUSTED" } },
    ]);
  });

  test("a full Store refuses before any work, and leaves the other Stores alone", async () => {
    const sluice = await serve({ ...TWO_STORES, limits: { max_queued_operations: 2 } });
    const commits = stall(sluice);
    const admitted = sluice.write([add("a"), add("b")]);
    await commits.reached;
    for (const refused of [
      await sluice.write([add("c")]),
      await sluice.post("/v1/read", { uris: [uriOf("c")] }),
    ]) {
      expect([refused.status, refused.headers["retry-after"], refused.body.retryable]).toEqual([
        429,
        "1",
        true,
      ]);
    }
    expect((await sluice.write([add("c"), add("c", "other")])).body.results).toMatchObject([
      { failure: { code: "RESOURCE_EXHAUSTED", retryable: true } },
      { status: "APPLIED" },
    ]);
    commits.release();
    expect(statuses(await admitted)).toEqual(["APPLIED", "APPLIED"]);
    expect(await sluice.read(uriOf("c"))).toEqual([{ status: "NOT_FOUND" }]);
  });

  test("a caller that leaves cancels what has not started, and only that", async () => {
    const sluice = await serve();
    const { actor } = sluice.services.stores.get("local");
    const commits = stall(sluice);
    const body = JSON.stringify(writeBody([add("a")]));
    const started = rawClient(sluice.port, postHead("/v1/write", body.length) + body);
    await commits.reached;
    const waiting = rawClient(sluice.port, postHead("/v1/write", body.length) + body);
    await expect.poll(() => actor.report().queue.operations).toBe(2);
    for (const { socket, closed } of [started, waiting]) await (socket.end(), closed);
    commits.release();
    await expect.poll(() => actor.report().queue.operations).toBe(0);
    expect(await sluice.read(uriOf("a"))).toMatchObject([{ document: { n: 1 } }]);
  });
});

describe("/v1/documents", () => {
  test("puts, gets and deletes by the undecoded path, and changes no value", async () => {
    const sluice = await serve();
    const path = "/v1/documents/local/shop/items/s:a%2Fb%20%25";
    const text = '{"b":1.0,"2":9007199254740993,"__proto__":{"$set":[]},"a.b":null}';
    expect((await sluice.send("PUT", path, text)).body).toEqual({ status: "APPLIED" });
    expect((await sluice.get(`${path}?ignored`)).text).toBe(text);
    expect(await sluice.read(uriOf("a%2Fb%20%25"))).toMatchObject([{ status: "FOUND" }]);
    for (let round = 0; round < 2; round++) expect((await sluice.send("DELETE", path)).status).toBe(200);
    expect((await sluice.get(path)).status).toBe(404);
  });

  test("takes the longest address, and BSON", async () => {
    const sluice = await serve();
    const path = `/v1/documents/local/shop/items/s:${"k".repeat(16_000)}`;
    await sluice.send("PUT", path, Buffer.from(serialize({ n: 1 })), { "content-type": "application/bson" });
    expect(deserialize((await sluice.get(path, { accept: "application/bson" })).bytes)).toEqual({ n: 1 });
  });

  test("uses plain statuses for what is wrong", async () => {
    const sluice = await serve({ metadata_field: "_meta", limits: { max_document_bytes: 100 } });
    const cases = [
      ["PUT", "/v1/documents/local/shop/s:a", "[1]", 400],
      ["PUT", "/v1/documents/local/shop/s:a", '{"_meta":1}', 400],
      ["PUT", "/v1/documents/local/shop/s:a", '{"__sink":1}', 200],
      ["PUT", "/v1/documents/local/shop/s:a", { text: "x".repeat(200) }, 413],
      ["GET", "/v1/documents/local/shop/untyped", undefined, 400],
      ["GET", "/v1/documents/local/shop/s:%FF", undefined, 400],
      ["GET", "/v1/documents/nowhere/shop/s:a", undefined, 404],
      ["POST", "/v1/documents/local/shop/s:a", "{}", 405],
      ["GET", "/v1/nothing", undefined, 404],
    ];
    for (const [method, path, body, status] of cases) {
      const answer = await sluice.send(method, path, body);
      expect([method, path, answer.status, answer.body.status]).toEqual([
        method,
        path,
        status,
        status === 200 ? "APPLIED" : status,
      ]);
    }
  });
});
