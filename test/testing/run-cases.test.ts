import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { runCases } from "../../src/testing/run-cases.js";
import { folderWith } from "../support/folders.js";

const shop = fileURLToPath(new URL("shop", import.meta.url));
const ENV = 'env: { SHOP_MONGODB_URI: "mongodb://127.0.0.1:9" }\n';

async function verdictsOf(file, options = {}) {
  const verdicts = [];
  for await (const verdict of runCases(file, options)) verdicts.push(verdict);
  return verdicts;
}

async function judge(text, options = {}, files = {}) {
  const file = join(folderWith({ "a.test.yaml": text, ...files }), "a.test.yaml");
  return (await verdictsOf(file, { config: join(shop, "sluice.yaml"), ...options }))[0];
}

test("runs timers, messages, outputs and feeds on three kinds of Store", async () => {
  expect(await verdictsOf(join(shop, "shop.test.yaml"))).toEqual([
    { name: "a session closes after 30 idle minutes", passed: true },
    { name: expect.any(String), passed: true, printed: ["paying\tsink://primary/bank/accounts/s:b"] },
  ]);
});

test("runs on the engine that is asked for", async () => {
  expect(await verdictsOf(join(shop, "shop.test.yaml"), { engine: "fengari" })).toMatchObject([
    { passed: true },
    { passed: false, differences: [{ actual: expect.stringContaining("32-bit integers") }] },
  ]);
});

test("shows each kind of difference by its field, at its step", async () => {
  const verdict = await judge(`${ENV}steps:
  - produce: { accounts: [{ key: a, value: { balance: 1, id: 9007199254740993, tags: [x, y] } }], clicks: [{ value: {} }] }
  - write:
      - { uri: "sink://primary/accounts/s:a", document: {} }
      - { uri: "sink://search/a/s:a", document: { _index: x } }
    expect:
      documents:
        sink://primary/bank/accounts/s:a: { balance: 1.0, id: 9007199254740992 }
        sink://primary/bank/accounts/s:b: {}
        sink://search/accounts/s:a: null
      fields:
        sink://primary/bank/accounts/s:a: { tags: [x] }
      counts: { "sink://search/accounts": 2 }
      events: { balances: [{ key: a, value: {} }, { key: b }] }
`);
  expect(verdict).toMatchObject({ passed: false, at: expect.stringMatching(/a\.test\.yaml:4$/) });
  expect(verdict.differences.map(({ field, actual }) => [field, actual])).toEqual([
    ["results[0]", expect.stringContaining("database/collection")],
    ["results[1]", expect.stringContaining("_index")],
    ["sink://primary/bank/accounts/s:a balance", "1"],
    ["sink://primary/bank/accounts/s:a id", expect.stringContaining("9007199254740993")],
    ["sink://primary/bank/accounts/s:a tags", '["x","y"]'],
    ["sink://primary/bank/accounts/s:b", undefined],
    ["sink://search/accounts/s:a", expect.stringContaining("balance")],
    ["sink://primary/bank/accounts/s:a tags[1]", '"y"'],
    ["sink://search/accounts count", "1 (s:a)"],
    ["events.balances[0] value.balance", "1"],
    ["events.balances[1]", undefined],
    ["dead_letters", expect.stringContaining("there is no key")],
  ]);
});

test("the events of one key must come in order", async () => {
  const put = (balance) =>
    `  - write: [{ uri: "sink://primary/bank/accounts/s:a", document: { balance: ${balance} } }]\n`;
  const events = "[{ key: a, value: { balance: 2 } }, { key: a, value: { balance: 1 } }]";
  const { differences } = await judge(
    `${ENV}steps:\n${put(1)}${put(2)}  - expect: { events: { balances: ${events} } }`,
  );
  expect(differences.map(({ actual }) => actual)).toEqual(["1", "2"]);
});

test.each([
  ["", /holds no case/],
  ["steps: [", /not valid YAML at line 1/],
  ["steps: [{ advance: 1h }]", /steps must have an `expect`/],
  ["steps:\n  - expect: { documnets: {} }", /line 2: unknown key "documnets".*Did you mean "documents"/],
  ["steps: [{ advance: soon }]", /advance must be a duration/],
  ["steps: [{ advance: 1h, produce: {} }]", /more than one/],
  ["steps: [{ expect: { results: [APPLIED] } }]", /belongs in the step of its `write`/],
  ["steps: [{ write: [{ document: { zip: 007 } }] }]", /holds 007, which is no JSON number/],
  ["steps: [{ write: &a [{ document: *a }] }]", /nests too deep/],
  ["steps: [{ expect: { counts: {} } }]", /SHOP_MONGODB_URI is not set/],
  [`${ENV}steps: [{ expect: { events: { visit: [] } } }]`, /Did you mean "visits"/],
  [`${ENV}steps: [{ produce: { primary-writes: [] }, expect: { counts: {} } }]`, /No source reads/],
  [
    `${ENV}steps: [{ produce: { clicks: [{ page: a }] }, expect: { counts: {} } }]`,
    /Record 1 for clicks: .*"page"/,
  ],
  [`${ENV}steps: [{ advance: 2020-01-01T00:00:00Z, expect: { counts: {} } }]`, /cannot go back/],
  [`${ENV}steps: [{ expect: { documents: { "sink://primary/a/s:a": null } } }]`, /database\/collection/],
])("says what is wrong with %j", async (text, error) => {
  expect(await judge(text)).toMatchObject({ passed: false, error: expect.stringMatching(error) });
});

test("ends a loop that never comes to rest", async () => {
  const files = {
    "count.lua": "return function(c) return { n = (c and c.n or 0) + 1 } end",
    "loop.yaml": `programs: .
feeds: { out: { from: sink://local/a, topic: round } }
sources: { back: { topic: round, uri: "sink://local/a/s:{key}", action: merge, program: count } }`,
  };
  const text =
    "config: loop.yaml\nsteps: [{ produce: { round: [{ key: k, value: {} }] }, expect: { counts: {} } }]";
  expect((await judge(text, { timeoutMs: 1000 }, files)).error).toMatch(/not come to rest/);
});

test("the example in testing.md passes", async () => {
  const page = readFileSync(new URL("../../docs/testing.md", import.meta.url), "utf8");
  const files = Object.fromEntries(
    [...page.matchAll(/^```\w+\n((?:#|--) (\S+)\n[^]*?)^```$/gm)].map(([, text, name]) => [name, text]),
  );
  expect(await verdictsOf(join(folderWith(files), "sessions.test.yaml"))).toMatchObject([{ passed: true }]);
});
