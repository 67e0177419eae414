import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { parseObservedAt } from "../../../src/cli/lua-test/cases.js";
import { runSluice } from "../../support/sluice-process.js";

const caseOf = (name: string, encoding: string, expected: string, more = "current: ../current.json") =>
  `name: ${name}\nencoding: ${encoding}\nobserved_at: 2026-08-30T11:08:07.654321+02:00\nincoming: ../incoming.json\nexpected: ../${expected}\n${more}\n`;

const FILES = {
  "add.lua":
    "return function(c, i)\n c = c or {}\n c.n = (c.n or 0) + i.n\n c.at = sink.v1.time.now()\n return c\nend",
  "broken.lua": "return function(\n\nend",
  "current.json": '{"_id": 7, "n": 1, "tags": ["a"]}',
  "incoming.json": '{\n  "n": 2\n}\n',
  "json.json": '{"at": "2026-08-30T09:08:07.654321Z", "tags": ["a"], "n": 30e-1, "_id": 7.0}',
  "bson.json": '{"n": 2, "at": {"$date": "2026-08-30T09:08:07.654Z"}}',
  "wrong.json": '{"_id": 7, "n": 3.5, "tags": ["a", "b"]}',
  "good/1.yaml": caseOf("stored", "json", "json.json"),
  "good/2.yml": caseOf("absent", "BSON", "bson.json", ""),
  "bad/1.yaml": caseOf("differs", "json", "wrong.json"),
  "bad/2.yaml": caseOf("typo", "xml", "json.json", "curent: x"),
  "bad/3.yaml": caseOf("lost", "json", "missing.json"),
  "bad/4.yaml": caseOf("fine", "json", "json.json"),
  "pay.lua": `return function(account, payment, ctx)
    local balance = account.balance - payment.amount
    if balance < 0 then ctx.refuse("overdraft", { short = -balance }) end
    if payment.to then ctx.send{ uri = payment.to, program = "pay", document = { amount = -payment.amount } } end
    if balance > 0 then return { balance = balance } end
    print("closing", ctx.key)
    ctx.emit("closed", { key = ctx.key, value = { at = ctx.time } })
    ctx.set_timer("survey", ctx.time + 1000, "ask", { n = 1 })
    ctx.expire(ctx.time + 2000)
    return sluice.DELETE
  end`,
  "effects.yaml": `${/^```yaml\n(name: pays[^]*?)^```/m.exec(readFileSync(new URL("../../../docs/testing.md", import.meta.url), "utf8"))[1]}---
name: closes
uri: sink://local/accounts/s:a
observed_at: 1970-01-01T00:00:01Z
current: { balance: 9007199254740993 }
current_timers: [{ name: old, at: 5, program: p }]
incoming: { amount: 9007199254740993 }
expected: null
messages: []
events: [{ output: closed, key: a, value: { at: 1000 } }]
timers: [{ at: 3000 }, { name: survey, at: "1970-01-01T00:00:02Z", document: { n: 1 } }]
---
{ name: raises, incoming: {}, error: attempt to index }
---
{ name: wrong effects, current: { balance: 1 }, incoming: { amount: 1, to: "sink://a/b/s:c" }, expected: {},
  messages: [{ document: { amount: 1 } }], events: [], timers: [{ name: survey, at: 0 }, { at: 1893456002000 }] }
---
{ name: wrong reason, current: { balance: 0 }, incoming: { amount: 1 }, refusal: frozen }
---
{ name: not refused, current: { balance: 2 }, incoming: { amount: 1 }, refusal: frozen }
---
{ name: refused, current: { balance: 0 }, incoming: { amount: 1 }, error: overdraft }
---
{ name: expects nothing, incoming: {} }
`,
};

const cwd = mkdtempSync(join(tmpdir(), "sluice-lua-"));
for (const [name, text] of Object.entries(FILES)) {
  mkdirSync(dirname(join(cwd, name)), { recursive: true });
  writeFileSync(join(cwd, name), text);
}
afterAll(() => rmSync(cwd, { recursive: true }));

const luaTest = (args: string) => runSluice(["lua", "test", "--script", ...args.split(" ")], { cwd });

test("passes a folder of cases", async () => {
  expect(await luaTest("add.lua --cases good")).toMatchObject({
    code: 0,
    stdout: "PASS stored\nPASS absent\n2 passed, 0 failed\n",
  });
});

test("shows a difference by field, and goes on after a bad case", async () => {
  const { code, stdout } = await luaTest("add.lua --cases bad --engine fengari");
  expect(code).toBe(1);
  expect(stdout.split("\n")).toEqual([
    "FAIL differs",
    "  n: expected 3.5, got 3",
    '  tags[1]: expected "b", got nothing',
    '  at: expected nothing, got "2026-08-30T09:08:07.654321Z"',
    "FAIL 2.yaml",
    expect.stringMatching(/encoding must be json or bson.*curent/),
    "FAIL lost",
    expect.stringMatching(/missing.json: it does not exist/),
    "PASS fine",
    "1 passed, 3 failed",
    "",
  ]);
});

test("judges inline documents, refusals, errors and effects", async () => {
  const { stdout } = await luaTest("pay.lua --cases effects.yaml");
  expect(stdout.split("\n")).toEqual([
    "PASS pays the payee",
    "PASS refuses an overdraft",
    "PASS closes",
    "  print: closing  a",
    "PASS raises",
    "FAIL wrong effects",
    "  the result: expected {}, got nothing",
    "  messages[0] document.amount: expected 1, got -1",
    expect.stringMatching(/^ {2}events: expected nothing, got \{"output":"closed",/),
    '  timers[0] at: expected "1970-01-01T00:00:00Z", got "2030-01-01T00:00:01Z"',
    "  print: closing  test",
    "FAIL wrong reason",
    '  refusal reason: expected "frozen", got "overdraft"',
    "FAIL not refused",
    '  refusal: expected {"reason":"frozen"}, got the result {"balance":1}',
    "FAIL refused",
    '  The program refused: {"reason":"overdraft","details":{"short":1}}',
    "FAIL effects.yaml",
    expect.stringMatching(/line \d+: the case must expect either/),
    "4 passed, 5 failed",
    "",
  ]);
});

test("prints the result of a single Merge", async () => {
  const args =
    "add.lua --current current.json --incoming incoming.json --encoding bson --observed-at 2026-01-01T00:00:00Z";
  expect(await luaTest(args)).toMatchObject({
    code: 0,
    stdout: '{"_id":{"$numberLong":"7"},"n":3,"tags":["a"],"at":{"$date":"2026-01-01T00:00:00Z"}}\n',
  });
});

test("reports a single case as JSON", async () => {
  const { code, stdout } = await luaTest("add.lua --incoming bson.json --expected incoming.json --json");
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({
    failed: 1,
    cases: [{ passed: false, differences: [{ field: "at" }] }],
  });
});

test("names the line of a broken script", async () => {
  const { code, stderr } = await luaTest("broken.lua --cases good");
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(/^sluice: Lua program "broken.lua" does not compile at line 3.*\n$/),
  ]);
});

test("reads the time of a case", () => {
  expect(parseObservedAt("2026-01-01T00:00:10.000Z").observedAtText).toBe("2026-01-01T00:00:10Z");
  expect(parseObservedAt("1970-01-01T00:00:00.50Z")).toEqual({
    observedAtMs: 500,
    observedAtText: "1970-01-01T00:00:00.5Z",
  });
  expect(() => parseObservedAt("yesterday")).toThrow(/not RFC 3339/);
});
