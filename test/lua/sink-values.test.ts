import { describe, expect, it } from "vitest";
import { LUA_ENGINES } from "../../src/lua/limits.js";
import { NOW, openLua } from "./harness.js";

const LONG = '{"$numberLong":"1"}';
const THEN = "2020-01-02T03:04:05.678Z";
const date = (text) => `{"$date":"${text}"}`;

describe.each(LUA_ENGINES)("on %s", async (engine) => {
  const [ours, sinks] = [await openLua(engine), await openLua(engine, { limits: { values: "sink" } })];

  // prettier-ignore
  it.each([
    ["c.b = i.a", "", `"a":${LONG}`, '"b":1', `"b":${LONG}`],
    ["c.b = sink.v1.array.keep_tail(i.a, 1)", "", `"a":[${LONG}]`, '"b":[1]', `"b":[${LONG}]`],
    ["c = {n = i.a}", '"n":0', `"a":${LONG}`, '"n":1', `"n":${LONG}`],
    ["c.n = i.a", '"n":0', `"a":${LONG}`, '"n":1', '"n":1'],
    ["c.b = i.a + 1", "", `"a":${LONG}`, '"b":2', '"b":2'],
    ["c.n = i.a", '"n":0.5', `"a":${LONG}`, '"n":1.0', '"n":1.0'],
    ["c.t = sink.v1.time.now()", '"t":"never"', "", `"t":"${NOW}"`, `"t":${date("2026-08-30T09:08:07.650Z")}`],
    ["c.t = i.at", '"t":"never"', `"at":${date(THEN)}`, `"t":"${THEN}"`, `"t":${date(THEN)}`],
    ["c.t = c.t", `"t":"${THEN}"`, `"at":${date(THEN)}`, `"t":"${THEN}"`, `"t":"${THEN}"`],
    ["c.t = i.t", '"t":"never"', `"t":"${THEN}","at":${date(THEN)}`, `"t":"${THEN}"`, `"t":"${THEN}"`],
  ])("%s, over {%s} with {%s}, stores %s, and %s by Sink's rule", async (body, current, incoming, our, sink) => {
    const given = { dialect: "bson", current: `{"_id":"k"${current && ","}${current}}`, incoming: `{${incoming}}` };
    expect(await ours.run(`${body} return c`, given)).toBe(`{"_id":"k",${our}}`);
    expect(await sinks.run(`${body} return c`, given)).toBe(`{"_id":"k",${sink}}`);
  });

  it("still stops an endless loop of the cheapest deduplication", async () => {
    const { run } = await openLua(engine, { limits: { instructions: 60_000 } });
    const items = "local t = {} for n = 1, 512 do t[n] = 'a' end";
    const loop = `${items} while true do sink.v1.array.deduplicate(t, string.lower) end`;
    expect(await run(loop)).toContain("limit of 60000 instructions");
  });
});

it("deduplicates 30,000 items within the default instructions", async () => {
  const { run } = await openLua("wasm");
  const incoming = JSON.stringify({ rows: Array.from({ length: 30_000 }, (_, n) => ({ id: n % 29_000 })) });
  const deduplicate = "sink.v1.array.deduplicate(i.rows, function(row) return tostring(row.id) end)";
  expect(await run(`return {n = #${deduplicate}}`, { incoming })).toBe('{"n":29000}');
});
