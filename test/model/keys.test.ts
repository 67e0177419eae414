import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { addressIn, inputOf } from "../../src/client/keys.js";
import { escapeSegment, keySegment, keyText, parseAddress } from "../../src/model/address.js";
import { BsonWalker } from "../../src/model/codec/bson-walker.js";
import { documentFromJson } from "../../src/model/codec/json-reader.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import { canBeId, keyOfId, VALUE_TYPE } from "../../src/model/document-id.js";
import { checkMergeResult, prepareMergeInput, preparePut } from "../../src/model/document-rules.js";
import { Failure } from "../../src/model/failure.js";
import { UriTemplate } from "../../src/model/uri-template.js";
import { bsonDocument, fuzz, good, messageOf } from "./arbitraries.js";
import { rulesOf } from "./contexts.js";

const HEX = "65f000000000000000000001";
const UUID = "0b6f1c5e-1111-4222-8333-444455556666";
const decimal = (text: string) => `{"$numberDecimal":"${text}"}`;
const parsed = (typed: string) => parseAddress(`sink://x/a/${escapeSegment(typed)}`);
const keyOf = (typed: string) => good(parsed(typed)).key;

describe("one _id has one address", () => {
  const groups = [
    [`uuid:${UUID}`, `uuid:${UUID.toUpperCase().replaceAll("-", "")}`, `id:{"$uuid":"${UUID}"}`],
    [`oid:${HEX}`, `oid:ObjectId(${HEX})`, `oid:ObjectId("${HEX}")`, `id:{"$oid":"${HEX}"}`],
    ["s:", 'id:""', 'id:{"$symbol":""}'],
    ["i:0", "id:-0.0", `id:${decimal("-0E+9")}`],
    ["i:1200", "id:1200.0", `id:${decimal("1.2E+3")}`],
    ["id:1.5", `id:${decimal("1.500")}`],
    ["id:0.1"],
    [`id:${decimal("0.1")}`, `id:${decimal("0.100")}`],
    ["id:1e19", `id:${decimal("1E+19")}`],
    [`id:${decimal("1E+6144")}`, `id:${decimal("10E+6143")}`],
    ['id:{"$numberDouble":"NaN"}', `id:${decimal("NaN")}`],
    [
      'id:{"t":"a","n":[1]}',
      'id:{ "t":{"$symbol":"a"}, "n":[1.0] }',
      'id:{"t":"a","n":[{"$numberLong":"1"}]}',
    ],
    ['id:{"n":[1],"t":"a"}'],
    ['id:{"$ref":"c","$id":1}'],
    ["id:null"],
  ];

  test.each(groups)("%s", (...spellings) => {
    expect(new Set(spellings.map((typed) => keySegment(keyOf(typed)))).size).toBe(1);
    expect(canBeId(keyOf(spellings[0] ?? ""))).toBe(true);
  });

  test("and no two share one", () =>
    expect(new Set(groups.map(([typed = ""]) => keySegment(keyOf(typed)))).size).toBe(groups.length));

  test("any value's key survives its address, its text and the client", () => {
    fc.assert(
      fc.property(bsonDocument, (document) => {
        for (const field = new BsonWalker(document); field.next();) {
          const key = keyOfId(field);
          if (key instanceof Failure) continue;
          expect(canBeId(key)).toBe(true);
          expect(good(addressIn({ store: "x", path: "a" }, inputOf(key))).key).toEqual(key);
          if (key.kind === "opaque" && key.type === VALUE_TYPE)
            expect(keyOf(`id:${keyText(key)}`)).toEqual(key);
        }
      }),
      { ...fuzz, numRuns: fuzz.numRuns / 5 },
    );
  });

  test.each([
    ["id:[1]", "array"],
    ['id:{"$gt":""}', '"$"'],
    ['id:{"$ref":"c"}', '"$"'],
    ['id:{"a":{"$ne":1}}', '"$"'],
    ['id:{"$regularExpression":{"pattern":".","options":""}}', "regular expression"],
    ['id:1,"b":2', "more than one value"],
    ["id:abc", "Extended JSON"],
    [`id:${'{"a":'.repeat(60)}1${"}".repeat(60)}`, "50 levels"],
    ["uuid:0b6f", "32 hex digits"],
  ])("%s is no key", (typed, cause) => expect(messageOf(parsed(typed))).toContain(cause));

  test.each([
    ["an operator", "030e000000102467740001000000" + "00"],
    ["a double that is a whole number", "01000000000000f03f"],
    ["a value with a second field", "08010a6100"],
    ["broken BSON", "03ff"],
  ])("an o: key that holds %s is no _id", (_, hex) =>
    expect(canBeId({ kind: "opaque", type: VALUE_TYPE, bytes: Buffer.from(hex, "hex") })).toBe(false),
  );
});

