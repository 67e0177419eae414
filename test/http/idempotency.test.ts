import { MongoClient } from "mongodb";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { Lease } from "../../src/model/memory-budget.js";
import { LOGGED, add as program, served } from "../client/served.js";
import { uniqueName } from "../support/names.js";
import { describeOn, servers } from "../support/servers.js";
import { add, EMBEDDED, serve, statuses, upsert, uriOf } from "./harness.js";

const name = uniqueName("keys");
const keyed = (key) => ({ "idempotency-key": key });

/** `shared` says that two processes can open the Store. */
function storeSuite(storage, path, shared) {
  test("racing tries take effect once, and a repeat gives the first answer", async () => {
    const first = await serve({ stores: { db: { storage } } });
    const second = shared ? await serve({ stores: { db: { storage } } }) : first;
    const uri = `sink://db/${path}/s:k`;
    const merge = { ...add("k"), uri };
    const request = [
      { ...merge, return_document: true },
      { uri, action: "create", document: {} },
    ];
    const answer = await first.write(request, {}, keyed("K"));
    expect(answer.body.results).toMatchObject([{ document: { n: 1 } }, { status: "PRECONDITION_FAILED" }]);
    const race = [first, second, first, second].map((sluice) => sluice.write([merge], {}, keyed("raced")));
    expect((await Promise.all(race)).flatMap(statuses)).toEqual(Array(4).fill("APPLIED"));
    expect((await second.write(request, {}, keyed("K"))).text).toBe(answer.text);
    expect((await second.write([merge], {}, keyed("K"))).status).toBe(422);
    expect((await first.read(uri))[0].document.n).toBe(2);
  });
}

describe("keys on the embedded Store", () => storeSuite({ driver: "embedded" }, "items", false));

describeOn(["mongodb8"], "keys on MongoDB", () => {
  const { uri } = servers.mongodb8;
  storeSuite({ driver: "mongodb", uri, internal_database: `${name}-own` }, `${name}/items`, true);
  afterAll(async () => {
    const client = new MongoClient(uri);
    for (const database of [name, `${name}-own`]) await client.db(database).dropDatabase();
    await client.close();
  });
});

describeOn(["opensearch"], "keys on OpenSearch", () => {
  const { endpoint } = servers.opensearch;
  storeSuite({ driver: "opensearch", endpoints: [endpoint], namespace: name }, name, true);
  afterAll(() => fetch(`${endpoint}/${name},~sluice~${name}~rows`, { method: "DELETE" }));
});

test.each(["WAIT_UNTIL_VISIBLE", "RETURN_AFTER_ACCEPTED"])("a repeat of %s counts once", async (mode) => {
  const sluice = await serve(LOGGED);
  const send = () => sluice.write([add("a"), add("a"), add("b")], { completion_mode: mode }, keyed("K"));
  const answer = await send();
  expect((await send()).text).toBe(answer.text);
  await sluice.post("/v1/flush", { store: "local" });
  expect(await sluice.read(uriOf("a"), uriOf("b"))).toMatchObject([
    { document: { n: 2 } },
    { document: { n: 1 } },
  ]);
});

test("a repeated PUT or DELETE does not undo a later write", async () => {
  const sluice = await serve();
  const path = "/v1/documents/local/shop/items/s:k";
  const put = (n, key) => sluice.send("PUT", path, { n }, keyed(key));
  const remove = () => sluice.send("DELETE", path, undefined, keyed("remove"));
  const answers = [
    await put(1, "one"),
    await remove(),
    await put(2, "two"),
    await put(1, "one"),
    await remove(),
  ];
  expect(answers.map(({ status }) => status)).toEqual(Array(5).fill(200));
  expect((await put(3, "one")).body).toMatchObject({ status: 422, detail: expect.stringContaining('"one"') });
  expect((await sluice.get(path)).body.n).toBe(2);
});

test("a repeat's documents count against the memory budget", async () => {
  const sluice = await serve();
  const request = [{ ...upsert("k", { text: "t".repeat(500_000) }), return_document: true }];
  const send = async () => (await sluice.write(request, {}, keyed("K"))).body.results[0];
  await send();
  const { tryResize } = Lease.prototype;
  const full = vi.spyOn(Lease.prototype, "tryResize").mockImplementation(function (bytes) {
    return bytes < 1_500_000 && tryResize.call(this, bytes);
  });
  onTestFinished(() => full.mockRestore());
  expect(await send()).toMatchObject({ status: "APPLIED", document_failure: { retryable: true } });
  full.mockRestore();
  expect((await send()).document.text).toHaveLength(500_000);
});

test("a malformed key is refused, and so is any key on a Store without marks", async () => {
  const sluice = await serve({ stores: { local: EMBEDDED, loose: { ...EMBEDDED, exactly_once: false } } });
  const cases = [
    ["", "local", "1 to 255"],
    ["k".repeat(256), "local", "1 to 255"],
    ["é", "local", "printable ASCII"],
    ["K", "loose", "exactly_once: false"],
  ];
  for (const [key, store, cause] of cases) {
    const { body } = await sluice.write([add("k", store)], {}, keyed(key));
    expect(body).toMatchObject({
      status: 400,
      field: "Idempotency-Key",
      detail: expect.stringContaining(cause),
    });
  }
  expect(statuses(await sluice.write([add("k"), add("k", "loose")], {}, keyed("K")))).toEqual([
    "APPLIED",
    "FAILED",
  ]);
});

test("a gateway passes the key on, and keeps a Store's operations together", async () => {
  const engines = await Promise.all([1, 2].map(() => serve({}, { role: "engine" })));
  const gateway = await serve(
    { stores: { local: { engines: engines.map(({ url }) => url) } } },
    { role: "gateway" },
  );
  const keys = Array.from({ length: 20 }, (_, n) => `k${n}`);
  const request = keys.map((key) => add(key));
  for (let tries = 0; tries < 2; tries++) await gateway.write(request, {}, keyed("K"));
  const held = await Promise.all(engines.map((engine) => engine.read(...keys.map((key) => uriOf(key)))));
  const sums = held.map((results) => results.reduce((sum, { document }) => sum + (document?.n ?? 0), 0));
  expect(sums.sort()).toEqual([0, 20]);
  expect((await gateway.write([add("k0")], {}, keyed("K"))).status).toBe(422);
});

describe("the client", () => {
  test("with `idempotent`, sends a request again whose answer was lost", async () => {
    const { items, proxy, requests } = await served();
    void proxy.cutReply("/v1/write");
    const { document } = await items.merge(
      "k",
      { n: 1 },
      { program, idempotent: true, returnDocument: true },
    );
    expect([document, requests.length, await items.read("k")]).toEqual([{ n: 1 }, 2, { n: 1 }]);
  });

  test("with `idempotencyKey`, repeats a call that goes as several requests", async () => {
    const { items } = await served({ maxOperations: 2 });
    const merges = Array.from({ length: 5 }, () => ({ key: "k", document: { n: 1 } }));
    for (let calls = 0; calls < 2; calls++) await items.merge(merges, { program, idempotencyKey: "K" });
    expect(await items.read("k")).toEqual({ n: 5 });
  });
});
