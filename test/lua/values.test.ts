import { describe, expect, test } from "vitest";
import { LUA_ENGINES } from "../../src/lua/limits.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { KEY, NOW, openLua, rulesOf, stepOf } from "./harness.js";

/** Keeps a document from being loaded at once, so that both ways of loading are tried. */
const PAD = `"pad":"${"x".repeat(60)}"`;
const OID = '{"$oid":"0123456789abcdef01234567"}';
const [TEXT, DATE] = ['"2020-01-02T03:04:05Z"', '{"$date":"2020-01-02T03:04:05Z"}'];
const NOW_DATE = '{"$date":"2026-08-30T09:08:07.650Z"}';
const long = (value: number) => `{"$numberLong":"${value}"}`;

// prettier-ignore
const JSON_RESULTS = [
  ["a new table is an object, and 1..n an array", "c.a = {} c.b = {1, 'x'}", "", '"a":{},"b":[1,"x"]'],
  ["typed empty values", "c.a = json.array() c.o = json.object()", "", '"a":[],"o":{}'],
  ["an emptied table keeps its kind", "table.remove(c.a) c.o.x = nil", '"a":[1],"o":{"x":1}', '"a":[],"o":{}'],
  ["and keeps it when moved", "table.remove(c.a) c.b, c.a = c.a, nil", '"a":[1]', '"b":[]'],
  ["null is truthy, and nil removes", "c.t = c.n and json.is_null(c.n) c.m = json.null c.x = nil", '"n":null,"x":1', '"n":null,"m":null,"t":true'],
  ["a removed field stays removed", "c.x = c.x and nil c.gone = c.x == nil", '"x":1', '"gone":true'],
  ["new fields follow, sorted by bytes", "c.b = 1 c['é'] = 2 c.B = 3 c['10'] = 4 c.z = 5", '"z":0,"2":0', '"z":5,"2":0,"10":4,"B":3,"b":1,"é":2'],
  ["a rebuilt table keeps the stored order", "c.o = {a = 1, z = 2, m = 3}", '"o":{"z":0,"x":0,"a":0}', '"o":{"z":2,"a":1,"m":3}'],
  ["digits that were only read", "for _, v in pairs(c) do end", '"a":1.10,"b":1e3,"c":-0,"d":1e999,"e":1.0,"f":123456789012345678901234567890', '"a":1.10,"b":1e3,"c":-0,"d":1e999,"e":1.0,"f":123456789012345678901234567890'],
  ["digits that were moved", "c.b, c.a = c.a, nil table.remove(c.l, 1)", '"a":12345678901234567890123,"l":[1.10,2.50]', '"l":[2.50],"b":12345678901234567890123'],
  ["digits that were changed", "c.a = c.a * 2", '"a":1.250', '"a":2.5'],
  ["integers and floats", "c.a = 6 // 2 c.b = 6 / 2 c.d = 5", '"d":1.5', '"d":5,"a":3,"b":3.0'],
  ["awkward names", "c['a\\0b'] = c['a\\0b'] + 1 c['\\0'] = c.__proto__ c['\\1\\17'] = 1 c['\\17\\1'] = 2", '"a\\u0000b":1,"__proto__":2,"$set":3,"":4', '"a\\u0000b":2,"__proto__":2,"$set":3,"":4,"\\u0000":2,"\\u0001\\u0011":1,"\\u0011\\u0001":2'],
  ["one table in two places", "c.b = c.a c.a.x = 2", '"a":{"x":1,"y":1.50}', '"a":{"x":2,"y":1.50},"b":{"x":2,"y":1.50}'],
  ["append, pop and length", "c.a[#c.a + 1] = 4 c.n = #c.a c.a[#c.a] = nil c.a[#c.a] = nil c.m = #c.a", '"a":[1,2,3]', '"a":[1,2],"m":2,"n":4'],
  ["the table library on an array that came in", "table.sort(c.a) table.insert(c.a, 1, 0) c.s = table.concat(c.a, '-')", '"a":[3,1,2]', '"a":[0,1,2,3],"s":"0-1-2-3"'],
  ["raw access", "c.r = {rawget(c.o, 'x'), rawlen(c.a), (next(c.o)), c.a[1.0]}", '"o":{"y":2,"x":1},"a":[7,8]', '"o":{"y":2,"x":1},"a":[7,8],"r":[1,2,"x",7]'],
  ["pairs is sorted", "c.k = {} for k in pairs(c.o) do c.k[#c.k + 1] = k end c.o = nil", '"o":{"b":1,"\\n":1,"a":1,"10":1,"9":1}', '"k":["\\n","10","9","a","b"]'],
  ["next is sorted, and fields may be cleared meanwhile", "c.k = '' for k in next, c.o do c.k = c.k .. k c.o[k] = nil c.o.c = nil end", '"o":{"d":1,"b":1,"c":1,"a":1}', '"o":{},"k":"abd"'],
  ["pairs over mixed keys", "c.k = '' for k in pairs({b = 1, [true] = 1, [10] = 1, 1, a = 1}) do c.k = c.k .. tostring(k) .. ' ' end", "", '"k":"1 10 a b true "'],
  ["now is text", "c.t = sink.v1.time.now()", "", `"t":"${NOW}"`],
];

