import { serialize } from "bson";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { formatOfEncoding } from "../../../src/actors/sources/formats/catalog.js";
import { parseAddress } from "../../../src/model/address.js";
import { valueToJson } from "../../../src/model/codec/json-writer.js";
import { decoder, fixture, java, like, readersOf } from "./decoding.js";
import { framed, startRegistry } from "./registry.js";

const hex = (text) => Buffer.from(text, "hex");
const PLACEHOLDER = "__debezium_unavailable_value";
const ORDERS = { format: "protobuf", schema: "shop/order.proto" };
const ROWS = { format: "avro", schema: "row.avsc" };
const GUID = "00000000-0000-0000-0000-000000000003";
const note = { type: "record", name: "Note", fields: [{ name: "n", type: "int" }] };
const envelope = (fields, payload) => ({ schema: { type: "struct", fields }, payload });

const startShop = () =>
  startRegistry({
    "/schemas/ids/1": { schemaType: "JSON", schema: "{}" },
    "/schemas/ids/2": {
      schemaType: "PROTOBUF",
      schema: fixture("shop/order.proto"),
      references: [{ name: "shop/common.proto", subject: "common", version: 1 }],
    },
    "/subjects/common/versions/1": { schemaType: "PROTOBUF", schema: fixture("shop/common.proto") },
    "/schemas/ids/3": { schema: JSON.stringify(note) },
    [`/schemas/guids/${GUID}`]: { schema: JSON.stringify(note) },
    "/schemas/ids/4?subject=in-value": {
      subject: ":.other:in-value",
      schema: '"Note"',
      references: [{ name: "Note", subject: "note", version: 1 }],
    },
    "/subjects/%3A.other%3Anote/versions/1": { schema: JSON.stringify(note) },
    "/schemas/ids/5": {
      schemaType: "PROTOBUF",
      schema: `syntax = "proto3"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
        import "google/protobuf/descriptor.proto"; extend google.protobuf.FieldOptions { bool secret = 5000; }
        message M {
          confluent.type.Decimal price = 1 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }];
          repeated TagsEntry tags = 2 [(secret) = true];
          message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; }
        }`,
    },
  });

describe("Java's serialisers", () => {
  it.each([
    ["int16", "int16be", "-2"],
    ["int32", "INT32BE", "42"],
    ["int64", "int64be", "9007199254740993"],
    ["float32", "float32be", "0.1"],
    ["float64", "float64be", "-2.5"],
    ["boolean", "boolean", "true"],
    ["uuid", "uuid", "00000000-0000-0001-0000-000000000002"],
    ["string", "stringbytes", "gr%C3%B6%C3%9Fe"],
  ])("%s, which SQL calls %s, fills an address as a key and as a header", async (format, encoding, text) => {
    expect(formatOfEncoding(encoding)).toEqual({ format });
    const decode = decoder({ key_format: format, header_format: format, uri: "s:{key}_{header.h}" });
    expect(await decode(java[format], null, { h: java[format] })).toBe(`delete s:${text}_${text}`);
  });

  it("names a message in an encoding, and no format that is unknown", () => {
    expect(formatOfEncoding("protobuf:shop.Order")).toEqual({ format: "protobuf", message: "shop.Order" });
    expect(formatOfEncoding("constructor")).toBeUndefined();
  });
});

