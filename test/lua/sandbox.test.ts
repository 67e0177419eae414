import { describe, expect, test } from "vitest";
import { LUA_ENGINES } from "../../src/lua/limits.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { KEY, openLua, programOf, rulesOf, stepOf } from "./harness.js";

const NAMES =
  "local names = {} for name in pairs(LIBRARY) do names[#names + 1] = name end return {names = names}";
const CATCHERS = [
  "BODY",
  "pcall(function() BODY end)",
  "while true do pcall(function() BODY end) end",
  "xpcall(function() BODY end, function() while true do end end)",
  "pcall(pcall, function() BODY end)",
  "xpcall(error, function() BODY end)",
];

describe.each(LUA_ENGINES)("the sandbox on %s", async (engine) => {
  const { lua, run, chain } = await openLua(engine);
  const namesIn = async (library: string) => JSON.parse(await run(NAMES.replace("LIBRARY", library))).names;

  test("gives scripts these names and no others", async () => {
    expect((await namesIn("_ENV")).join(" ")).toBe(
      "assert error ipairs json math next pairs pcall print rawequal rawget rawlen require select sink sluice string table tonumber tostring type utf8 xpcall",
    );
    expect(
      await run("return {string.dump, string.rep, ('').rep, ('').dump, math.random, math.randomseed}"),
    ).toBe("{}");
    expect(await namesIn("string")).toContain("format");
    expect(await namesIn("sink.v1")).toEqual(["array", "object", "time"]);
  });

  test.each([
    ["leak = 1", "leak == nil"],
    ["type = nil", "type(1) == 'number'"],
    ["_ENV = {}", "type(1) == 'number'"],
    ["string.upper = string.lower", "('a'):upper() == 'A' and string.upper('a') == 'A'"],
    ["function string.shout() end", "('').shout == nil and string.shout == nil"],
    ["table.insert(math, 1) table.move({1}, 1, 1, 1, utf8)", "math[1] == nil and utf8[1] == nil"],
    ["sink.v1.array.keep_tail = nil sink.v1 = 5 sink = nil", "sink.v1.array.keep_tail ~= nil"],
    ["for _, library in pairs(sink.v1) do library.x = 1 end", "sink.v1.time.x == nil"],
    ["json.null = 1", "json.null ~= 1"],
    ["pcall(function() json.null.x = 1 end) pcall(table.insert, json.null, 1)", "next(json.null) == nil"],
    ["leak = 1 string.x = 1 error('stop')", "leak == nil and string.x == nil"],
    ["i.x = 1", "i.x == nil"],
  ])("the next execution does not see: %s", async (change, probe) => {
    const { document } = await chain([`${change} return {}`, `return {clean = ${probe}}`]);
    expect(documentToJson(document!, "json")).toBe('{"clean":true}');
  });

  test("upvalues start afresh, and a script sees its own changes", async () => {
    const source = `local calls = 0
      function string.twice(text) return text .. text end
      math.pi = nil
      return function()
        calls, total = calls + 1, (total or 0) + 1
        return {seen = {calls, total, ('a'):twice(), math.pi == nil}}
      end`;
    const step = { ...stepOf(""), program: { name: "p", source } };
    const { document } = await lua.merge({
      key: KEY,
      rules: rulesOf("json"),
      current: undefined,
      steps: [step, step, step],
    });
    expect(documentToJson(document!, "json")).toBe('{"seen":[1,1,"aa",true]}');
  });

  test.each([
    ["\n\nreturn c.x", /failed at line 3: attempt to index a nil value \(local 'c'\)/],
    ["\nerror('mine')", /failed at line 2: mine$/],
    ["\nerror('bare', 0)", /failed at line 2: bare$/],
    ["\nerror({})", /failed at line 2: .*not a string/],
    ["\nassert(false, 'stack overflow')", /failed at line 2: stack overflow$/],
    ["\nfor _ in pairs(c) do end", /failed at line 2: bad argument #1 to 'pairs'/],
    ["\ntable.insert(c, 1)", /failed at line 2: bad argument #1 to '.*insert'/],
    ["\nos.exit()", /failed at line 2: .*global 'os'/],
    ["\n\nx x", /does not compile at line 3/],
  ])("an error names its line: %j", async (body, message) => {
    const outcome = await run(body);
    expect(outcome).toMatch(/^INVALID_ARGUMENT: Lua program "p" /);
    expect(outcome).toMatch(message);
  });

  test("a long error is cut short", async () => {
    expect((await run("local s = 'x' for _ = 1, 16 do s = s .. s end error(s)")).length).toBeLessThan(1200);
  });

  test("check says why a program cannot run", async () => {
    const check = (source: string) => lua.check({ name: "n", source })?.message;
    expect(check("\ufeffreturn function() end")).toBeUndefined();
    expect(check("return function(\n")).toMatch(/^Lua program "n" does not compile at line 2/);
    expect(check("\x1bLua")).toMatch(/does not compile/);
    expect(check("return {}")).toMatch(/must return a function/);
    expect(check("\nerror('early')")).toMatch(/line 2: early/);
    expect(check(`return function() end --${"x".repeat(65_536)}`)).toMatch(/larger than the limit of 65536/);
    expect(check("while true do end")).toBeUndefined();
    const steps = [{ ...stepOf(""), program: { name: "n", source: "return 5" } }];
    const { failures } = await lua.merge({ key: KEY, rules: rulesOf("json"), current: undefined, steps });
    expect(failures?.get(0)?.message).toMatch(/must return a function/);
  });

  describe.each([
    ["instructions", "while true do end", /200000 instructions/],
    ["the stack", "local function f() return 1 + f() end f()", /stack overflow/],
    ["the stack, through the library", "local function f() ('a'):gsub('a', f) end f()", /stack overflow/],
    ["memory", "local s = 'x' while true do s = s .. s end", /16777216 bytes of memory/],
  ])("the limit on %s", async (_, body, message) => {
    const limited = await openLua(engine, { limits: { instructions: 200_000, heapBytes: 16 * 1024 * 1024 } });

    test.each(CATCHERS)("holds in: %s", async (catcher) => {
      const good = "c.n = c.n + 1 return c";
      const bodies = [good, `${catcher.replace("BODY", body)} return {}`, good];
      const { document, failures } = await limited.chain(bodies, { current: '{"n":0}' });
      expect([...failures!.keys()]).toEqual([1]);
      expect(failures!.get(1)).toMatchObject({
        code: "RESOURCE_EXHAUSTED",
        message: expect.stringMatching(message),
      });
      expect(documentToJson(document!, "json")).toBe('{"n":2}');
    });
  });

  test("each execution has its own million instructions", async () => {
    const spin = (rounds: number) => `for _ = 1, ${rounds} do end return {}`;
    const { failures } = await chain([spin(999_000), spin(999_000), spin(1_000_000)]);
    expect([...failures!.keys()]).toEqual([2]);
  });

  test("the cache is bounded, and a program that left it still runs", async () => {
    const small = await openLua(engine, {
      limits: { cachedPrograms: 4, cachedBytes: 2000, programBytes: 1000 },
    });
    for (let round = 0; round < 20; round++) {
      expect(await small.run(`return {n = ${round % 10}}`)).toBe(`{"n":${round % 10}}`);
    }
    expect(small.lua.report()).toMatchObject({ executions: 20, cache: { programs: 4, misses: 20 } });
    await small.run("return {n = 8}");
    expect(small.lua.report().cache.misses).toBe(20);
    for (const letter of "abcd") small.lua.check(programOf(`--[[${letter.repeat(900)}]]`));
    expect(small.lua.report().cache.programs).toBe(2);
  });
});

describe("the heap on wasm", async () => {
  const { run } = await openLua("wasm", { limits: { heapBytes: 16 * 1024 * 1024 } });
  const megabyte = "local s = 'x' for _ = 1, 20 do s = s .. s end";
  const hold = (count: number) => `${megabyte} local t = {} for n = 1, ${count} do t[n] = s .. n end`;

  test("is capped whatever fills it", async () => {
    for (const body of [
      hold(100),
      "local t while true do t = {t, {}, {}} end",
      "string.pack('c100000000', '')",
    ]) {
      expect(await run(`pcall(function() ${body} end) return {}`)).toMatch(/^RESOURCE_EXHAUSTED.*memory/);
    }
  });

  test("counts neither garbage nor what other executions left", async () => {
    expect(await run(`${megabyte} for n = 1, 100 do local copy = s .. n end return {}`)).toBe("{}");
    for (let round = 0; round < 4; round++) {
      expect(await run(`${hold(11)} kept = t return {}`)).toBe("{}");
      expect(await run(`${megabyte} return {n = #table.concat({s, s, s, s})}`)).toBe('{"n":4194304}');
    }
  });
});