// prettier-ignore
const BSON_RESULTS = [
  ["widths stay", "c.a, c.b, c.d = c.a + 1, c.b + 1, 3", `"a":1,"b":${long(1)},"d":1.5`, `"a":2,"b":${long(2)},"d":3.0`],
  ["also in a rebuilt table", "c.o = {n = c.o.n + 1}", `"o":{"n":${long(1)}}`, `"o":{"n":${long(2)}}`],
  ["a new integer is as small as can be", "c.b = c.a", `"a":${long(1)}`, `"a":${long(1)},"b":1`],
  ["a float in an integer's field", "c.a = c.a / 2", '"a":3', '"a":1.5'],
  ["items keep their types as they move", "table.remove(c.a, 1)", `"a":[1.5,2,${long(3)},4]`, `"a":[2,${long(3)},4]`],
  ["an item keeps its width", "c.a[2] = c.a[2] + 5", `"a":[1,${long(2)}]`, `"a":[1,${long(7)}]`],
  ["NaN and infinities", "c.a, c.b = 0 / 0, -1 / 0", "", '"a":{"$numberDouble":"NaN"},"b":{"$numberDouble":"-Infinity"}'],
  ["a datetime is text, and stays a datetime", "c.e = c.d c.s = 'at ' .. c.d", `"d":${DATE}`, `"d":${DATE},"e":${DATE},"s":"at 2020-01-02T03:04:05Z"`],
  ["the text of a datetime that was never read", `c.e = ${TEXT}`, `"o":[${DATE}]`, `"o":[${DATE}],"e":${DATE}`],
  ["other times are text", "c.d = '2021-01-02T03:04:05Z'", `"d":${DATE}`, '"d":"2021-01-02T03:04:05Z"'],
  ["now is a datetime", "c.t = sink.v1.time.now() c.l = {c.t}", "", `"l":[${NOW_DATE}],"t":${NOW_DATE}`],
  ["but not in a field that came in as a string", "c.s = c.d c.t = sink.v1.time.now()", `"d":${DATE},"s":"","t":""`, `"d":${DATE},"s":${TEXT},"t":"${NOW}"`],
  ["a year that RFC 3339 lacks", "c.n = c.d['$date']['$numberLong']", '"d":{"$date":{"$numberLong":"300000000000000"}}', '"d":{"$date":{"$numberLong":"300000000000000"}},"n":"300000000000000"'],
  ["other types are tables that keep their type", "c.h = c.o['$oid'] c.l = {c.o, c.m} c.o, c.m = nil", `"o":${OID},"m":{"$numberDecimal":"1.10"}`, `"h":"0123456789abcdef01234567","l":[${OID},{"$numberDecimal":"1.10"}]`],
  ["and can be changed within it", "c.m['$numberDecimal'] = '2.50' c.t['$timestamp'].i = 3", '"m":{"$numberDecimal":"1.10"},"t":{"$timestamp":{"t":1,"i":2}}', '"m":{"$numberDecimal":"2.50"},"t":{"$timestamp":{"t":1,"i":3}}'],
  ["a table built by hand is a document", "c.o = {['$oid'] = c.o['$oid']}", `"o":${OID}`, `"o":${OID.replace("$", "\\u0024")}`],
];

