import avro from "avsc";
import { serialize } from "bson";
import fc from "fast-check";
import { describe, expect, it, onTestFinished } from "vitest";
import { createCertificates } from "../../support/certificates.js";
import { decoder } from "./decoding.js";
import { framed, startRegistry } from "./registry.js";

const recordOf = (type) => ({ type: "record", name: "Row", fields: [{ name: "v", type }] });
const avroDecoder = (schema, more = {}) =>
  decoder({ format: "avro", schema: "s.avsc", files: { "s.avsc": JSON.stringify(schema) }, ...more });
const encode = (schema, value) => avro.Type.forSchema(schema, { wrapUnions: true }).toBuffer(value);

function long(value) {
  const bytes = [];
  for (
    let rest = BigInt.asUintN(64, (value << 1n) ^ (value >> 63n));
    bytes.length === 0 || rest > 0n;
    rest >>= 7n
  )
    bytes.push(Number(rest & 127n) | (rest > 127n ? 128 : 0));
  return Buffer.from(bytes);
}

describe("a key", () => {
  it.each([
    ["s:{key}", undefined, '"1"', "delete s:%221%22"],
    ["s:{key}", "json", '"1"', "delete s:1"],
    ["i:{key}", "json", "9007199254740993", "delete i:9007199254740993"],
    ["s:{key.a}-{key.b}", undefined, '{"b":2, "a":"x/y"}', "delete s:x%2Fy-2"],
    ["i:{key}", "int64", Buffer.from("fffffffffffffffe", "hex"), "delete i:-2"],
    ["b:{key}", undefined, Buffer.from([0xff, 0xfe]), "delete b:__4"],
    ["i:{key.id}", undefined, '{"id":1.0}', "delete i:1"],
    ["id:{key}", "json", '{"a":1}', "delete o:bW9uZ29kYi92YWx1ZQ:AwwAAAAQYQABAAAAAA"],
    ["s:{key.id}", "bson", Buffer.from(serialize({ id: 5 })), "delete s:5"],
    ["s:{key}", "json", '{"a":1}', /^bad: .*\{key\}, but it is object/],
    ["s:{key}", "json", '1,"more":2', /^bad: The key cannot be read as json/],
    ["s:{key.a}", undefined, "plain", /^bad: The key cannot be read as json/],
    ["s:{key.c}", undefined, '{"a":1}', /^bad: .*no field "c"/],
    ["i:{key}", "int64", "1", /^bad: .*1 bytes, not 8/],
    ["s:{key}", undefined, Buffer.from([0xff]), /^bad: .*not UTF-8/],
    ["s:{value.id}", undefined, "k", /^bad: A null value deletes, but .*\{value.id\}/],
  ])("for %s as %s: %s", async (uri, keyFormat, key, expected) => {
    const line = await decoder({ uri, key_format: keyFormat })(key, null);
    expect(line).toEqual(expected instanceof RegExp ? expect.stringMatching(expected) : expected);
  });
});

describe("a value", () => {
  it.each([
    ["json", "json", '{"n":9007199254740993,"x":1.10}', 'upsert s:k {"n":9007199254740993,"x":1.10}'],
    [
      "json",
      "bson",
      '{"n":18446744073709551615}',
      'upsert s:k {"_id":"k","n":{"$numberDecimal":"18446744073709551615"}}',
    ],
    ["extjson", "json", '{"n":{"$numberLong":"5"}}', 'upsert s:k {"n":5}'],
    ["extjson", "json", '{"at":{"$date":"2026-01-01T00:00:00Z"}}', /^bad: .*"at" is a BSON datetime/],
    ["bson", "json", Buffer.from(serialize({ n: 1 })), 'upsert s:k {"n":1}'],
    ["bson", "bson", Buffer.from(serialize({ n: 1 })).subarray(0, -1), /^bad: .*not valid BSON/],
    ["bson", "bson", Buffer.from([0, 0, 0, 0, 1, 2]), /^bad: .*registry framing \(schema 1\)/],
    ["json", "json", "", /^bad: .*It is empty/],
    ["json", "json", "[1]", /^bad: .*must be a JSON object/],
    ["json", "json", '{"__sink":1}', /^bad: .*reserved/],
    ["json", "bson", '{"_id":"other"}', /^bad: .*"_id"/],
    ["json", "bson", { text: "x".repeat(100_000) }, /^bad: .*larger than the limit/],
  ])("of %s for a Store of %s (%#)", async (format, dialect, value, expected) => {
    const line = await decoder({ format, dialect })("k", value);
    expect(line).toEqual(expected instanceof RegExp ? expect.stringMatching(expected) : expected);
  });

  it("may hold its key as an _id in another spelling", async () => {
    const hex = "65f000000000000000000001";
    const line = await decoder({ uri: "oid:{key.id}", dialect: "bson" })({ id: hex }, { _id: hex, n: 1 });
    expect(line.split(" ")[2]).toBe(`{"_id":{"$oid":"${hex}"},"n":1}`);
  });

  it("is read for a delete only where the address needs it", async () => {
    expect(await decoder({ action: "delete" })("k", "not JSON")).toBe("delete s:k");
    expect(await decoder({ action: "delete", uri: "i:{value.id}" })("k", { id: 4 })).toBe("delete i:4");
  });
});

