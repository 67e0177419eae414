import { describe, expect, test } from "vitest";
import { systemClock } from "../../src/service/system-environment.js";
import { LUA_ENGINES } from "../../src/lua/limits.js";
import { systemWatchdog } from "../../src/lua/watchdog.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { KEY, openLua, rulesOf, stepOf } from "./harness.js";

const ADD = "c = c or {} c.n = (c.n or 0) + 1 return c";
const BACKTRACK = `local _ = ('${"a".repeat(60)}'):find('${"a*".repeat(20)}b')`;

/** Counts its runs. While `starving` is above 0, a run with the full limits is stopped with no CPU time used. */
function spyWatchdog() {
  const real = systemWatchdog();
  const spy = {
    timeouts: [] as number[],
    starving: 0,
    run(timeoutMs: number, work: () => void) {
      spy.timeouts.push(timeoutMs);
      if (timeoutMs < 20 || spy.starving-- <= 0) return real.run(timeoutMs, work);
      return real.run(20, work) === undefined ? undefined : 0;
    },
  };
  return spy;
}

function neverStarved() {
  const real = systemWatchdog();
  return { run: (ms: number, work: () => void) => (real.run(ms, work) === undefined ? undefined : ms) };
}

function manualClock() {
  const deferred: (() => void)[] = [];
  const after = () => expect.unreachable("Lua sets no timer");
  return {
    deferred,
    nowMs: () => 0,
    elapsedMs: () => 0,
    after,
    defer: (callback: () => void) => void deferred.push(callback),
  };
}

describe.each(LUA_ENGINES)("time on %s", (engine) => {
  test.each([
    BACKTRACK,
    `while true do pcall(function() ${BACKTRACK} end) end`,
    "table.move({}, 1, math.maxinteger - 1, 2)",
    "local s = 'x' for _ = 1, 22 do s = s .. s end while true do local copy = s:upper() end",
  ])("the clock stops %s", async (body) => {
    const { chain, run } = await openLua(engine, { limits: { timeMs: 30 } });
    const { document, timeout, failures } = await chain([ADD, ADD, `c.n = 9 ${body} return c`, ADD]);
    expect(timeout).toMatchObject({ index: 2, failure: { code: "RESOURCE_EXHAUSTED" } });
    expect(failures).toBeUndefined();
    expect(documentToJson(document!, "json")).toBe('{"n":2}');
    expect(await run("return {s = ('a b'):match('%a$')}")).toBe('{"s":"b"}');
  });

  test("a stop counts against a script that had the CPU", async () => {
    const watchdog = neverStarved();
    const { lua, chain } = await openLua(engine, { limits: { timeMs: 30 }, watchdog });
    const { timeout } = await chain([BACKTRACK]);
    expect(timeout).toMatchObject({
      starved: false,
      failure: { retryable: false, message: expect.stringContaining("30 ms") },
    });
    expect(lua.report()).toMatchObject({ timeouts: 1, starved: 0, waiting: 0 });
  });

  test("a starved step gets more time, and is then reported as starved", async () => {
    const watchdog = spyWatchdog();
    watchdog.starving = Infinity;
    const { lua, chain } = await openLua(engine, { limits: { timeMs: 100 }, watchdog });
    const { timeout } = await chain([BACKTRACK]);
    expect(timeout).toMatchObject({ index: 0, starved: true, failure: { retryable: true } });
    expect(Math.max(...watchdog.timeouts)).toBeGreaterThan(800);
    expect(lua.report()).toMatchObject({ timeouts: 0, starved: 1 });
  });

  test("good scripts get past a flood of bad ones, and the event loop turns meanwhile", async () => {
    const { chain, run } = await openLua(engine, { limits: { timeMs: 20 } });
    const flood = Array.from({ length: 12 }, (_, n) =>
      n % 2 ? `${BACKTRACK} --[[${n}]]` : "while true do end",
    );
    let ended = 0;
    const bad = flood.map((body) => chain([body]).finally(() => ended++));
    for (let round = 0; round < 3; round++) expect(await run(ADD)).toBe('{"n":1}');
    expect(ended).toBeLessThan(flood.length / 2);
    for (const { failures, timeout } of await Promise.all(bad)) {
      expect((failures?.get(0) ?? timeout?.failure)?.code).toBe("RESOURCE_EXHAUSTED");
    }
  });

  test("long chains take turns, and keep their documents apart", async () => {
    let turns = 0;
    const clock = { ...systemClock, defer: (callback: () => void) => (turns++, systemClock.defer(callback)) };
    const { chain } = await openLua(engine, { clock });
    const steps = engine === "wasm" ? 10_000 : 1000;
    const grow = "c.n = c.n + 1 c.s = tostring(c.n) return c";
    const results = await Promise.all(
      [ADD, grow, ADD].map((body, n) => chain(Array(steps).fill(body), { current: `{"n":${n}}` })),
    );
    expect(results.map(({ document }) => JSON.parse(documentToJson(document!, "json")).n)).toEqual([
      steps,
      steps + 1,
      steps + 2,
    ]);
    expect(turns).toBeGreaterThan(1);
  });

  test("under a clock that stands still, one turn answers everything in order of arrival", async () => {
    const clock = manualClock();
    const { chain } = await openLua(engine, { clock, limits: { instructions: 100_000 } });
    const order: number[] = [];
    const bodies = [
      "while true do end",
      ADD,
      "return {s = ('a'):find('a')}",
      "for _ = 1, 90000 do end return {}",
      ADD,
    ];
    const all = Promise.all(bodies.map((body, n) => chain([body, ADD]).then(() => order.push(n))));
    expect(clock.deferred).toHaveLength(1);
    clock.deferred.pop()!();
    await all;
    expect([order, clock.deferred]).toEqual([[0, 1, 2, 3, 4], []]);
  });
});