// prettier-ignore
const BAD_RESULTS = [
  ["c.a.b = {1, nil, 3} return c", /Field "a.b" has a hole at position 2/],
  ["c.l[1] = nil return c", /Field "l" has a hole at position 1/],
  ["c.l[4] = 1 return c", /Field "l" has a hole at position 3/],
  ["c.x = {[2] = 1} return c", /Field "x" has a hole at position 1/],
  ["c.x = {1, k = 2} return c", /Field "x" mixes array positions with named keys, such as "k"/],
  ["c.l.k = 2 return c", /Field "l" mixes/],
  ["c.a[1] = 2 return c", /Field "a" is an object, but has array positions/],
  ["c.x = {[1.5] = 1} return c", /Field "x" has a key that is neither/],
  ["c.a.up = c return c", /Field "a.up" is a table that contains itself/],
  ["c.l[3] = {f = type} return c", /Field "l.2.f" is a function/],
  ["c.x = math return c", /Field "x" is a library/],
  ["c.x = '\\xff' return c", /Field "x" holds text that is not UTF-8/],
  ["c.x = '\\xed\\xa0\\x80' return c", /Field "x" holds text that is not UTF-8/],
  ["c.a['\\xc0\\x80'] = 1 return c", /Field "a" has a field name that is not UTF-8/],
  ["c.x = 0 / 0 return c", /Field "x" is NaN or an infinity/],
  ["c.__sink = 1 return c", /Field "__sink" is reserved/],
  ["c.a.__sink = 1 return c.a", /Field "__sink" is reserved/],
  ["", /returned nothing/],
  ["return nil", /returned nil/],
  ["return 1", /returned a number/],
  ["return c.l", /returned an array/],
  ["return json.null", /returned .*null/],
  ["return c, c", /returned 2 values/],
] as const;

const object = (...members: string[]) => `{${members.filter(Boolean).join(",")}}`;

describe.each(LUA_ENGINES)("values on %s", async (engine) => {
  const { lua, run, chain } = await openLua(engine);

  test.each(JSON_RESULTS)("JSON: %s", async (_, body, before, after) => {
    for (const pad of ["", PAD]) {
      expect(await run(`${body} return c`, { current: object(pad, before) })).toBe(object(pad, after));
    }
  });

  test.each(BSON_RESULTS)("BSON: %s", async (_, body, before, after) => {
    for (const pad of ["", PAD]) {
      const current = object('"_id":"k"', pad, before);
      expect(await run(`${body} return c`, { current, dialect: "bson" })).toBe(
        object('"_id":"k"', pad, after),
      );
    }
  });

  test.each(BAD_RESULTS)("refuses %s", async (body, message) => {
    const outcome = await run(body, { current: object(PAD, '"a":{},"l":[1,2]') });
    expect(outcome).toMatch(/^INVALID_ARGUMENT: Lua program "p" /);
    expect(outcome).toMatch(message);
  });

  test("refuses what BSON cannot hold", async () => {
    const given = { current: `{"_id":"k","o":${OID}}`, dialect: "bson" } as const;
    expect(await run("c['a\\0'] = 1 return c", given)).toMatch(/no zero byte/);
    expect(await run("c.o['$oid'] = 'x' return c", given)).toMatch(/Field "o" .*no valid Extended JSON/);
    expect(await run("c.o.self = c.o return c", given)).toMatch(/contains itself/);
  });

  test("a string of the incoming document stays a string in a field of the same name", async () => {
    const given = { incoming: `{"d":${DATE},"s":${TEXT}}`, dialect: "bson" } as const;
    expect(await run("return {d = i.d, s = i.s}", given)).toBe(`{"_id":"k","d":${DATE},"s":${TEXT}}`);
  });

  test("_id is the key, and comes first", async () => {
    const bson = { dialect: "bson" } as const;
    expect(await run("return {A = 1}", bson)).toBe('{"_id":"k","A":1}');
    expect(await run("return {A = 1, _id = 'k'}", bson)).toBe('{"_id":"k","A":1}');
    expect(await run("return i", { ...bson, incoming: '{"a":1,"_id":"k"}' })).toBe('{"_id":"k","a":1}');
    const stored = { ...bson, current: object('"_id":"k"', PAD) };
    expect(await run("c._id = nil return c", stored)).toBe(stored.current);
    expect(await run("c._id = 'other' return c", stored)).toMatch(/INVALID_ARGUMENT.*"_id" is "other"/);
    const key = { kind: "int64", value: 7n } as const;
    expect(await run("return {_id = 7.0}", { ...bson, key })).toBe(`{"_id":${long(7)}}`);
    expect(await run("return {}", { ...bson, key, current: '{"_id":7}' })).toBe('{"_id":7}');
    const emptied = await chain(["return {}", "return {}", "return {}"], bson);
    expect(documentToJson(emptied.document!, "bson")).toBe('{"_id":"k"}');
    expect(await run("return {_id = 'data'}")).toBe('{"_id":"data"}');
  });

  test("an input may have any name, and where _id is reserved a result loses one that is its key", async () => {
    const given = { rules: { reservedFields: ["__sink", "_id", "_index"] }, current: object(PAD) };
    const hit = { ...given, incoming: '{"_id":"k","_index":"x","n":1}' };
    expect(await run("return {id = i._id}", hit)).toBe('{"id":"k"}');
    expect(await run("i._index = nil return i", hit)).toBe('{"n":1}');
    expect(await run("c._id = 'k' return c", given)).toBe(given.current);
    expect(await run("c._id = 'other' return c", given)).toMatch(/"_id" is "other"/);
    for (const body of ["return i", "for k, v in pairs(i) do c[k] = v end return c"])
      expect(await run(body, hit)).toMatch(/"_index" is reserved/);
  });

  test("size and depth are limits", async () => {
    const rules = { maxBytes: 200, maxDepth: 3 };
    const current = object(PAD, '"a":{"b":{}}');
    expect(await run("c.b = c.pad return c", { current, rules })).toMatch(/^\{/);
    expect(await run("c.b = c.pad .. c.pad return c", { current, rules })).toMatch(
      /^RESOURCE_EXHAUSTED.*200 bytes/,
    );
    for (const body of ["c.a.b.c = {}", "c.x = {c.a}", "c.x = {c.a} c.a.y = 1"]) {
      expect(await run(`${body} return c`, { current, rules })).toMatch(/^RESOURCE_EXHAUSTED.*3 levels/);
    }
    const doubling = "local t = {} for _ = 1, 60 do t = {t, t} end return {t = t}";
    expect(await run(doubling, { rules: { maxBytes: 100_000 } })).toMatch(
      /^RESOURCE_EXHAUSTED.*100000 bytes/,
    );
  });

  test("a failed step leaves the state as it was", async () => {
    const [add, spoil] = ["c.n = c.n + 1 return c", "c.n = -5 c.o.x = nil"];
    const bodies = [add, add, add, `${spoil} error('no')`, add, `${spoil} c.f = type return c`, add];
    const { document, failures } = await chain(bodies, { current: '{"n":0,"o":{"x":1}}' });
    expect(documentToJson(document!, "json")).toBe('{"n":5,"o":{"x":1}}');
    expect([...failures!.keys()]).toEqual([3, 5]);
    expect((await chain(["error('no')"])).document).toBeUndefined();
  });

  test("someone else's broken text and repeated names lose no write", async () => {
    const current = Buffer.from(stepOf("", object(PAD, '"s":"ab","n":1,"m":2')).incoming);
    current[current.indexOf("ab")] = 0xff;
    current[current.lastIndexOf("m")] = "n".charCodeAt(0);
    const steps = [stepOf("c.n = c.n + 8 for _ in pairs(c) do end return c")];
    const { document } = await lua.merge({ key: KEY, rules: rulesOf("json"), current, steps });
    expect(document!.includes(Buffer.from([0xff, 0x62]))).toBe(true);
    expect(documentToJson(document!, "json")).toMatch(/"n":9}$/);
  });

  test("a large array is appended to, and a large object changed, within a few instructions", async () => {
    const small = await openLua(engine, { limits: { instructions: 500 } });
    const items = Array.from({ length: 50_000 }, (_, index) => index);
    const fields = Object.fromEntries(items.map((index) => [`f${index}`, index]));
    const body = "sink.v1.array.append_all(c.items, i.items) c.fields.f40000 = -1 return c";
    const result = await small.run(body, {
      current: JSON.stringify({ items, fields }),
      incoming: '{"items":[-1]}',
    });
    expect(result).toBe(JSON.stringify({ items: [...items, -1], fields: { ...fields, f40000: -1 } }));
  });
});