describe("Kafka Connect's JSON", () => {
  it.each(["connect row", "connect row, numeric"])("gives %s its types, each time", async (name) => {
    const decode = decoder({ format: "connect", dialect: "bson", uri: "i:{key}" });
    const row =
      'upsert i:7 {"_id":7,"id":{"$numberLong":"1"},"price":{"$numberDecimal":"12345678901234567890.50"},' +
      '"ratio":10000000000.0,"at":{"$date":"1970-01-01T00:00:01.500Z"},"day":"1970-01-02",' +
      '"raw":{"$binary":{"base64":"AQI=","subType":"00"}},"byNumber":[[7,{"$numberDecimal":"0.5"}]],"none":null}';
    const untyped = (line) => line.replace('{"_id":{"$numberLong":"7"}', '{"_id":7');
    expect(untyped(await decode(java["connect int64"], java[name]))).toBe(row);
    expect(untyped(await decode("7", java[name]))).toBe(row);
  });

  it.each([
    ["connect string", '"a"'],
    ["connect int64", "7"],
    ["connect array", "[1.5]"],
  ])("reads a payload that is no object: %s", async (name, json) => {
    const { value } = await readersOf({ format: "connect" });
    const { bytes, type, valueStart } = value.read(
      java[name],
      { dialect: "json", maxDepth: 5, maxBytes: 99 },
      {},
    );
    expect(valueToJson(bytes, type, valueStart, "json")).toBe(json);
    expect(await decoder({ format: "connect" })("k", java[name])).toMatch(/^bad: .*must be a JSON object/);
  });

  it("deletes on a null payload, and keeps a column that Debezium did not send", async () => {
    const decode = decoder({ format: "connect", uri: "i:{key.id}" });
    const key = envelope([{ field: "id", type: "int32" }], { id: 2 });
    const days = { field: "days", type: "array", items: { type: "int32", name: "io.debezium.time.Date" } };
    const row = envelope([days], { days: [...Buffer.from(PLACEHOLDER)] });
    expect(await decode(key, envelope([], null))).toBe("delete i:2");
    expect(await decode(key, row)).toBe(`merge i:2 {"days":"${PLACEHOLDER}"}`);
    expect(await decode(key, row, { "__debezium.oldkey": Buffer.from("{}") })).toMatch(
      /^bad: .*"days".*REPLICA IDENTITY FULL/,
    );
  });
});

describe("Protobuf", () => {
  const order =
    '{"order_id":9007199254740993,"state":"PAID","lines":[{"sku":"a","count":-1},{"sku":"","count":0}],' +
    '"stock":{"a":0},"names":{"-5":"x"},"voucher":0,"note":"","place":{"city":"Bern"}}';

  it.each([
    ["Order", "0202", order],
    ["Order.Line", "040200", '{"sku":"a","count":2}'],
    ["Key", "00", '{"id":7}'],
    [
      "Numbers",
      "0204",
      '{"huge":18446744073709551615,"wide":4294967295,"low":-9223372036854775808,"ratio":0.1,"whole":2.0,' +
        '"flag":true,"raw":"AQI=","packed":[1,-1]}',
    ],
    [
      "Known",
      "0206",
      '{"at":"1969-12-31T23:59:59.123456789Z","took":"-1.500s","zero":0,"extra":{"a":[1.0,null,"x",{"b":false}]},' +
        '"mask":"a.b,c","detail":{"@type":"type.googleapis.com/shop.Key","id":7}}',
    ],
  ])("reads %s by a file, and by a registry with the indexes %s", async (message, indexes, json) => {
    const bytes = java[`protobuf ${message}`];
    expect(await decoder({ ...ORDERS, message })("k", bytes)).toBe(`upsert s:k ${json}`);
    const decode = decoder({ format: "protobuf", registry: await startShop(), uri: "i:{key.id}" });
    const key = framed(2, Buffer.concat([hex("00"), java["protobuf Key"]]));
    expect(await decode(key, framed(2, Buffer.concat([hex(indexes), bytes])))).toBe(`upsert i:7 ${json}`);
    expect(await decode(key, bytes, { __value_schema_id: framed(2, hex(indexes)) })).toBe(
      `upsert i:7 ${json}`,
    );
  });

  it.each([
    [
      { message: "shop.Order" },
      "",
      'upsert s:k {"order_id":0,"state":"NEW","lines":[],"stock":{},"names":{}}',
    ],
    [{ message: "Order" }, "1009", /"state":9/],
    [{ message: "Order" }, "4205", /^bad: .*does not fit the message Order/],
    [{ message: "Order" }, "4201ff", /^bad: .*does not fit the message Order/],
    [{}, "", /^schema: needs `message` .*shop.Key, shop.Order/],
    [{ files: { "shop/order.proto": "message {" } }, "", /^schema: is no Protobuf schema/],
    [
      { files: { "shop/order.proto": 'syntax = "proto3"; import "gone.proto"; message M { Gone g = 1; }' } },
      "",
      /^schema: .*"gone.proto" was not found/,
    ],
  ])("with %j and the bytes %j", async (settings, bytes, expected) => {
    expect(await decoder({ ...ORDERS, ...settings })("k", hex(bytes))).toEqual(like(expected));
  });

  it("warns of fields that the schema lacks", async () => {
    const warnings = [];
    await decoder({ ...ORDERS, message: "Key", warnings })("k", java["protobuf Order"]);
    expect(warnings).toEqual([expect.stringContaining("Check `schema` and `message`")]);
  });
});

