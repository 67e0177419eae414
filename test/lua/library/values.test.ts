import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { LUA_ENGINES } from "../../../src/lua/limits.js";
import { parseAddress } from "../../../src/model/address.js";
import { useLua } from "./expressions.js";

const HEX = "65f1c0de65f1c0de65f1c0de";
const UUID = "123e4567-e89b-12d3-a456-426614174000";
const BINARY = `{"$binary":{"base64":"Ej5FZ+ibEtOkVkJmFBdAAA==","subType":"04"}}`;
const STORED = {
  dialect: "bson",
  current: `{"oid":{"$oid":"${HEX}"},"uuid":${BINARY},"at":{"$date":"2026-08-30T09:08:07.500Z"}}`,
} as const;
const has = (part: string) => expect.stringContaining(part);

describe.each(LUA_ENGINES)("the library on %s", (engine) => {
  const { run, stored, text } = useLua(engine);

  it.each([
    [`"sink://p/shop/sales", "a-1"`, "sink://p/shop/sales/s:a-1"],
    [`"sink://p/shop/sales", "a/b é?"`, "sink://p/shop/sales/s:a%2Fb%20%C3%A9%3F"],
    [`"sink://p/a b", "7"`, "sink://p/a%20b/s:7"],
    [`"sink://p/c", -7`, "sink://p/c/i:-7"],
    [`"sink://p/c", 1788080887000`, "sink://p/c/i:1788080887000"],
    [`"sink://p/c", ""`, "sink://p/c/s:"],
    [`"sink://p/c", 1.5`, "sluice.uri: a key that is a number must be a whole number, got 1.5"],
    [
      `"sink://p/c"`,
      has("sluice.uri: the key must be a string, a whole number, an ObjectId or a UUID, got nil"),
    ],
    [`"sink://p/c", json.null`, has("got null")],
    [`"sink://p/c", {}`, has("got a table")],
    [`"sink://p/c", "\\xff"`, "sluice.uri: the key is not UTF-8"],
    [
      `"sink://p/c", (string.format("%99s", ""):gsub(" ", "%0%0%0%0%0%0%0%0"):gsub(" ", "%0%0%0%0%0%0%0%0"))`,
      has("longer than 16 KiB"),
    ],
    [`"p/c", 1`, has('sluice.uri: Bad path "p/c": it must start with sink://')],
  ])("sluice.uri(%s) gives %s", async (given, expected) => {
    expect(await text(`sluice.uri(${given})`)).toEqual(expected);
  });

  it("gives an ObjectId its own kind of key, and text in a JSON Store", async () => {
    const { uri } = parseAddress(`sink://p/c/oid:${HEX}`) as { uri: string };
    const made = `sluice.uri("sink://p/c", sluice.objectid("${HEX}"))`;
    expect(await text(`sluice.uri("sink://p/c", c.oid)`, STORED)).toBe(uri);
    expect(await text(made, STORED)).toBe(uri);
    expect(await text(made)).toBe(`sink://p/c/s:${HEX}`);
  });

  it("gives a UUID the address of the document with that _id", async () => {
    const { uri } = parseAddress(`sink://p/c/uuid:${UUID}`) as { uri: string };
    expect(await text(`sluice.uri("sink://p/c", c.uuid)`, STORED)).toBe(uri);
    expect(await text(`sluice.uri("sink://p/c", sluice.uuid("${UUID}"))`, STORED)).toBe(uri);
  });

  it("spells any text as a canonical address of that key", async () => {
    await fc.assert(
      fc.asyncProperty(fc.string({ unit: "binary" }), async (key) => {
        const uri = await text(`sluice.uri("sink://p/c", i.key)`, { incoming: JSON.stringify({ key }) });
        expect(parseAddress(uri)).toMatchObject({ uri, key: { kind: "string", text: key } });
      }),
    );
  });

  it.each([
    [`sluice.objectid("${HEX.toUpperCase()}")`, `{"$oid":"${HEX}"}`, `"${HEX}"`],
    [`sluice.uuid("${UUID.replaceAll("-", "")}")`, BINARY, `"${UUID}"`],
    [`sluice.datetime(1788080887500)`, `{"$date":"2026-08-30T09:08:07.500Z"}`, `"2026-08-30T09:08:07.5Z"`],
    [
      `sluice.datetime("2026-08-30T11:08:07+02:00")`,
      `{"$date":"2026-08-30T09:08:07Z"}`,
      `"2026-08-30T09:08:07Z"`,
    ],
  ])("%s is stored as %s, or as %s", async (expression, bson, json) => {
    expect(await stored(expression, { dialect: "bson" })).toBe(bson);
    expect(await stored(expression)).toBe(json);
  });

  it.each([
    [`sluice.objectid(c.oid)`, HEX],
    [`sluice.uuid(c.uuid)`, UUID],
    [`"at " .. sluice.datetime(c.at)`, "at 2026-08-30T09:08:07.5Z"],
    [`sluice.objectid("${HEX}") == c.oid`, "true"],
    [`sluice.uuid("${UUID}") == c.oid`, "false"],
    [`sluice.datetime("2026-08-30T09:08:07Z") < c.at`, "true"],
    [`sluice.objectid("abc")`, 'sluice.objectid: "abc" is not 24 hex digits'],
    [`sluice.uuid(c.oid)`, has("sluice.uuid: the argument must be a UUID or 32 hex digits")],
    [`sluice.datetime(1e15)`, has("is no time in milliseconds within the years 0 to 9999")],
    [`sluice.datetime(true)`, has("the time must be milliseconds, RFC 3339 text or a datetime, got true")],
  ])("%s gives %s", async (expression, expected) => {
    expect(await text(expression, STORED)).toEqual(expected);
  });

  it.each([
    ["json", `{"b":1.10,"a":[1,null,{},[]],"é":"\\n"}`],
    ["json", `[1,2.5]`],
    ["json", `"text"`],
    ["json", `false`],
    ["json", `null`],
    ["json", `{"$oid":"x"}`],
    ["bson", `{"$oid":"${HEX}"}`],
    ["bson", `{"n":{"$numberDecimal":"1.50"}}`],
  ] as const)("in %s, decodes and encodes %s", async (dialect, json) => {
    const given = { dialect, incoming: JSON.stringify({ json }) };
    expect(await stored(`sluice.json.decode(i.json)`, given)).toBe(json);
    expect(await text(`sluice.json.encode(sluice.json.decode(i.json))`, given)).toBe(json);
  });

  it.each([
    [`sluice.json.decode(' {"a":{"b":[5]}}').a.b[1]`, "5"],
    [`sluice.json.encode({ b = sluice.decimal("1.50"), a = json.array() })`, `{"a":[],"b":1.50}`],
    [`pcall(sluice.json.decode, "{")`, "false"],
    [`sluice.json.decode("")`, has("sluice.json.decode: ")],
    [`sluice.json.decode('1,"b":2')`, "sluice.json.decode: the text holds more than one value"],
    [`sluice.json.decode(1)`, "sluice.json.decode: the argument must be a string, got 1"],
    [`sluice.json.encode(nil)`, has("got nil")],
    [`pcall(sluice.json.encode, { f = type })`, has('sluice.json.encode: Field "value.f" is a function')],
  ])("%s gives %s", async (expression, expected) => {
    expect(await text(expression)).toEqual(expected);
  });

  it("leaves a document that was encoded as it was, to be changed further", async () => {
    const body = `c.a = 2 local before = sluice.json.encode(c) c.a = nil c.before = before return c`;
    const current = `{"a":1,"long":"${"x".repeat(60)}"}`;
    expect(JSON.parse(await run(body, { current }))).toEqual({
      long: "x".repeat(60),
      before: current.replace("1", "2"),
    });
  });

  it("bounds what one execution decodes", async () => {
    const incoming = JSON.stringify({ json: JSON.stringify("x".repeat(4_000_000)) });
    expect(await run(`while true do sluice.json.decode('{"a":' .. i.json .. "}") end`, { incoming })).toMatch(
      /^RESOURCE_EXHAUSTED: .* decoded more than its limit/,
    );
  });

  it.each([
    [`sluice = 5 return { v = sluice }`, 5],
    [`if not sluice then sluice = { n = 1 } end return { v = sluice.n }`, 1],
    [`print = (print or 0) + 1 return { v = print }`, 1],
    [`function require(name) return #name end return { v = require "four" }`, 4],
    [`local sluice = sluice return { v = #sluice.uri("sink://a/b", 1) }`, 14],
    [
      `local t = { print = 1, --[[ x ]] a = "sluice = 1", -- y\n sluice = 2 } print(sluice.uri) return { v = t.print }`,
      1,
    ],
  ])("lets a program have names of its own: %s", async (body, v) => {
    expect(await run(body)).toBe(JSON.stringify({ v }));
  });

  it("forgets what an execution did to the library", async () => {
    expect(await run(`sluice.uri, sluice.time.floor = nil return {}`)).toBe("{}");
    expect(await text(`type(sluice.uri) .. type(sluice.time.floor)`)).toBe("functionfunction");
  });
});
