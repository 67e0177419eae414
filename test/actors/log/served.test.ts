import { MongoClient } from "mongodb";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { dropTopics } from "../../support/kafka.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";
import { runSluice, startSluice } from "../../support/sluice-process.js";

const ADD = "return function(c, i) c = c or {} c.n = (c.n or 0) + i.n return c end";
const programs = { add: ADD };

/** What holds for every Log. `setup` gives two processes, which may be one, and a path in the Store `main`. */
function loggedPath(setup) {
  const uri = (key) => `sink://main/${setup.path}/s:${key}`;
  const add = (key, n) => ({ uri: uri(key), action: "merge", program: "add", document: { n } });
  const accept = async (operations) => {
    const body = { completion_mode: "RETURN_AFTER_ACCEPTED", programs, operations };
    return (await setup.a.post("/v1/write", body)).body.results;
  };
  const flush = async () =>
    expect((await setup.a.post("/v1/flush", { store: "main", timeout_ms: 90_000 })).status).toBe(200);
  const stored = async (key) =>
    (await setup.b.post("/v1/read", { uris: [uri(key)] })).body.results[0].document;
  const cli = (...args) => runSluice([...args, "--url", setup.b.url]);

  it("applies what it accepts, dead-letters what fails, and replays that once", async () => {
    const late = { uri: uri("late"), action: "replace", document: { n: 10 } };
    const results = await accept([add("a", 1), late, add("a", 2), { ...add("a", 4), program: "absent" }]);
    expect(results.map(({ status }) => status)).toEqual(["ACCEPTED", "ACCEPTED", "ACCEPTED", "FAILED"]);
    await flush();
    expect(await stored("a")).toMatchObject({ n: 3 });
    expect((await setup.b.get(`/v1/receipts/${results[0].receipt}`)).body).toEqual({ status: "APPLIED" });
    expect((await setup.b.get(`/v1/receipts/${results[1].receipt}`)).body).toMatchObject({
      status: "DEAD_LETTERED",
      failure: { code: "PRECONDITION_FAILED", retryable: false },
    });

    const [letter, ...others] = (await setup.b.get("/v1/dead-letters/main")).body.dead_letters;
    expect(others).toEqual([]);
    expect(letter).toMatchObject({ origin: "log", uri: uri("late"), reference: false });
    const [listed, shown] = await Promise.all([
      cli("dlq", "list", "main"),
      cli("dlq", "show", "main", letter.position),
    ]);
    expect(listed.stdout).toMatch(new RegExp(`${letter.position} .*s:late +PRECONDITION_FAILED`));
    expect(shown.stdout).toMatch(/"action":"replace".*"n":10/);

    await accept([add("late", 1)]);
    expect(await cli("dlq", "replay", "main", "--all")).toMatchObject({
      code: 0,
      stdout: "Put on the Log again: 1.\n",
    });
    await accept([add("late", 5)]);
    await flush();
    const again = await setup.a.post("/v1/dead-letters/main/replay", { positions: [letter.position] });
    expect(again.body).toEqual({ replayed: 1, already_resolved: 1, refused: 0, refusals: [] });
    expect((await cli("flush", "main")).code).toBe(0);
    expect(await stored("late")).toMatchObject({ n: 15 });
  });

  it("dismisses a dead letter, lists by status and newest first, and counts each status", async () => {
    await accept([{ uri: uri("given-up"), action: "replace", document: {} }]);
    await flush();
    const dismissed = await cli("dlq", "dismiss", "main", "--uri-prefix", uri("given-up"));
    expect(dismissed).toMatchObject({ code: 0, stdout: "Dismissed: 1.\n" });
    const list = (query) => setup.a.get(`/v1/dead-letters/main?${query}`);
    expect((await list("status=dismissed&order=newest")).body).toMatchObject({
      total: 1,
      dead_letters: [{ uri: uri("given-up"), status: "dismissed" }],
    });
    expect((await list("order=newest&cursor=0:0")).status).toBe(400);
    await expect
      .poll(async () => (await setup.a.get("/metrics")).text)
      .toContain('sluice_dead_letters{store="main",status="dismissed"} 1');
  });

  it("shows every partition with no lag after a flush, and resumes none that runs", async () => {
    await flush();
    const { partitions } = (await setup.a.get("/v1/actors/stores/main/partitions")).body;
    expect(partitions.map(({ partition, lag, stopped }) => [partition, lag, stopped])).toEqual(
      [0, 1, 2, 3].map((p) => [p, 0, null]),
    );
    const [listed, resumed] = await Promise.all([
      cli("partition", "list", "main"),
      cli("partition", "resume", "main", "--partition", "1"),
    ]);
    expect(listed.stdout.trim().split("\n")).toHaveLength(5);
    expect(resumed).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("has not stopped. (HTTP 409)"),
    });
  });

  it("gives a writer's batch one effect, wherever and however often it is sent", async () => {
    const id = "jobs/nightly é";
    const path = `/v1/writers/${encodeURIComponent(id)}`;
    const open = async (sluice) => (await sluice.post("/v1/writers", { writer_id: id, store: "main" })).body;
    const send = (sluice, epoch, sequence, operations) =>
      sluice.post(`${path}/records`, { epoch, sequence, programs, operations });
    const batch = Array.from({ length: 40 }, (_, index) => add(`w${index % 8}`, 1));

    const { epoch, next_sequence } = await open(setup.a);
    expect(next_sequence).toBe(0);
    const racing = await Promise.all(
      [setup.a, setup.b, setup.b].map((sluice) => send(sluice, epoch, 0, batch)),
    );
    expect(racing.map(({ status }) => status)).toEqual([200, 200, 200]);
    const { offsets } = racing[0].body;
    expect(offsets.length).toBeGreaterThan(1);
    for (const { body } of racing) expect(body.offsets).toEqual(offsets);
    expect((await send(setup.b, epoch, 1, [])).body).toEqual({ offsets: [] });

    const reopened = await open(setup.b);
    expect(reopened).toEqual({ epoch: epoch + 1, next_sequence: 2 });
    expect(await send(setup.a, epoch, 2, batch)).toMatchObject({
      status: 409,
      body: { reason: "fenced", epoch: epoch + 1 },
    });
    expect((await send(setup.a, reopened.epoch, 0, batch)).body).toEqual({ offsets, duplicate: true });
    expect(await send(setup.a, reopened.epoch, 5, batch)).toMatchObject({
      status: 409,
      body: { next_sequence: 2 },
    });
    const huge = { uri: uri("huge"), action: "upsert", document: { text: "x".repeat(1_000_000) } };
    expect(await send(setup.a, reopened.epoch, 2, [add("w0", 100), huge])).toMatchObject({
      status: 413,
      body: { index: 1 },
    });
    expect((await send(setup.a, reopened.epoch, 2, [add("w0", 2)])).status).toBe(200);
    expect((await setup.b.post(`${path}/close`, { epoch: reopened.epoch })).status).toBe(200);
    expect(await send(setup.a, reopened.epoch, 3, batch)).toMatchObject({
      status: 409,
      body: { reason: "closed" },
    });
    await flush();
    expect([await stored("w0"), await stored("w7")]).toMatchObject([{ n: 7 }, { n: 5 }]);
  });

  it("spans a batch that is larger than one append", async () => {
    const { epoch } = (await setup.a.post("/v1/writers", { writer_id: "large", store: "main" })).body;
    const operations = Array.from({ length: 12 }, (_, n) => ({
      uri: uri("large"),
      action: "upsert",
      document: { n, text: "x".repeat(400_000) },
    }));
    const { offsets } = (await setup.a.post("/v1/writers/large/records", { epoch, sequence: 0, operations }))
      .body;
    expect(offsets.map((range) => range.last_offset - range.first_offset)).toEqual([11]);
    await flush();
    expect((await stored("large")).n).toBe(11);
  });
}