describe("a record names its schema", () => {
  const written = {
    avro: ["/schemas/ids/3", '{"n":1}'],
    json: ["/schemas/ids/1", '{"n":1}'],
    Key: ["/schemas/ids/2", '{"id":7}'],
    Order: [
      "/schemas/ids/2",
      '{"order_id":1,"state":"NEW","lines":[],"stock":{},"names":{},"place":{"city":"Bern"}}',
    ],
    Line: ["/schemas/ids/2", '{"sku":"a","count":2}'],
  };

  it.each(JSON.parse(fixture("framed.json")))(
    "as Confluent's serialiser does for $name, in a $place",
    async ({ name, format, path, value, headers }) => {
      const [schema, json] = written[name];
      const { answers } = await startShop();
      const common = "/subjects/common/versions/1";
      const registry = await startRegistry({ [path]: answers[schema], [common]: answers[common] });
      const given = Object.fromEntries(Object.entries(headers).map(([key, text]) => [key, hex(text)]));
      expect(await decoder({ format, registry })("k", hex(value), given)).toBe(`upsert s:k ${json}`);
    },
  );

  it.each([
    ["json", "00000000017b226e223a317d", {}, '{"n":1}'],
    ["avro", "00000000000000000302", {}, '{"n":1}'],
    ["avro", "02", { "apicurio.value.globalId": hex("0000000000000003") }, '{"n":1}'],
    ["avro", "02", { "apicurio.value.contentId": hex("0000000000000003") }, '{"n":1}'],
    ["avro", "02", { __value_schema_id: hex(`01${GUID.replaceAll("-", "")}`) }, '{"n":1}'],
    ["avro", "000000000402", {}, '{"n":1}'],
    ["protobuf", "000000000000000002050a034b65790807", {}, '{"id":7}'],
    ["protobuf", "0000000005000a060a0204e2180212050a01611001", {}, '{"price":12.50,"tags":{"a":1}}'],
  ])("as %s in %s and %j", async (format, bytes, headers, json) => {
    const decode = decoder({ format, registry: await startShop() });
    expect(await decode("k", hex(bytes), headers)).toBe(`upsert s:k ${json}`);
  });
});

