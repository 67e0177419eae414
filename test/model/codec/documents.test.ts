import { isUtf8 } from "node:buffer";
import * as bson from "bson";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseAddress } from "../../../src/model/address.js";
import { documentToBson } from "../../../src/model/codec/bson-export.js";
import { validateBson } from "../../../src/model/codec/bson-validator.js";
import { checkMergeResult, preparePut } from "../../../src/model/document-rules.js";
import type { Dialect } from "../../../src/model/document.js";
import { Failure } from "../../../src/model/failure.js";
import { documentFromJson, documentFromJsonInSteps } from "../../../src/model/codec/json-reader.js";
import { JsonScanner } from "../../../src/model/codec/json-scanner.js";
import { documentToJson, documentToJsonInSteps } from "../../../src/model/codec/json-writer.js";
import { LONG_TEXT_BYTES } from "../../../src/model/codec/plain-ascii.js";
import { bsonDocument, damaged, fuzz, good, jsonObjectText, messageOf } from "../arbitraries.js";
import { rulesOf } from "../contexts.js";

const read = (text: string | Buffer, dialect: Dialect) => good(documentFromJson(text, dialect));
const again = (text: string | Buffer, dialect: Dialect) => documentToJson(read(text, dialect), dialect);
const serialized = (value: bson.Document) => Buffer.from(bson.serialize(value));
const nested = (levels: number, inner = "1") => '{"a":'.repeat(levels) + inner + "}".repeat(levels);
const OID = '{"$oid":"507f1f77bcf86cd799439011"}';

describe("a large document", () => {
  const rules = { dialect: "bson", reservedFields: [], maxDepth: 100, maxBytes: 2 ** 24 } as const;
  const list = (count, item) => Array.from({ length: count }, (_, n) => item(n)).join();
  const decimals = `[${list(20_000, (n) => `{"$numberDecimal":"${n}.5"}`)}]`;
  /** Another document is read and written between any two steps. */
  const stepThrough = (steps) => {
    for (let count = 0; ; count++) {
      const { done, value } = steps.next();
      if (done) return { count, value };
      again(`{"other":[${OID}]}`, "bson");
    }
  };

  test.each([
    ["fields", `{${list(50_000, (n) => `"f${n}":${n}`)}}`],
    ["decimals deep inside", `{"a":{"\\u0024oid":[1,${decimals}],"b":2}}`],
    ["decimals in the scope of code", `{"a":{"$code":"x","$scope":{"b":${decimals}}}}`],
  ])("of %s is read and written in many steps, to the same result", (_, text) => {
    const parsed = stepThrough(documentFromJsonInSteps(Buffer.from(text), rules));
    expect(parsed.value.equals(read(text, "bson"))).toBe(true);
    const printed = stepThrough(documentToJsonInSteps(parsed.value, "bson"));
    expect(printed.value.toString()).toBe(text);
    expect(Math.min(parsed.count, printed.count)).toBeGreaterThan(10);
  });

  test.each([
    [`{"a":{${list(50_000, (n) => `"f${n}":0`)},"f40000":1}}`, 'Field "a.f40000" occurs twice'],
    [`{"a":${decimals.slice(0, -1)},{"$oid":1}]}`, 'Field "a.20000" is not valid Extended JSON'],
    [`{"a":${decimals}} x`, "expected the end of the text"],
  ])("has its fault named after many steps (%#)", (text, message) => {
    expect(messageOf(stepThrough(documentFromJsonInSteps(Buffer.from(text), rules)).value)).toContain(
      message,
    );
  });
});