test("wasm has 64-bit integers", async () => {
  const { run } = await openLua("wasm");
  const body = "c.a = c.a + 1 c.b = c.b + 2 c.m = 86400 * 1000 * 30 c.s = 'id:' .. 1735000000000 return c";
  expect(
    await run(body, { current: '{"_id":"k","a":2147483647,"b":9007199254740993}', dialect: "bson" }),
  ).toBe('{"_id":"k","a":2147483648,"b":9007199254740995,"m":2592000000,"s":"id:1735000000000"}');
});

describe("fengari refuses what needs more than 32 bits", async () => {
  const { run } = await openLua("fengari");
  const current = '{"max":2147483647}';

  test.each([
    "c.max + 1",
    "-c.max - 2",
    "c.max * 2",
    "86400 * 1000 * 30",
    "-(-c.max - 1)",
    "pcall(function() return c.max + 1 end)",
  ])("%s", async (expression) => {
    expect(await run(`\nreturn {x = ${expression}}`, { current })).toMatch(
      /^INVALID_ARGUMENT.*line 2.*overflow.*wasm engine/,
    );
  });

  test("in a document", async () => {
    expect(await run("return c", { current, incoming: '{"a":[2147483648]}' })).toMatch(
      /field "a.0".*wasm engine/,
    );
    expect(await run("return {x = c.max - 1 + 1, y = c.max + 1.0}", { current })).toBe(
      '{"x":2147483647,"y":2147483648.0}',
    );
  });
});