describe("an _id that the address is made of", () => {
  const search = { ...rulesOf("json"), reservedFields: ["__sink", "_id"] };
  const put = (id: string, key, rules, prepare = preparePut) => {
    const stored = prepare(good(documentFromJson(`{"n":1,"_id":${id}}`, rules.dialect)), key, rules);
    return stored instanceof Failure ? stored.message : documentToJson(stored, rules.dialect);
  };
  const expand = (template: string, value: string) =>
    good(UriTemplate.parse(`sink://x/a/${template}`)).expand({
      value: good(documentFromJson(value, "bson")),
    });
  const BINARY_UUID = '{"$binary":{"base64":"C28cXhERQiKDM0REVVVmZg==","subType":"04"}}';

  test.each([
    ["oid", `"${HEX}"`, `{"$oid":"${HEX}"}`],
    ["oid", `"ObjectId(${HEX})"`, `{"$oid":"${HEX}"}`],
    ["s", `{"$oid":"${HEX}"}`, `"${HEX}"`],
    ["s", "42", '"42"'],
    ["s", BINARY_UUID, `"${UUID}"`],
    ["s", '{"$date":"2026-03-04T05:06:07Z"}', '"2026-03-04T05:06:07Z"'],
    ["i", '"42"', '{"$numberLong":"42"}'],
    ["i", "42.0", '{"$numberLong":"42"}'],
    ["i", decimal("42.000"), '{"$numberLong":"42"}'],
    ["uuid", `"${UUID}"`, BINARY_UUID],
    ["uuid", BINARY_UUID, BINARY_UUID],
    ["id", '{"t":"a","n":{"$numberLong":"1"}}', '{"t":"a","n":{"$numberLong":"1"}}'],
    ["id", decimal("2.10"), decimal("2.10")],
    ["id", '""', '""'],
    ["id", "null", "null"],
  ])("as %s: from %s is stored as %s, and on search not at all", (form, id, stored) => {
    const { key } = good(expand(`${form}:{value._id}`, `{"_id":${id}}`));
    expect(put(id, key, rulesOf("bson"))).toBe(`{"_id":${stored},"n":1}`);
    expect(put(id, key, search)).toBe('{"n":1}');
    expect(put(id, key, search, checkMergeResult)).toBe('{"n":1}');
    expect(put(id, key, rulesOf("json"))).toBe(`{"n":1,"_id":${id}}`);
  });

  test.each([
    ["i:7", '"007"'],
    ["s:a", '"A"'],
    ['id:{"a":1,"b":2}', '{"b":2,"a":1}'],
  ])("%s is not %s, which only a Merge's input may have", (typed, id) => {
    for (const rules of [rulesOf("bson"), search]) {
      expect(put(id, keyOf(typed), rules)).toContain(`"_id" is ${id}, but the address has`);
      expect(put(id, keyOf(typed), rules, prepareMergeInput)).toBe(`{"n":1,"_id":${id}}`);
    }
  });

  test("a compound key can be made of several fields, whose text stays text", () => {
    const address = expand('id:%7B"t":{value.t},"n":{value.n}%7D', '{"t":"a\\",\\"x\\":\\"","n":1}');
    expect(keyText(good(address).key)).toBe('{"t":"a\\",\\"x\\":\\"","n":1}');
  });

  test.each([
    ["i", '"1.000"', "whole number"],
    ["i", "1.5", "whole number"],
    ["i", "9007199254740994.0", "whole number"],
    ["id", "null", "it is null"],
    ["uuid", BINARY_UUID.replace('"04"', '"03"'), "legacy UUID"],
  ])("%s: is not filled from %s", (form, value, cause) =>
    expect(messageOf(expand(`${form}:{value.v}`, `{"v":${value}}`))).toContain(cause),
  );
});