describe.each(["json", "bson"] as const)("text in the %s dialect", (dialect) => {
  test.each([
    '{"a":9007199254740993,"b":-9223372036854775808,"c":2147483648,"d":1.0,"e":1,"f":-0.0,"g":1e+21,"h":5e-324}',
    '{"b":[],"a":{},"2":null,"1":[[],{}],"":""}',
    '{"__proto__":{"x":1},"a.b":1,"$set":{"$inc":{"_bsontype":"Long"}}}',
    '{"é😀":"\\u0000\\n\\"\\\\\u2028\ufffd"}',
    OID,
  ])("%s comes back as it was", (text) => expect(again(text, dialect)).toBe(text));

  test("a byte-order mark, white space and needless escapes go", () => {
    expect(again('\ufeff {\r\n\t"\\u00e9" : [ "\\ud83d\\ude00\\/\\u20ac" ] } ', dialect)).toBe(
      '{"é":["😀/€"]}',
    );
  });

  test.each([
    ['{"a":{"b":1,"c":{"b":1},"\\u0062":2}}', 'Field "a.b" occurs twice'],
    [
      `{${Array.from({ length: 600 }, (_, index) => `"k${index}":0`).join()},"k3":1}`,
      'Field "k3" occurs twice',
    ],
    ['{"a":["\\ud800"]}', 'Field "a.0" holds half of a surrogate pair'],
    ['{"a":"\udc00"}', "half of a surrogate pair"],
    [Buffer.from('{"a":"\xff"}', "latin1"), 'Field "a" holds text that is not UTF-8'],
    [Buffer.from('{"\xc0\x80":1}', "latin1"), "name that is not UTF-8"],
    ["[1]", "must be a JSON object"],
    ['{"a":1,}', "byte 7: expected a field name"],
    ['{"a":01}', "byte 6"],
    ['{"a":NaN}', "expected a value"],
    ['{"a":"\n"}', "control character"],
    ["{} {}", "expected the end of the text"],
  ])("bad document %#", (text, cause) => expect(messageOf(documentFromJson(text, dialect))).toContain(cause));

  test("depth and size have limits, and no depth overflows the stack", () => {
    expect(documentFromJson(nested(100), dialect, 100)).toBeInstanceOf(Buffer);
    expect(documentFromJson(nested(101), dialect, 100)).toMatchObject({ code: "RESOURCE_EXHAUSTED" });
    expect(again(nested(1000), dialect)).toBe(nested(1000));
    for (const opener of ["[", '{"$date":', '{"$code":"","$scope":', '{"$date":{"a":']) {
      expect(messageOf(documentFromJson(`{"a":${opener.repeat(200_000)}`, dialect, 1e9))).toContain("levels");
    }
    expect(messageOf(documentFromJson(`{"a":[${"0,".repeat(500)}`, dialect, 100, 1000))).toContain(
      "1000 bytes",
    );
  });
});

describe("long and broken text", () => {
  test.each(['"', "\\", "\n", "\0", "\x1f", "\x7f", "é", "😀"])(
    "%j is found at any place in a long string",
    (odd) => {
      for (let before = LONG_TEXT_BYTES - 4; before < LONG_TEXT_BYTES + 16; before++) {
        for (let after = 0; after < 6; after++) {
          const s = "x".repeat(before) + odd + "y".repeat(after);
          const text = JSON.stringify({ s, [s.replace("\0", "")]: 1 });
          const document = good(documentFromJson(text, "bson"));
          expect(bson.deserialize(document)).toEqual(JSON.parse(text));
          expect(documentToJson(document, "bson")).toBe(text);
        }
      }
    },
  );

  test("bytes that are no UTF-8 are refused late in a long string too", () => {
    const text = Buffer.from(`{"s":"${"x".repeat(LONG_TEXT_BYTES + 18)}\xff${"x".repeat(50)}"}`, "latin1");
    expect(messageOf(documentFromJson(text, "json"))).toMatch(/not UTF-8/);
  });

  test.each(["AB", '"B'])("a stored C0 byte before %s spoils nothing else", (rest) => {
    const stored = Buffer.from(bson.serialize({ s: `?${rest}` }));
    stored[stored.indexOf("?")] = 0xc0;
    expect(JSON.parse(documentToJson(stored, "bson"))).toEqual({ s: `\ufffd${rest}` });
  });
});

describe("numbers", () => {
  test.each([
    ["1.10", "1.1"],
    ["1E3", "1000.0"],
    ["-0", "-0.0"],
    ["0.0000001", "1e-7"],
    ["0.10000000000000001", "0.1"],
  ])("%s keeps its digits in JSON, and is the double %s in BSON", (given, double) => {
    expect(again(`{"n":${given}}`, "json")).toBe(`{"n":${given}}`);
    expect(again(`{"n":${given}}`, "bson")).toBe(`{"n":${double}}`);
    expect(documentToJson(good(documentToBson(read(`{"n":${given}}`, "json"), "json")), "bson")).toBe(
      `{"n":${double}}`,
    );
  });

  test.each(["9223372036854775808", "1e400", "-1e-400"])(
    "%s is kept in JSON and refused in BSON",
    (given) => {
      expect(again(`{"n":${given}}`, "json")).toBe(`{"n":${given}}`);
      expect(messageOf(documentFromJson(`{"n":${given}}`, "bson"))).toContain("$numberDecimal");
      const exported = good(documentToBson(read(`{"n":${given}}`, "json"), "json"));
      expect(exported).toEqual(serialized({ n: new bson.Decimal128(given) }));
    },
  );
});

