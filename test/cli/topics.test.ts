import { describe, expect, test } from "vitest";
import { EMBEDDED, folderWith } from "../actors/stream-rig.js";
import { ADD, serve } from "../http/harness.js";
import { runSluice } from "../support/sluice-process.js";

const IN = "/v1/topics/local/orders";
const OUT = "/v1/topics/local/totals";

const withTopics = (more = {}) =>
  serve({
    stores: { local: EMBEDDED, bare: { storage: { driver: "embedded" } } },
    programs: folderWith({ "add.lua": ADD }),
    sources: {
      orders: { topic: "orders", uri: "sink://local/totals/s:{key}", action: "merge", program: "add" },
    },
    feeds: { totals: { from: "sink://local/totals", topic: "totals", delay: "10ms", partitions: 3 } },
    ...more,
  });

const totalOf = async (sluice, key) => (await sluice.get(`/v1/documents/local/totals/s:${key}`)).body.n;
const lines = (text) => text.trim().split("\n");

describe("over HTTP", () => {
  test("records go through a source and out of a feed, by way of a gateway", async () => {
    const engine = await withTopics();
    const gateway = await serve({ stores: { local: { engines: [engine.url] } } }, { role: "gateway" });
    const sent = await gateway.post(IN, { records: [1, 2].map((n) => ({ key: "a", value: { n } })) });
    expect(sent.body.results).toMatchObject([0, 1].map((offset) => ({ status: "ACCEPTED", offset })));
    await expect
      .poll(async () => (await gateway.get(OUT)).body.records.at(-1), { timeout: 10_000 })
      .toMatchObject({ key: "a", value: { n: 3 } });
    // They have been consumed, and can still be read.
    expect((await gateway.get(IN)).body.records).toHaveLength(2);
  });

  test("a record comes back as it was sent, and a wrong one fails alone", async () => {
    const sluice = await withTopics();
    const good = [
      '{"timestamp":1000,"key":"é","headers":{"__proto__":"x"},"value":{"2":9007199254740993,"1":1.0}}',
      '{"timestamp":2000,"key_base64":"/w==","headers_base64":{"b":"/w=="},"value_base64":"AAE="}',
      '{"timestamp":3000,"key":null,"value":null}',
      '{"timestamp":4000,"key":null,"value_base64":"bnVsbA=="}',
    ];
    const bad = [
      ["[]", /must be an object/],
      ['{"vaule":1}', /Did you mean "value"/],
      ['{"key":"a"}', /no `value`/],
      ['{"value":1,"value_base64":""}', /both/],
      ['{"value_base64":"@"}', /base64/],
      ['{"value":1,"timestamp":"2030-01-01 10:00"}', /`timestamp` must be/],
      ['{"value":1,"timestamp":-1}', /`timestamp` must be/],
      ['{"value":1,"headers":{"a":1}}', /headers\.a` must be/],
      ['{"value":null,"headers":{"sluice-flush":"0"}}', /Sluice's own/],
      [`{"value":"${"x".repeat(2 ** 20)}"}`, /over the limit/],
    ];
    const { body } = await sluice.post(IN, `{"records":[${[...bad.map(([text]) => text), ...good].join()}]}`);
    expect(body.results.map(({ status, failure }) => failure?.message ?? status)).toEqual([
      ...bad.map(([, message]) => expect.stringMatching(message)),
      ...good.map(() => "ACCEPTED"),
    ]);
    const shown = lines((await sluice.get(IN)).text).slice(1, -1);
    expect(shown.map((line) => line.replace(/"partition":\d+,"offset":\d+,|,$/g, ""))).toEqual(good);
  });

  test("pages give each record once, over more partitions than one page reads", async () => {
    const sluice = await withTopics({
      stores: { local: { ...EMBEDDED, log: { driver: "embedded", partitions: 20 } } },
    });
    const { next_cursor: start } = (await sluice.get(`${IN}?from=end`)).body;
    const keys = Array.from({ length: 100 }, (_, n) => `k${n}`);
    await sluice.post(IN, { records: keys.map((key) => ({ key, value: { n: 1 } })) });
    const seen = [];
    for (let page = { next_cursor: start, caught_up: false }; !page.caught_up;) {
      page = (await sluice.get(`${IN}?limit=7&cursor=${page.next_cursor}`)).body;
      expect(page.records.length).toBeLessThanOrEqual(7);
      seen.push(...page.records.map(({ key }) => key));
    }
    expect(seen.sort()).toEqual(keys.sort());
    expect((await sluice.get(`${IN}?from=end`)).body).toMatchObject({ records: [], caught_up: true });
    expect((await sluice.get(`${OUT}?cursor=${start}`)).body.field).toBe("cursor");
  });

  test("only the streams' own topics can be reached", async () => {
    const sluice = await withTopics({ limits: { max_operations: 2 } });
    const { writes, letters } = sluice.services.stores.get("local").log.topics;
    const records = [{ value: {} }];
    for (const path of [writes, letters, "nothing"].map((topic) => `/v1/topics/local/${topic}`)) {
      expect((await sluice.get(path)).status).toBe(404);
      expect((await sluice.post(path, { records })).body.detail).toMatch(/They use: orders, totals\./);
    }
    expect((await sluice.post(OUT, { records })).body.detail).toMatch(/No source reads/);
    expect((await sluice.get("/v1/topics/bare/orders")).body.detail).toMatch(/no embedded Log/);
    expect((await sluice.post(IN, { records: [...records, ...records, ...records] })).status).toBe(413);
    for (const body of ["", "[]", "{}", '{"records":{}}', '{"records":[{"value":1}]} x'])
      expect((await sluice.post(IN, body)).status).toBe(400);
    expect((await sluice.get(IN)).body.records).toEqual([]);
  });
});

test("produce sends a file's rows in order, and takes back what tail prints", async () => {
  const sluice = await withTopics({ limits: { max_operations: 2 } });
  const run = (args, input?) => runSluice([...args, "--url", sluice.url], { input });
  const csv =
    "who;n;at\n007;1;2020-01-01T00:00:00Z\n007;2;yesterday\n007;3;2020-01-01T00:00:02Z\n007;4;2020-01-01T00:00:01Z\n";
  expect(
    await run(["produce", "local", "orders", "-", "--key", "who", "--timestamp", "at"], csv),
  ).toMatchObject({
    code: 1,
    stdout: "Produced 3 records. 1 failed.\n",
    stderr: expect.stringMatching(/^Line 3: `timestamp` must be/m),
  });
  const { stdout } = await run(["tail", "local", "orders"]);
  expect(lines(stdout).map((line) => JSON.parse(line))).toMatchObject([
    { key: "007", timestamp: Date.UTC(2020, 0), value: { n: 1 } },
    { value: { n: 3 } },
    { value: { n: 4 } },
  ]);
  const following = run(["tail", "local", "orders", "--follow", "--limit", "6"]);
  expect(await run(["produce", "local", "orders", "-", "--records"], stdout)).toMatchObject({ code: 0 });
  expect(lines((await following).stdout)).toHaveLength(6);
  await expect.poll(() => totalOf(sluice, "007"), { timeout: 10_000 }).toBe(16);
});
