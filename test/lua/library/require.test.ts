import { describe, expect, it } from "vitest";
import { link, linkedLibraries, unlinked } from "../../../src/lua/library/linking.js";
import { LUA_ENGINES } from "../../../src/lua/limits.js";
import { documentToJson } from "../../../src/model/codec/json-writer.js";
import { Failure } from "../../../src/model/failure.js";
import { KEY, NOW_MS, openLua, parse, rulesOf, stepOf } from "../harness.js";

const LIBRARIES = new Map(
  Object.entries({
    counter: `local n = 0 return { next = function() n = n + 1 return n end }`,
    "shop.tax": `local counter = require "counter"\nreturn function(n) counter.next() return n * 2 end`,
    silent: `shared = (shared or 0) + 1 string.mark = true`,
    raises: `return {\n own = function() error("no") end,\n misuse = function() return sluice.decimal("x") end }`,
    loops: `while true do end`,
    broken: `\nreturn return`,
    hen: `return require "egg"`,
    egg: `\nreturn (require "hen")`,
  }),
);

function linked(source: string, libraries = LIBRARIES) {
  const result = link(source, libraries);
  if (result instanceof Failure) throw new Error(result.message);
  return result;
}

describe("linking", () => {
  it.each([
    [`require "counter"`, ["counter"]],
    [`x = "" .. require ( 'shop.tax' ) -- the end`, ["shop.tax", "counter"]],
    [`require "hen"`, ["hen", "egg"]],
    [`-- require "none"\n--[==[ ]] require "none" ]==] x = 'require "none"' .. [[require "none"]]`, []],
    [`x = "\\"" t.require "none" t:require("none") required "none"`, []],
    [`local function require(name) end require "none"`, []],
    [`pcall(require, "none")`, []],
  ])("finds in %j the libraries %j", (source, names) => {
    expect([...linkedLibraries(linked(source)).keys()]).toEqual(names);
    expect(unlinked(linked(source))).toBe(source);
    expect(linked(linked(source))).toBe(linked(source));
  });

  it("names a missing library, and where it is required", () => {
    expect(() => linked(`\nrequire "countr"`)).toThrow(
      'requires "countr" at line 2, but there is no lib/countr.lua. Did you mean "counter"?',
    );
    expect(() => linked(`require "a"`, new Map([["a", `require "b.c"`]]))).toThrow(
      'requires "b.c" at line 1 of lib/a.lua, but there is no lib/b/c.lua.',
    );
  });
});

describe.each(LUA_ENGINES)("on %s", async (engine) => {
  const printed: string[] = [];
  const { lua, run } = await openLua(engine, {
    limits: { cachedPrograms: 2 },
    onPrint: (lines) => printed.push(...lines),
  });

  /** Runs it twice in one chain. */
  async function twice(body: string, libraries = LIBRARIES) {
    const step = stepOf(body);
    step.program.source = linked(step.program.source, libraries);
    const chain = { key: KEY, rules: rulesOf("json"), current: undefined, steps: [step, step] };
    const { document, failures } = await lua.merge(chain);
    return failures?.get(1)?.message.replace('Lua program "p" ', "") ?? documentToJson(document!, "json");
  }

  it.each([
    [`return { n = require("shop.tax")(4), m = require("counter").next() }`, `{"m":2,"n":8}`],
    [`return { a = require "silent", b = require "silent", n = shared }`, `{"a":true,"b":true,"n":1}`],
    [`\n\nrequire("raises").own()`, "failed at line 3: lib/raises.lua:2: no"],
    [
      `require("raises").misuse()`,
      'failed at line 1: lib/raises.lua:3: sluice.decimal: "x" is no decimal number',
    ],
    [`require "broken"`, expect.stringMatching(/^does not compile: lib\/broken.lua:2: /)],
    [`require "hen"`, "failed at line 1: lib/egg.lua:2: require: a cycle: hen requires egg requires hen"],
    [
      `pcall(function() require "hen" end) require "egg"`,
      expect.stringContaining("egg requires hen requires egg"),
    ],
    [`pcall(function() require "loops" end)`, expect.stringContaining("limit of 1000000 instructions")],
    [`require("coun" .. "ter")`, expect.stringContaining('require: "counter" is not linked to this program')],
  ])("%j gives %s", async (body, expected) => {
    expect(await twice(body)).toEqual(expected);
    expect(await run(`return { shared = shared, mark = string.mark }`)).toBe("{}");
  });

  it("runs each program with the version of a library that it was linked to", async () => {
    for (const version of [1, 2, 1, 3, 4, 1]) {
      const libraries = new Map([["version", `return ${version}`]]);
      expect(await twice(`return { v = require "version" }`, libraries)).toBe(`{"v":${version}}`);
    }
  });

  it("lets an expression require", async () => {
    const where = linked(`require("shop.tax")(doc.n) == 4`);
    expect(lua.checkExpression(where)).toBeUndefined();
    const results = await lua.project({
      projection: { where, select: undefined },
      rules: rulesOf("json"),
      documents: [1, 2].map((n) => ({ key: KEY, document: parse(`{"n":${n}}`) })),
      observedAtMs: NOW_MS,
    });
    expect(results.map(({ kind }) => kind)).toEqual(["unmatched", "selected"]);
  });

  it.each([
    [
      `print("a", 1, 2.0, nil, true, json.null, {}, print, sluice.decimal("1.50")) print()`,
      ["a\t1\t2.0\tnil\ttrue\tnull\ttable\tfunction\t1.50", ""],
    ],
    [`print("before") error("x")`, ["before"]],
    // It needs the watchdog and then the full limits, so it starts three times.
    [`print("once") string.find("a", "a") for _ = 1, 100000 do end`, ["once"]],
    [`local s = "x" for _ = 1, 12 do s = s .. s end print(s)`, [`${"x".repeat(1000)}…`]],
    [`for _ = 1, 500 do print(1) end`, [...Array(100).fill("1"), "… and more than these 100 lines"]],
  ])("prints for %s", async (body, lines) => {
    printed.length = 0;
    await run(`${body} return {}`);
    expect(printed).toEqual(lines);
  });
});