describe("Extended JSON", () => {
  test.each([
    OID,
    '{"$numberLong":"5"}',
    '{"$numberDouble":"NaN"}',
    '{"$numberDouble":"-Infinity"}',
    '{"$numberDecimal":"1.10"}',
    '{"$date":"2020-02-29T01:02:03.040Z"}',
    '{"$date":{"$numberLong":"-9223372036854775808"}}',
    '{"$timestamp":{"t":4294967295,"i":1}}',
    '{"$undefined":true}',
    `{"$dbPointer":{"$ref":"a.b","$id":${OID}}}`,
    '{"$ref":"c","$id":1}',
    '{"$regex":"a","$options":"i"}',
    '{"\\u0024oid":"data"}',
    '{"first":1,"$date":"data"}',
  ])("%s comes back as it was, and takes no level", (value) => {
    expect(again(`{"v":${value}}`, "bson")).toBe(`{"v":${value}}`);
    const isObject = read(`{"v":${value}}`, "bson")[4] === 3;
    expect(documentFromJson(nested(3, value), "bson", 3) instanceof Failure).toBe(isObject);
  });

  test.each([
    ['{"$numberInt":"5"}', "5"],
    ['{"$numberLong":"5000000000"}', "5000000000"],
    ['{"$numberDouble":"5"}', "5.0"],
    ['{"$date":"2020-01-01T05:30:00.000+05:30"}', '{"$date":"2020-01-01T00:00:00Z"}'],
    ['{"$date":1000}', '{"$date":"1970-01-01T00:00:01Z"}'],
    ['{"$binary":"AQ==","$type":"0"}', '{"$binary":{"base64":"AQ==","subType":"00"}}'],
    [
      '{"$uuid":"00000000-0000-0000-0000-000000000001"}',
      '{"$binary":{"base64":"AAAAAAAAAAAAAAAAAAAAAQ==","subType":"04"}}',
    ],
  ])("%s reads back as %s", (given, written) =>
    expect(again(`{"v":${given}}`, "bson")).toBe(`{"v":${written}}`),
  );

  test.each([
    '{"$oid":"xyz"}',
    '{"$oid":"507f1f77bcf86cd799439011","more":1}',
    '{"$date":"2021-02-30T00:00:00Z"}',
    '{"$date":"2021-02-03T00:00:00.0001Z"}',
    '{"$date":"2021-02-03"}',
    '{"$numberInt":"2147483648"}',
    '{"$numberDouble":"1e999"}',
    '{"$numberDecimal":"1.2345678901234567890123456789012345"}',
    '{"$binary":{"base64":"A*Q=","subType":"00"}}',
    '{"$timestamp":{"t":-1,"i":0}}',
  ])("%s is refused, and is plain data in JSON", (value) => {
    expect(messageOf(documentFromJson(`{"v":${value}}`, "bson"))).toMatch(
      /^Field "v" is not valid Extended JSON/,
    );
    expect(again(`{"v":${value}}`, "json")).toBe(`{"v":${value}}`);
  });
});

describe("the additions of the JSON dialect", () => {
  const withNul = '{"a\\u0000b":1}';
  test("stay out of BSON", () => {
    expect(again(withNul, "json")).toBe(withNul);
    expect(messageOf(documentFromJson(withNul, "bson"))).toContain("U+0000");
    expect(messageOf(documentToBson(read(withNul, "json"), "json"))).toContain("U+0000");
    expect(messageOf(documentToBson(read(`{"n":${"7".repeat(50)}}`, "json"), "json"))).toContain(
      "ask for JSON",
    );
  });

  test("cannot be sent as BSON", () => {
    expect(messageOf(validateBson(read(withNul, "json"), "json"))).toContain("not UTF-8");
    expect(messageOf(validateBson(read('{"n":1.10}', "json"), "json"))).toContain("32 is no type");
  });

  test("a JSON Store refuses what JSON lacks", () => {
    expect(messageOf(validateBson(serialized({ a: [new Date(0)] }), "json"))).toContain(
      '"a.0" is a BSON datetime',
    );
    expect(messageOf(validateBson(serialized({ a: NaN }), "json"))).toContain("NaN");
  });
});

describe("a Store's rules", () => {
  const put = (key: string, text: string, dialect: Dialect = "bson") => {
    const prepared = preparePut(
      read(text, dialect),
      good(parseAddress(`sink://x/a/${key}`)).key,
      rulesOf(dialect),
    );
    return prepared instanceof Failure ? prepared.message : documentToJson(prepared, dialect);
  };

  test("_id comes first and is the key", () => {
    expect(put("s:a", '{"n":1}')).toBe('{"_id":"a","n":1}');
    expect(put("s:a", '{"n":1,"_id":"a","m":2}')).toBe('{"_id":"a","n":1,"m":2}');
    for (const id of ["70", "70.0", '{"$numberDecimal":"70.00"}', '{"$numberDecimal":"7E+1"}']) {
      expect(put("i:70", `{"_id":${id}}`)).toBe('{"_id":{"$numberLong":"70"}}');
    }
    expect(put("i:7", '{"_id":"8"}')).toContain('Field "_id" is "8", but the address has the key "i:7"');
    expect(put("i:9007199254740993", '{"_id":9007199254740992.0}')).toContain("make them equal");
    expect(put("s:a", '{"_id":"b"}', "json")).toBe('{"_id":"b"}');
    expect(put("o:eA:eA", "{}")).toContain("ObjectId");
  });

  test("reserved names count only at the top, and size counts the _id", () => {
    expect(put("s:a", '{"a":{"__sink":1},"__sinks":1}', "json")).toBe('{"a":{"__sink":1},"__sinks":1}');
    expect(
      messageOf(
        checkMergeResult(read('{"__sink":1}', "json"), { kind: "int64", value: 1n }, rulesOf("json")),
      ),
    ).toContain("reserved");
    expect(put("s:a", `{"a":"${"x".repeat(4080)}"}`)).toContain("4096 bytes");
  });
});

