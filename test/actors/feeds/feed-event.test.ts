import { deserialize } from "bson";
import { describe, expect, test } from "vitest";
import { EventEncoder } from "../../../src/actors/feeds/feed-event.js";
import { parseInjectors } from "../../../src/actors/feeds/injectors.js";
import { parseKey } from "../../../src/model/address.js";
import { documentFromJson } from "../../../src/model/codec/json-reader.js";

const TEXT_KEY = { kind: "string", text: "a b" };
const OID = "0123456789abcdef01234567";
const OID_KEY = { kind: "opaque", type: "mongodb/object-id", bytes: Buffer.from(OID, "hex") };
const TYPED =
  `{"_id":"a b","at":{"$date":"2030-01-02T03:04:05.006Z"},"ref":{"$oid":"${OID}"},` +
  '"raw":{"$binary":{"base64":"AQI=","subType":"00"}},"sum":{"$numberDecimal":"1.10"},"big":9007199254740993,"one":1.0}';

function encode(
  json,
  { dialect = "bson", key = TEXT_KEY, inject, keyEncoding = "string", valueEncoding = "json" } = {},
) {
  const injectors = inject && parseInjectors(inject, Object.keys(inject), keyEncoding);
  return new EventEncoder({ keyEncoding, valueEncoding, injectors }, dialect, !inject).event(
    key,
    documentFromJson(json, dialect),
  );
}

test.each([
  ["uuid:0b6f1c5e111142228333444455556666", "string", "0b6f1c5e-1111-4222-8333-444455556666"],
  ["uuid:0b6f1c5e111142228333444455556666", "json", '"0b6f1c5e-1111-4222-8333-444455556666"'],
  ["uuid:30313233343536373839616263646566", "bytes", "0123456789abcdef"],
  ['id:{"t":"a","n":1}', "json", '{"t":"a","n":1}'],
  ['id:{"t":"a","n":1}', "string", '{"t":"a","n":1}'],
  ['id:{"$date":0}', "string", "1970-01-01T00:00:00Z"],
  ['id:{"$minKey":1}', "json", '{"$minKey":1}'],
])("the key %s as %s is %s", (typed, keyEncoding, expected) =>
  expect(String(encode("{}", { key: parseKey(typed), keyEncoding }).key)).toBe(expected),
);

describe("values", () => {
  test("json turns BSON types into text, keeps every digit, and leaves _id to the key", () => {
    expect(String(encode(TYPED).value)).toBe(
      `{"at":"2030-01-02T03:04:05.006Z","ref":"${OID}","raw":"AQI=","sum":1.10,"big":9007199254740993,"one":1.0}`,
    );
  });

  test("extjson and bson keep the document as it is", () => {
    expect(String(encode(TYPED, { valueEncoding: "extjson" }).value)).toBe(TYPED);
    expect(encode(TYPED, { valueEncoding: "bson" }).value).toEqual(documentFromJson(TYPED, "bson"));
  });

  test("a JSON Store's document goes out unchanged as json, and as standard BSON", () => {
    const json = '{"_id":1,"2":1.10,"1":{"$date":5}}';
    expect(String(encode(json, { dialect: "json" }).value)).toBe(json);
    expect(deserialize(encode(json, { dialect: "json", valueEncoding: "bson" }).value)).toEqual(
      JSON.parse(json),
    );
  });

  test.each([
    ['{"a":[{"b":{"$numberDouble":"NaN"}}]}', /b.*NaN/],
    ['{"t":{"$timestamp":{"t":1,"i":2}}}', /"t".*timestamp/],
  ])("%s has no plain JSON, and the field is named", (json, message) => {
    expect(encode(json).message).toMatch(message);
  });
});

test.each([
  ["string", TEXT_KEY, Buffer.from("a b")],
  ["string", OID_KEY, Buffer.from(OID)],
  ["string", { kind: "int64", value: -7n }, Buffer.from("-7")],
  ["json", TEXT_KEY, Buffer.from('"a b"')],
  ["int64", { kind: "int64", value: 258n }, Buffer.from([0, 0, 0, 0, 0, 0, 1, 2])],
  ["bytes", { kind: "bytes", bytes: Buffer.from([0, 255]) }, Buffer.from([0, 255])],
])("key_encoding: %s of %o", (keyEncoding, key, expected) => {
  expect(encode("{}", { key, keyEncoding }).key).toEqual(expected);
});

describe("inject", () => {
  test("puts fields in the key, in paths of the value and in headers", () => {
    const inject = {
      id: "key",
      sum: "value.Account.Balance",
      gone: "value.Gone",
      at: "header.updated",
      none: "header.none",
    };
    const event = encode('{"id":5,"sum":1.5,"at":{"$date":"2030-01-02T03:04:05.006Z"},"none":null}', {
      inject,
      keyEncoding: "int64",
    });
    expect([event.key.readBigInt64BE(), String(event.value)]).toEqual([5n, '{"Account":{"Balance":1.5}}']);
    expect(event.headers).toEqual({ updated: Buffer.from("2030-01-02T03:04:05.006Z") });
  });

  test("builds a key of several fields, and takes one field as the whole value", () => {
    const event = encode('{"a":1,"b":"x","c":[2]}', {
      inject: { a: "key.a", b: "key.b", c: "value" },
      keyEncoding: "json",
    });
    expect([String(event.key), String(event.value)]).toEqual(['{"a":1,"b":"x"}', "[2]"]);
  });

  test.each([
    ["{}", "string", /"id".*no value/],
    ['{"id":"x"}', "int64", /"id".*string.*int64/],
    ['{"id":{}}', "string", /"id".*object/],
  ])("a key of %s under %s fails", (json, keyEncoding, message) => {
    expect(encode(json, { inject: { id: "key" }, keyEncoding }).message).toMatch(message);
  });

  test.each([
    [{ a: "key" }, /"b" has no injector/],
    [{ a: "key", b: "value.b", c: "value.c" }, /"c".*not selected/],
    [{ a: "key", b: "key" }, /another field/],
    [{ a: "value.x", b: "value.x.y" }, /another field/],
    [{ a: "header.h", b: "header.h" }, /another field/],
    [{ a: "key.a", b: "value.b" }, /key_encoding: json/],
    [{ a: "body.a", b: "value.b" }, /no place/],
    [{ a: "header.sluice-flush", b: "value.b" }, /Sluice's own/],
  ])("%o is refused", (inject, message) => {
    expect(parseInjectors(inject, ["a", "b"], "string").message).toMatch(message);
  });
});
