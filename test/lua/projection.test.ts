import { describe, expect, test } from "vitest";
import { LUA_ENGINES } from "../../src/lua/limits.js";
import { fieldExpression } from "../../src/lua/projection.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { KEY, NOW_MS, openLua, parse, rulesOf } from "./harness.js";

describe.each(LUA_ENGINES)("expressions on %s", async (engine) => {
  const { lua } = await openLua(engine, { limits: { instructions: 100_000, heapBytes: 16 * 1024 * 1024 } });

  async function project({ where, select, dialect = "json", key = KEY, runtime = lua }, ...texts) {
    const columns = select && Object.entries(select).map(([name, expression]) => ({ name, expression }));
    const documents = texts.map((text) => ({ key, document: parse(text, dialect) }));
    const batch = {
      projection: { where, select: columns },
      rules: rulesOf(dialect),
      documents,
      observedAtMs: NOW_MS,
    };
    return (await runtime.project(batch)).map((result) => {
      if (result.kind === "selected") return documentToJson(result.document, dialect);
      return result.kind === "unmatched" ? result.kind : `${result.kind}: ${result.failure.message}`;
    });
  }

  test("only one whole expression compiles", () => {
    for (const good of ["doc.a ~= 0", "doc.a -- why", "{doc.a, key}"])
      expect(lua.checkExpression(good)).toBeUndefined();
    for (const bad of [
      "",
      "doc.a !=",
      "a, b",
      "x = 1",
      "1) + (2",
      "1) end, function() return (2",
      "doc.end",
    ]) {
      expect(lua.checkExpression(bad)?.message).toMatch(/^The Lua expression does not compile/);
    }
  });

  test("where goes by Lua's truth, and a bad document fails alone", async () => {
    expect(
      await project({ where: "doc.o.n > 0" }, '{"o":{"n":1.50}}', '{"o":{"n":0}}', "{}", '{"o":{"n":2}}'),
    ).toEqual([
      '{"o":{"n":1.50}}',
      "unmatched",
      expect.stringMatching(/^failed: The where expression failed at line 1: .*field 'o'/),
      '{"o":{"n":2}}',
    ]);
    expect(await project({ where: "doc.n" }, '{"n":0}', "{}")).toEqual(['{"n":0}', "unmatched"]);
    expect(await project({ where: "true" })).toEqual([]);
  });

  test("select keeps its order, types and digits, and leaves out nil", async () => {
    const select = {
      z: "doc.n",
      k: "key",
      a: "doc.o.d",
      gone: "doc.x",
      sum: "doc.n + 1",
      or: "doc.x or doc.o",
      id: "doc.x or doc.id",
    };
    const [date, id] = ['{"$date":"2020-01-02T03:04:05Z"}', '{"$oid":"0123456789abcdef01234567"}'];
    expect(
      await project({ select, dialect: "bson" }, `{"n":{"$numberLong":"1"},"o":{"d":${date}},"id":${id}}`),
    ).toEqual([`{"z":{"$numberLong":"1"},"k":"k","a":${date},"sum":2,"or":{"d":${date}},"id":${id}}`]);
    const odd = 'a "b"\n\\é';
    const named = { p: "doc.p", q: "doc.x or doc.p", odd: fieldExpression(odd), k: "key + 1" };
    expect(
      await project(
        { select: named, key: { kind: "int64", value: 4n } },
        `{"p":1.10,${JSON.stringify(odd)}:null}`,
      ),
    ).toEqual(['{"p":1.10,"q":1.10,"odd":null,"k":5}']);
  });

  test("a failure names the selected field", async () => {
    expect(await project({ select: { deep: "doc.a.b" } }, "{}", '{"a":{}}')).toEqual([
      expect.stringMatching(/^failed: The select expression "deep" failed at line 1/),
      "{}",
    ]);
    expect(await project({ select: { f: "{type}" } }, "{}")).toEqual([
      expect.stringContaining('Field "f.0" is a function'),
    ]);
  });

  test("expressions share the sandbox and its limits, and do not see each other's changes", async () => {
    const run = (body: string) => `(function() ${body} end)()`;
    expect(
      await project(
        { where: run("doc.n = 2 leak = 1 return true"), select: { n: "doc.n + 0", leak: "leak", os: "os" } },
        '{"n":1}',
      ),
    ).toEqual(['{"n":1}']);
    expect(await project({ where: run("while true do end") }, "{}")).toEqual([
      expect.stringMatching(/^failed: .*100000 instructions/),
    ]);
    const bomb = { s: run("local s = 'x' while true do s = s .. s end") };
    expect(await project({ where: "true", select: bomb }, "{}")).toEqual([
      expect.stringMatching(/^failed: .*memory/),
    ]);
  });

  test("a timeout costs its own document only", async () => {
    const { lua: runtime } = await openLua(engine, { limits: { timeMs: 30 } });
    const where = `doc.s:find('${"a*".repeat(20)}b')`;
    expect(await project({ where, runtime }, '{"s":"b"}', `{"s":"${"a".repeat(60)}"}`, '{"s":"c"}')).toEqual([
      '{"s":"b"}',
      expect.stringMatching(/^timeout: The where expression/),
      "unmatched",
    ]);
  });
});
