import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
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