describe("Avro", () => {
  const logical = (type, logicalType, more = {}) => ({ type, logicalType, ...more });
  const decimal = logical("bytes", "decimal", { precision: 38, scale: 2 });
  const bytes = (hex) => encode("bytes", Buffer.from(hex, "hex"));

  it.each([
    ["long", long(-(2n ** 63n)), "-9223372036854775808"],
    ["long", long(2n ** 53n + 1n), "9007199254740993"],
    ["float", encode("float", 0.1), "0.1"],
    ["double", encode("double", 1), "1.0"],
    [["null", "int", "long"], Buffer.from([2, 6]), "3"],
    [["null", "string"], Buffer.from([0]), "null"],
    [{ type: "enum", name: "E", symbols: ["A", "B"] }, Buffer.from([2]), '"B"'],
    [{ type: "array", items: "boolean" }, Buffer.from([3, 4, 1, 0, 2, 1, 0]), "[true,false,true]"],
    [
      { type: "map", values: "int" },
      Buffer.from("\x06\x02b\x02\x021\x04\x12__proto__\x06\x00"),
      '{"b":1,"1":2,"__proto__":3}',
    ],
    ["bytes", bytes("0102"), '"AQI="', '{"$binary":{"base64":"AQI=","subType":"00"}}'],
    [decimal, bytes("f83a"), "-19.90", '{"$numberDecimal":"-19.90"}'],
    [logical("int", "date"), long(-1n), '"1969-12-31"'],
    [logical("int", "date"), long(2n ** 31n - 1n), "2147483647", '{"$numberLong":"2147483647"}'],
    [logical("long", "time-micros"), long(3_600_000_001n), '"01:00:00.000001"'],
    [
      logical("long", "timestamp-millis"),
      long(1500n),
      '"1970-01-01T00:00:01.500Z"',
      '{"$date":"1970-01-01T00:00:01.500Z"}',
    ],
    [["null", logical("long", "timestamp-micros")], Buffer.from([2, 1]), '"1969-12-31T23:59:59.999999Z"'],
    [
      logical("long", "timestamp-nanos"),
      long(1_700_000_000_123_456_789n),
      '"2023-11-14T22:13:20.123456789Z"',
    ],
    [logical("long", "local-timestamp-millis"), long(0n), '"1970-01-01T00:00:00.000"'],
    [{ type: "int", "connect.name": "io.debezium.time.Date" }, long(1n), '"1970-01-02"'],
    [
      logical("fixed", "uuid", { name: "U", size: 16 }),
      Buffer.alloc(16, 0xab),
      '"abababab-abab-abab-abab-abababababab"',
    ],
    [logical("string", "unheard-of"), encode("string", "é"), '"é"'],
  ])("keeps %j exact", async (type, encoded, json, extended = json) => {
    expect(await avroDecoder(recordOf(type))("k", encoded)).toBe(`upsert s:k {"v":${json}}`);
    expect(await avroDecoder(recordOf(type), { dialect: "bson" })("k", encoded)).toBe(
      `upsert s:k {"_id":"k","v":${extended}}`,
    );
  });

  it.each([
    ["string", Buffer.from([10, 97]), /"v" .*ends too soon/],
    ["int", Buffer.from([2, 2]), /1 bytes are left over/],
    ["int", Buffer.from([0, 0, 0, 0, 1, 2]), /registry framing/],
    ["string", Buffer.from([2, 0xff]), /"v" .*not UTF-8/],
    [["null", "int"], Buffer.from([8]), /choice 4 of 2/],
    [{ type: "array", items: "null" }, long(2n ** 30n), /claims 1073741824 items/],
    [["null", "Row"], Buffer.alloc(5000, 2), /nested more than 20/],
    [decimal, bytes("7f".repeat(16)), /"v" .*34 digits/],
  ])("names what is wrong with %j", async (type, encoded, expected) => {
    expect(await avroDecoder(recordOf(type), { dialect: "bson" })("k", encoded)).toMatch(expected);
  });

  it("answers any bytes with an operation or a reason", async () => {
    const union = [
      "null",
      "long",
      "double",
      "string",
      decimal,
      { type: "map", values: "Row" },
      { type: "array", items: "Row" },
    ];
    const decode = avroDecoder(recordOf(union));
    const byte = fc.oneof(fc.nat(14), fc.nat(255));
    await fc.assert(
      fc.asyncProperty(fc.array(byte, { maxLength: 30 }), async (list) => {
        expect(await decode("k", Buffer.from(list))).toMatch(/^(upsert s:k \{|bad: The value)/);
      }),
      { numRuns: 2000 },
    );
  });

  it("takes a schema whose default the library would refuse", async () => {
    const schema = {
      type: "record",
      name: "Row",
      fields: [{ name: "v", type: ["int", "null"], default: null }],
    };
    expect(await avroDecoder(schema)("k", Buffer.from([0, 2]))).toBe('upsert s:k {"v":1}');
  });
});

describe("a schema registry", () => {
  const inner = { type: "record", name: "shop.Inner", fields: [{ name: "n", type: "int" }] };
  const answers = {
    "/schemas/ids/1": {
      schema: JSON.stringify(recordOf("shop.Inner")),
      references: [{ name: "shop.Inner", subject: "shop/inner", version: 3 }],
    },
    "/subjects/shop%2Finner/versions/3": { schema: JSON.stringify(inner) },
    "/schemas/ids/2": { schema: '"long"' },
    "/schemas/ids/3": { schema: "message M {}", schemaType: "PROTOBUF" },
    "/schemas/ids/4": { schema: '{"type":"nothing"}' },
  };
  const value = framed(1, Buffer.from([2]));
  const through = (registry, more = {}) => decoder({ format: "avro", registry, ...more });

  it("is asked once for each schema of keys and values, over TLS and with credentials", async () => {
    const certificates = await createCertificates();
    onTestFinished(() => certificates.remove());
    const { ca, cert, key } = certificates;
    const { url, requests } = await startRegistry(answers, { cert, key });
    const decode = through({ url, username: "me", password: "a:b", tls: { ca } });
    expect(await Promise.all([decode(framed(2, long(7n)), value), decode("text", value)])).toEqual([
      'upsert s:7 {"v":{"n":1}}',
      'upsert s:text {"v":{"n":1}}',
    ]);
    expect(requests.map(({ headers }) => headers.authorization)).toEqual(
      Array(3).fill(`Basic ${btoa("me:a:b")}`),
    );
    expect(await through({ url })("k", value)).toMatch(/^outage: .*certificate/);
  });

  it.each([2 ** 31, 2 ** 32 - 1])("is not asked for the id %d, which cannot exist", async (id) => {
    const registry = await startRegistry(answers);
    registry.status = 404;
    const decode = through({ url: registry.url });
    const impossible = framed(id, Buffer.from([2]));
    expect(await decode("k", impossible)).toMatch(/^bad: .*no id is over/);
    expect(await decode(impossible, null)).toMatch(/^bad: .*no id is over/);
    expect(registry.requests).toEqual([]);
  });

  it.each([401, 404, 429, 500, 200, "silent"])("that answers %s is an outage", async (status) => {
    const registry = await startRegistry(answers);
    registry.status = status;
    const decode = through({ url: registry.url, ...(status === "silent" && { timeoutMs: 50 }) });
    expect(await decode("k", value)).toMatch(/^outage: The schema registry at http/);
  });

  it.each([
    [framed(9, Buffer.alloc(0)), /does not have schema 9/],
    [framed(3, Buffer.alloc(0)), /"PROTOBUF", not Avro/],
    [framed(4, Buffer.alloc(0)), /Schema 4 is not valid Avro/],
    [framed(2, long(1n)), /must be a record or a map/],
    [Buffer.from("{}"), /lacks registry framing/],
  ])("proves a record bad (%#)", async (bytes, expected) => {
    const line = await through(await startRegistry(answers))("k", bytes);
    expect(line).toMatch(/^bad: /);
    expect(line).toMatch(expected);
  });

  it("serves Debezium's Avro too", async () => {
    const fields = [
      { name: "after", type: ["null", inner] },
      { name: "op", type: "string" },
    ];
    const envelope = { type: "record", name: "Envelope", fields };
    const registry = await startRegistry({
      "/schemas/ids/1": { schema: JSON.stringify(envelope) },
      "/schemas/ids/2": { schema: JSON.stringify(inner) },
    });
    const decode = through(registry, { format: "debezium", uri: "i:{value.n}" });
    const key = framed(2, encode(inner, { n: 4 }));
    const event = framed(1, encode(envelope, { after: { "shop.Inner": { n: 4 } }, op: "c" }));
    expect([await decode(key, event), await decode(key, null)]).toEqual(['upsert i:4 {"n":4}', "delete i:4"]);
  });
});

describe("Debezium", () => {
  const PLACEHOLDER = "__debezium_unavailable_value";
  const decode = decoder({ format: "debezium", uri: "i:{value.id}" });

  it.each([
    [
      { id: 1 },
      { op: "c", after: { id: 1, schema: 1, payload: 2 } },
      'upsert i:1 {"id":1,"schema":1,"payload":2}',
    ],
    [null, { schema: null, payload: { op: "r", after: { id: 1 } } }, 'upsert i:1 {"id":1}'],
    [null, { op: "d", before: { id: 1 } }, "delete i:1"],
    [{ schema: {}, payload: { id: 1 } }, { op: "d", before: null }, "delete i:1"],
    [{ id: 1 }, { schema: null, payload: null }, "delete i:1"],
    [{ other: 1 }, null, "nothing: "],
    [null, { op: "m", message: {} }, "nothing: "],
    [null, { op: "d" }, /^bad: The address needs \{value.id\}/],
    [null, { id: 1 }, /^bad: .*no "op".*format: json/],
    [null, { op: "x" }, /^bad: .*"x"/],
  ])("%j, %j", async (key, value, expected) => {
    expect(await decode(key, value)).toEqual(
      expected instanceof RegExp ? expect.stringMatching(expected) : expected,
    );
  });

  it("gives columns the types of the envelope's schema", async () => {
    const fields = [
      { field: "free", type: "struct", name: "io.debezium.data.VariableScaleDecimal" },
      { field: "days", type: "array", items: { type: "int32", name: "io.debezium.time.Date" } },
      {
        field: "plain",
        type: "bytes",
        name: "org.apache.kafka.connect.data.Decimal",
        parameters: { scale: "1" },
      },
    ];
    const schema = { type: "struct", fields: [{ field: "after", type: "struct", fields }] };
    const after = { id: 1, free: { scale: 3, value: "BQ==" }, days: [0, null], plain: 1.5 };
    expect(await decode(null, { schema, payload: { op: "c", after } })).toBe(
      'upsert i:1 {"id":1,"free":0.005,"days":["1970-01-01",null],"plain":1.5}',
    );
  });

  it.each([
    [PLACEHOLDER],
    [btoa(PLACEHOLDER)],
    [[PLACEHOLDER]],
    [[...Buffer.from(PLACEHOLDER)]],
    [{ [PLACEHOLDER]: PLACEHOLDER }],
    [["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]],
  ])("keeps the column that holds %j, and hides it from a program", async (big) => {
    const event = { op: "u", after: { id: 1, big } };
    expect(await decode(null, event)).toBe(`merge i:1 {"id":1,"big":"${PLACEHOLDER}"}`);
    const merging = decoder({ format: "debezium", uri: "i:{value.id}", action: "merge", program: {} });
    expect(await merging(null, event)).toBe('merge i:1 {"id":1}');
  });

  it("takes only the configured placeholder for one, and only alone", async () => {
    const custom = decoder({ format: "debezium", uri: "i:{value.id}", unavailable_value: "hex:3f3f" });
    expect(await custom(null, { op: "u", after: { id: 1, big: "??" } })).toMatch(/^merge /);
    const after = { id: 1, list: ["??", "more"], numbers: [63], map: { a: "??" }, text: PLACEHOLDER };
    expect(await custom(null, { op: "u", after })).toMatch(/^upsert /);
  });
});