describe("the logged path on the embedded Log", () => {
  const setup = { path: "items", a: undefined, b: undefined };
  const embedded = { storage: { driver: "embedded" }, log: { driver: "embedded", partitions: 4 } };
  let gateway;

  beforeAll(async () => {
    const stores = {
      main: embedded,
      second: embedded,
      loose: { ...embedded, exactly_once: false },
      plain: { storage: embedded.storage },
    };
    setup.a = await startSluice({ config: { stores } });
    const routed = Object.fromEntries(Object.keys(stores).map((name) => [name, { engines: [setup.a.url] }]));
    setup.b = gateway = await startSluice({ config: { stores: routed }, args: ["--role", "gateway"] });
  });
  afterAll(() => Promise.all([setup.a?.stop(), gateway?.stop()]));

  loggedPath(setup);

  it("tells writers of one id in two Stores apart", async () => {
    const open = async (store) =>
      (await gateway.post("/v1/writers", { writer_id: "twin", store })).body.epoch;
    const [first, second] = [await open("main"), await open("second")];
    const remove = (store) => ({ uri: `sink://${store}/items/s:twin`, action: "delete" });
    const send = (epoch, operations) =>
      gateway.post("/v1/writers/twin/records", { epoch, sequence: 0, operations });
    expect((await send(second, [remove("second"), remove("main")])).body.detail).toContain(
      "keeps to one Store",
    );
    expect((await send(second, [remove("second")])).status).toBe(200);
    expect((await gateway.post("/v1/writers/twin/close", { epoch: second })).status).toBe(200);
    expect((await send(first, [remove("main")])).status).toBe(200);
    expect((await gateway.post("/v1/writers/twin/close", { epoch: 1 })).body.detail).toContain("?store=");
    expect((await gateway.post("/v1/writers/twin/close?store=main", { epoch: first })).status).toBe(200);
  });

  it.each([
    ["/v1/writers", { writer_id: "w", store: "loose" }, 400, "exactly_once: false"],
    ["/v1/writers", { writer_id: "w", store: "plain" }, 400, "has no Log"],
    ["/v1/writers", { writer_id: "", store: "main" }, 400, "writer id"],
    ["/v1/writers/nobody/close", { epoch: 1 }, 404, "no such writer"],
    ["/v1/flush", { store: "absent" }, 404, "no Store"],
    ["/v1/dead-letters/main/replay", {}, 400, "exactly one"],
    ["/v1/dead-letters/main/replay", { filter: {} }, 400, "is empty"],
    ["/v1/dead-letters/main/replay", { positions: ["17"] }, 400, "0:17"],
    ["/v1/partitions/resume", { store: "main", topic: "other", partition: 0 }, 404, "does not read"],
    ["/v1/partitions/resume", { store: "main", partition: 9 }, 404, "no partition 9"],
    ["/v1/receipts/nonsense", undefined, 400, "no receipt"],
    ["/v1/receipts/1~main~abcdef~0~0~0~0", undefined, 410, "another Log"],
    ["/v1/dead-letters/main/0:99999", undefined, 404, "no dead letter"],
  ])("refuses %s %j", async (path, body, status, cause) => {
    const answer = await (body ? setup.a.post(path, body) : setup.a.get(path));
    expect(answer).toMatchObject({ status, body: { detail: expect.stringContaining(cause) } });
  });
});

describeOn(["mongodb8", "kafka"], "the logged path on Kafka, across two processes", () => {
  const name = uniqueName("ingest");
  const setup = { path: `${name}/items`, a: undefined, b: undefined };

  beforeAll(async () => {
    const storage = { driver: "mongodb", uri: servers.mongodb8.uri, internal_database: `${name}-own` };
    const log = {
      driver: "kafka",
      brokers: servers.kafka.brokers,
      topic: name,
      group: name,
      partitions: 4,
      replication_factor: 1,
    };
    const config = { stores: { main: { storage, log } } };
    [setup.a, setup.b] = await Promise.all([
      startSluice({ config }),
      startSluice({ config, args: ["--role", "engine"] }),
    ]);
  });
  afterAll(async () => {
    await Promise.all([setup.a?.stop(), setup.b?.stop()]);
    const mongo = new MongoClient(servers.mongodb8.uri);
    await Promise.all([
      mongo.db(name).dropDatabase(),
      mongo.db(`${name}-own`).dropDatabase(),
      dropTopics(servers.kafka.brokers, name),
    ]);
    await mongo.close();
  });

  loggedPath(setup);
});