test("a plain Merge sets no watchdog, and those that need one share it", async () => {
  const watchdog = spyWatchdog();
  const { run } = await openLua("wasm", { watchdog });
  for (let round = 0; round < 20; round++) await run("c = {l = json.array()} table.insert(c.l, 1) return c");
  // A trial that the system suspends is run again under the watchdog, so this is no exact count.
  expect(watchdog.timeouts.length).toBeLessThan(10);
  const results = await Promise.all(
    Array.from({ length: 500 }, () => run("return {at = (('ab'):find('b'))}")),
  );
  expect(new Set(results)).toEqual(new Set(['{"at":2}']));
  expect(watchdog.timeouts.length).toBeLessThan(100);
});

test("a large document earns more time", async () => {
  const { run } = await openLua("wasm", { limits: { timeMs: 20 }, watchdog: neverStarved() });
  const current = JSON.stringify({ text: "x".repeat(9 * 1024 * 1024) });
  expect(await run(BACKTRACK, { current })).toMatch(/its limit of 60 ms/);
});

test("the watchdog tells waiting from working", () => {
  const watchdog = systemWatchdog();
  const cell = new Int32Array(new SharedArrayBuffer(4));
  expect(watchdog.run(200, () => void Atomics.wait(cell, 0, 0, 60_000))).toBeLessThan(100);
  expect(
    watchdog.run(200, () => {
      while (cell[0] === 0);
    }),
  ).toBeGreaterThan(1);
  expect(watchdog.run(60_000, () => undefined)).toBeUndefined();
});

test("a caller's Merge does not wait for the backlog of its program", async () => {
  const { lua } = await openLua("wasm");
  const steps = [stepOf("for _ = 1, 20000 do end return {}")];
  const chain = { key: KEY, rules: rulesOf("json"), current: undefined, steps };
  let done = 0;
  const backlog = Array.from({ length: 2000 }, () => lua.merge(chain, "backlog").then(() => done++));
  await lua.merge(chain, "caller");
  expect(done).toBeLessThan(1000);
  await Promise.all(backlog);
});