describe("types", () => {
  const ratio = { field: "ratio", type: "struct", name: "io.debezium.data.VariableScaleDecimal" };

  it.each([
    [{}, /^bad: .*"long" .*`decimals: round`/],
    [{ decimals: "round" }, /"größe":3,.*"long":\{"\$numberDecimal":"1\.3{33}"\}/],
    [{ decimals: "string" }, /"at":"2020-01-01T00:00:00.000001Z",.*"long":"1\.3{40}"/],
    [
      { decimals: "double", timestamps: "datetime" },
      /"at":\{"\$date":"2020-01-01T00:00:00Z"\},"zoned":\{"\$date":"2020-01-01T00:00:00.123Z"\},"long":1\.3{16},/,
    ],
  ])("follow %j", async (settings, expected) => {
    expect(await decoder({ ...ROWS, dialect: "bson", ...settings })("k", java["avro row"])).toMatch(expected);
  });

  it.each([
    [{ dialect: "bson" }, '{"$numberDouble":"NaN"}', 0],
    [{}, '"NaN"', 1],
    [{ non_finite: "text" }, '"NaN"', 0],
    [{ non_finite: "drop" }, "null", 0],
  ])("NaN under %j", async (settings, json, warned) => {
    const warnings = [];
    const line = await decoder({ format: "connect", warnings, ...settings })("k", java["connect NaN"]);
    expect([line.endsWith(`"v":${json}}`), warnings.length]).toEqual([true, warned]);
  });

  it("give a whole decimal a fraction in JSON, but never move an address", async () => {
    const value = envelope([ratio], { ratio: { scale: 0, value: "BQ==" } });
    const decode = (settings) =>
      decoder({ format: "connect", uri: "i:{value.ratio}", ...settings })(null, value);
    expect(await decode({})).toBe('upsert i:5 {"ratio":5.0}');
    expect(await decode({ decimals: "double" })).toBe('upsert i:5 {"ratio":5.0}');
  });

  it("are not given to a placeholder in Avro", async () => {
    const decode = decoder({ ...ROWS, unavailable_value: PLACEHOLDER });
    expect(await decode("k", java["avro row"])).toMatch(/^upsert .*"days":\["2026-01-02","2026-01-03"\]/);
    expect(await decode("k", java["avro placeholder"])).toMatch(
      new RegExp(`^merge .*"days":"${PLACEHOLDER}"`),
    );
  });
});

describe("Debezium's MongoDB connector", () => {
  const OBJECT_ID = parseAddress("sink://db/a/b/oid:0123456789abcdef01234567").uri.split("/").at(-1);

  it.each([
    ["oid", "oid:{key.id}", OBJECT_ID, `delete ${OBJECT_ID}`],
    ["long", "i:{key.id}", "i:5", "delete i:5"],
    ["string", "s:{value._id}", "s:a", "nothing: "],
  ])("with an _id that is a %s", async (id, uri, address, tombstone) => {
    const decode = decoder({ format: "debezium", dialect: "bson", uri });
    const key = java[`mongo key ${id}`];
    const created = await decode(key, java[`mongo create ${id}`]);
    expect(created).toContain(`upsert ${address} `);
    expect(created).toContain(
      '"at":{"$date":"1970-01-01T00:00:01.500Z"},"price":{"$numberDecimal":"9.90"},' +
        '"raw":{"$binary":{"base64":"AQI=","subType":"00"}},"ratio":2.0}',
    );
    expect(await decode(key, java["mongo bare u"])).toMatch(/^bad: .*change_streams_update_full/);
    expect(await decode(key, java["mongo bare d"])).toBe(`delete ${address}`);
    expect(await decode(key, null)).toBe(tombstone);
  });

  it("gives a Store of JSON plain values", async () => {
    const decode = decoder({ format: "debezium", uri: "s:{key.id}" });
    expect(await decode(java["mongo key string"], java["mongo create string"])).toContain(
      '"at":"1970-01-01T00:00:01.500Z","price":9.90,"raw":"AQI=","ratio":2.0}',
    );
  });
});