describe("generated input", () => {
  test("JSON comes back byte for byte", () => {
    fc.assert(
      fc.property(jsonObjectText, (text) => again(text, "json") === text),
      fuzz,
    );
  });

  test("a number in BSON is the one that JavaScript reads", () => {
    const decimal = fc.stringMatching(/^-?(0|[1-9]\d{0,9})\.\d{1,9}$/);
    fc.assert(
      fc.property(decimal, (text) => Object.is(read(`{"n":${text}}`, "bson").readDoubleLE(7), Number(text))),
      fuzz,
    );
  });

  test("BSON survives Extended JSON byte for byte", () => {
    fc.assert(
      fc.property(bsonDocument, (document) => {
        expect(validateBson(document, "bson")).toBeUndefined();
        expect(read(documentToJson(document, "bson"), "bson").toString("hex")).toBe(document.toString("hex"));
      }),
      fuzz,
    );
  });

  test("the bson library's canonical Extended JSON gives the library's bytes", () => {
    const plain = bsonDocument.filter((bytes) => !/\$|__proto__/.test(bytes.toString("latin1")));
    fc.assert(
      fc.property(plain, (bytes) => {
        const value = bson.deserialize(bytes, { promoteValues: false, bsonRegExp: true });
        expect(read(bson.EJSON.stringify(value, { relaxed: false }), "bson")).toEqual(serialized(value));
      }),
      fuzz,
    );
  });

  test("damaged JSON is judged as JSON.parse judges it", () => {
    fc.assert(
      fc.property(damaged(jsonObjectText.map((text) => Buffer.from(text))), (bytes) => {
        const scanner = new JsonScanner(bytes);
        const valid = passes(() => JSON.parse(bytes.toString()));
        expect(passes(() => (scanner.skipValue(), scanner.expectEnd()))).toBe(valid);
        const document = documentFromJson(bytes, "json");
        if (document instanceof Failure) {
          if (valid) expect(document.message).toMatch(isUtf8(bytes) ? /twice|surrogate|object/ : /./);
        } else {
          expect(JSON.stringify(JSON.parse(documentToJson(document, "json")))).toBe(
            JSON.stringify(JSON.parse(bytes.toString())),
          );
          const exported = documentToBson(document, "json");
          if (!(exported instanceof Failure)) expect(validateBson(exported, "bson")).toBeUndefined();
        }
      }),
      fuzz,
    );
  });

  test("damaged BSON and Extended JSON are refused, or make the round trip", () => {
    const texts = damaged(bsonDocument.map((bytes) => Buffer.from(documentToJson(bytes, "bson"))));
    fc.assert(
      fc.property(damaged(bsonDocument), texts, (bytes, text) => {
        const parsed = documentFromJson(text, "bson");
        if (!(parsed instanceof Failure)) expect(validateBson(parsed, "bson")).toBeUndefined();
        if (validateBson(bytes, "bson") !== undefined) return;
        const written = documentToJson(bytes, "bson");
        expect(again(written, "bson")).toBe(written);
        expect(read(written, "bson")).toHaveLength(bytes.length);
      }),
      fuzz,
    );
  });

  test("skipping keeps objects and arrays apart at any depth", () => {
    fc.assert(
      fc.property(
        fc.array(fc.boolean(), { minLength: 1, maxLength: 200, size: "max" }),
        fc.nat(),
        (levels, wrong) => {
          const skips = (flipped: number) => {
            const closers = levels.map((object, at) => (object !== (at === flipped) ? "}" : "]")).reverse();
            const text = `${levels.map((object) => (object ? '{"a":' : "[")).join("")}0${closers.join("")}`;
            return passes(() => new JsonScanner(Buffer.from(text)).skipValue());
          };
          return skips(-1) && !skips(wrong % levels.length);
        },
      ),
      fuzz,
    );
  });
});

function passes(attempt: () => unknown): boolean {
  try {
    attempt();
    return true;
  } catch {
    return false;
  }
}
