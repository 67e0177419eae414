import * as bson from "bson";
import fc from "fast-check";
import { expect } from "vitest";
import { Failure } from "../../src/model/failure.js";
import { LONG_TEXT_BYTES } from "../../src/model/codec/plain-ascii.js";

/** FUZZ_SEED and FUZZ_RUNS search further than the fixed round that every test run makes. */
export const fuzz = {
  seed: Number(process.env.FUZZ_SEED ?? 1),
  numRuns: Number(process.env.FUZZ_RUNS ?? 1500),
};

export function good<T>(value: T | Failure): T {
  if (value instanceof Failure) throw new Error(value.message);
  return value;
}

export function messageOf(value: unknown): string {
  expect(value).toBeInstanceOf(Failure);
  return (value as Failure).message;
}

export const anyText = fc.oneof(
  fc.string({ unit: "binary", maxLength: 12 }),
  fc.string({ unit: "binary-ascii", maxLength: 70 }),
  fc.string({ unit: "binary-ascii", maxLength: 20 }).map((tail) => "x".repeat(LONG_TEXT_BYTES) + tail),
  fc.constantFrom(
    "__proto__",
    "a.b",
    "$set",
    "$oid",
    "$date",
    "$code",
    "$scope",
    "2",
    "1",
    "",
    "\ufffd",
    "\ufeff",
  ),
);

const numberText = fc.oneof(
  fc.stringMatching(/^-?(0|[1-9]\d{0,22})(\.\d{1,20})?([eE][+-]?\d{1,3})?$/),
  fc.stringMatching(/^-?(0|[1-9]\d{0,5})\.0{0,7}\d{1,6}$/),
  fc.double({ noNaN: true, noDefaultInfinity: true }).map(String),
  fc.bigInt(-(2n ** 64n), 2n ** 64n).map(String),
);

/** The text of an object as our writer spells it, but for its numbers, which take every legal spelling. */
export const jsonObjectText = fc.letrec<{ value: string; object: string }>((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    numberText,
    anyText.map((text) => JSON.stringify(text)),
    fc.constantFrom("true", "false", "null"),
    fc.array(tie("value"), { maxLength: 12 }).map((items) => `[${items.join()}]`),
    tie("object"),
  ),
  object: fc
    .uniqueArray(fc.tuple(anyText, tie("value")), { selector: ([name]) => name, maxLength: 5 })
    .map((fields) => `{${fields.map(([name, value]) => `${JSON.stringify(name)}:${value}`).join()}}`),
})).object;

const int64 = fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.integer().map(BigInt));
const cString = anyText.filter((text) => !text.includes("\0"));

/** Documents of every type that the bson library can write, serialised by it. */
export const bsonDocument = fc
  .letrec<{ value: unknown; object: Map<string, unknown> }>((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      anyText,
      fc.constantFrom(true, false, null, new bson.MinKey(), new bson.MaxKey()),
      fc.integer().map((value) => new bson.Int32(value)),
      int64,
      fc.double().map((value) => new bson.Double(value)),
      fc.date({ noInvalidDate: true }),
      fc.date({ noInvalidDate: true, min: new Date(0), max: new Date(4e12) }),
      fc.uint8Array({ minLength: 12, maxLength: 12 }).map((bytes) => new bson.ObjectId(bytes)),
      fc
        .tuple(fc.uint8Array(), fc.constantFrom(0, 2, 5, 0x80))
        .map(([bytes, subtype]) => new bson.Binary(bytes, subtype)),
      fc
        .tuple(int64, fc.integer({ min: -500, max: 500 }))
        .map(([digits, power]) => new bson.Decimal128(`${digits}E${power}`)),
      fc.tuple(fc.nat(), fc.nat()).map(([t, i]) => new bson.Timestamp({ t: t * 2, i })),
      cString.map((pattern) => new bson.BSONRegExp(pattern, "im")),
      anyText.map((text) => new bson.BSONSymbol(text)),
      anyText.map((text) => new bson.Code(text)),
      fc.tuple(anyText, tie("object")).map(([text, scope]) => new bson.Code(text, scope)),
      fc.array(tie("value"), { maxLength: 12 }),
      tie("object"),
    ),
    object: fc.array(fc.tuple(cString, tie("value")), { maxLength: 5 }).map((fields) => new Map(fields)),
  }))
  .object.map((fields) => Buffer.from(bson.serialize(fields)));

/** Valid input with a few bytes changed, dropped or added. */
export function damaged(valid: fc.Arbitrary<Buffer>): fc.Arbitrary<Buffer> {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('{}[]",:\\u-.e0 \0\x01\x03\x04')));
  const edit = fc.tuple(fc.nat(), fc.constantFrom("change", "change", "drop", "add"), byte);
  return fc.tuple(valid, fc.array(edit, { minLength: 1, maxLength: 3 })).map(([input, edits]) => {
    const bytes = [...input];
    for (const [place, kind, value] of edits) {
      bytes.splice(place % (bytes.length + 1), kind === "add" ? 0 : 1, ...(kind === "drop" ? [] : [value]));
    }
    return Buffer.from(bytes);
  });
}