describe("a record of another format", () => {
  const event = { op: "c", before: null, after: { n: 1 } };
  const records = {
    json: { n: 1 },
    bson: Buffer.from(serialize({ n: 1 })),
    connect: envelope([{ field: "n", type: "int32" }], { n: 1 }),
    debezium: event,
    "debezium in an envelope": envelope([], event),
    CloudEvents: { specversion: "1.0", iodebeziumop: "c", data: event },
    "framed JSON": framed(1, Buffer.from('{"n":1}')),
    "framed Avro": framed(3, hex("02")),
    "framed Protobuf": framed(2, Buffer.concat([hex("00"), java["protobuf Key"]])),
  };
  const configured = ["json", "extjson", "bson", "connect", "debezium", "avro", "protobuf"];

  it.each(Object.keys(records))("is read once the advice is followed: %s", async (name) => {
    const registry = await startShop();
    for (const format of configured) {
      let settings = { format, ...((format === "avro" || format === "protobuf") && { registry }) };
      let line;
      // A Debezium source is first told to give a registry, and only then can it see that a row is no event.
      for (let step = 0; step < 3; step++) {
        const warnings = [];
        line = await decoder({ ...settings, warnings })("5", records[name]);
        const advice = /`format: (\w+)`(, with a `registry`)?/.exec(warnings[0] ?? line);
        if (!advice) break;
        const keepsRegistry = advice[2] ?? (settings.registry && name.startsWith("framed"));
        settings = { format: advice[1], ...(keepsRegistry && { registry }) };
      }
      expect(line, `from ${format}`).toMatch(/^upsert s:5 \{"(n":1|id":7)\}$/);
    }
  });

  it.each([
    [{}, "k", { at: { $date: "2026-01-01T00:00:00Z" } }, "`format: extjson`"],
    [{}, "k", { body: PLACEHOLDER }, "`unavailable_value: "],
    [
      { format: "connect" },
      "k",
      envelope([{ field: "v", type: "array", items: { type: "double" } }], { v: null }),
      "`REPLICA IDENTITY FULL`",
    ],
    [{}, java.int32, {}, "control bytes and looks like a number of Java's IntegerSerializer"],
    [{}, hex("00000000090261"), {}, "`key_format: avro`, with a `registry`"],
    [{}, java["connect string"], {}, "`key_format: connect`"],
    [{ ...ROWS, dialect: "bson", decimals: "round" }, "k", java["avro row"], "`timestamps: datetime`"],
  ])("that is stored without failing is warned of once (%#)", async (settings, key, value, advice) => {
    const warnings = [];
    const decode = decoder({ ...settings, warnings });
    expect([await decode(key, value), await decode(key, value)]).toEqual(Array(2).fill(like(/^upsert/)));
    expect(warnings).toEqual([expect.stringContaining(advice)]);
  });

  it("as a key is told its key_format", async () => {
    expect(await decoder()(hex("000000c8"), {})).toMatch(/^bad: .*`key_format: int32`/);
    expect(await decoder({ key_format: "int32" })(hex("000000c8"), {})).toBe("upsert s:200 {}");
    expect(await decoder({ key_format: "int64" })(java.int32, {})).toMatch(/^bad: .*`key_format: int32`/);
    expect(await decoder({ uri: "i:{key.id}" })(envelope([], { id: 1 }), {})).toMatch(
      /`key_format: connect`/,
    );
  });
});

describe("a damaged record", () => {
  it.each([
    [{ format: "connect" }, "connect row"],
    [{ format: "debezium" }, "mongo create string"],
    [{ ...ORDERS, message: "Order" }, "protobuf Order"],
    [{ ...ORDERS, message: "Known" }, "protobuf Known"],
    [{ ...ROWS, decimals: "round", unavailable_value: PLACEHOLDER }, "avro placeholder"],
  ])("of %j gives an operation or a reason", async (settings, name) => {
    const decode = decoder({ ...settings, dialect: "bson" });
    const edits = fc.array(fc.tuple(fc.nat(java[name].length - 1), fc.nat(255)), {
      minLength: 1,
      maxLength: 3,
    });
    await fc.assert(
      fc.asyncProperty(edits, async (list) => {
        const bytes = Buffer.from(java[name]);
        for (const [at, byte] of list) bytes[at] = byte;
        expect(await decode("a", bytes)).toMatch(/^(upsert|merge|delete|bad|nothing)/);
      }),
      { numRuns: 500 },
    );
  });
});
