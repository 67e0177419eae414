import { deepStrictEqual } from "node:assert";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { parseAddress } from "../../../src/model/address.js";
import { preparePut } from "../../../src/model/document-rules.js";
import { Failure } from "../../../src/model/failure.js";
import { documentFromJson } from "../../../src/model/codec/json-reader.js";
import {
  acceptanceTimeOf,
  encodeRecordValue,
  LogRecordReader,
  Unsupported,
} from "../../../src/model/records/log-record.js";
import { ACTIONS } from "../../../src/model/operation.js";
import { anyText, bsonDocument, damaged, fuzz, good, jsonObjectText, messageOf } from "../arbitraries.js";
import { context, rulesOf } from "../contexts.js";

const roomy = (dialect) => ({ ...rulesOf(dialect), maxBytes: 1 << 20, maxDepth: 100 });
const readerOf = (store, changes = {}) =>
  new LogRecordReader(store, {
    ...context,
    target: (name) => ({ ...context.target(name), rules: roomy(name) }),
    ...changes,
  });
const uriOf = (store) => `sink://${store}/a/s:k`;
const bytes = (text) => (text === null ? null : Buffer.from(text));
const read = (value, key = uriOf("json"), changes = {}) =>
  readerOf("json", changes).read(bytes(key), bytes(value));

function operations(dialect) {
  const address = good(parseAddress(uriOf(dialect)));
  const documents =
    dialect === "bson" ? bsonDocument : jsonObjectText.map((text) => documentFromJson(text, dialect));
  const text = anyText.filter((given) => given.isWellFormed() && given.length < 20);
  return fc
    .tuple(
      fc.constantFrom(...ACTIONS),
      documents,
      fc.record({ name: text, source: text }, { noNullPrototype: true }),
    )
    .map(([action, given, program]) => {
      const common = { action, address, returnDocument: false };
      if (action === "delete") return common;
      if (given instanceof Failure) return given;
      if (action === "merge") return { ...common, document: given, program };
      const document = preparePut(given, address.key, roomy(dialect));
      return document instanceof Failure ? document : { ...common, document };
    })
    .filter((operation) => !(operation instanceof Failure));
}

describe.each(["json", "bson"])("a record for a %s Store", (dialect) => {
  const key = Buffer.from(uriOf(dialect));

  it("on a busy address gives the same operation, though others are read before its document", () => {
    const reader = readerOf(dialect, {}, () => true);
    fc.assert(
      fc.property(fc.array(operations(dialect), { maxLength: 4 }), (given) => {
        const back = given.map((each) => reader.read(key, encodeRecordValue(each, dialect, 1)).operation);
        deepStrictEqual(
          back.map(({ action, document }) => [action, document]),
          given.map(({ action, document }) => [action, document]),
        );
      }),
    );
    const reserved = Buffer.from('{"action":"upsert","document":{"__sink":1}}');
    expect(messageOf(reader.read(key, reserved).failure)).toMatch(/reserved/);
  });

  it("gives back its operation, byte for byte, and its time", () => {
    const reader = readerOf(dialect);
    fc.assert(
      fc.property(operations(dialect), fc.integer({ min: 0, max: 4e12 }), (operation, acceptedAtMs) => {
        const value = encodeRecordValue(operation, dialect, acceptedAtMs);
        expect(JSON.parse(value.toString())).toMatchObject({ version: 1, accepted_at: acceptedAtMs });
        deepStrictEqual(reader.read(key, value), { operation, acceptedAtMs });
        expect(acceptanceTimeOf(value)).toBe(acceptedAtMs);
      }),
      fuzz,
    );
  });

  it("that is damaged gives a reason, or an operation that can be logged again", () => {
    const reader = readerOf(dialect);
    const values = damaged(operations(dialect).map((operation) => encodeRecordValue(operation, dialect, 5)));
    fc.assert(
      fc.property(
        fc.oneof(fc.constant(key), fc.constant(key), damaged(fc.constant(key))),
        values,
        (givenKey, value) => {
          const found = reader.read(givenKey, value);
          if (found instanceof Failure || found instanceof Unsupported) {
            return void expect(found.failure ?? found).toMatchObject({
              message: expect.stringMatching(/\w/),
              retryable: false,
            });
          }
          const again = reader.read(
            Buffer.from(found.operation.address.uri),
            encodeRecordValue(found.operation, dialect, 5),
          );
          deepStrictEqual(again.operation, found.operation);
        },
      ),
      fuzz,
    );
  });
});

describe("another producer's record", () => {
  const merge = (fields) => JSON.stringify({ action: "merge", document: {}, ...fields });

  it("deletes with a null value", () => {
    expect(read(null).operation).toMatchObject({ action: "delete", address: { uri: uriOf("json") } });
  });

  it("may spell its key in another way, and repeat it in the value", () => {
    const { operation } = read('{"uri":"sink://json/a/s:k","action":"delete"}', "sink://json/a/s:%6b");
    expect(operation.address.uri).toBe(uriOf("json"));
  });

  it("names a configured program, or carries its own", () => {
    expect(read(merge({ program: "add" })).operation.program.source).toBe("configured");
    expect(read(merge({ program: "add", source: "own" })).operation.program.source).toBe("own");
  });

  it("may give its time as text", () => {
    expect(read('{"action":"delete","accepted_at":"1970-01-01T00:00:01Z"}').acceptedAtMs).toBe(1000);
  });

  it.each([
    ["{}", null, "has no key"],
    ["{}", '{"a":1,"b":2}', "key must be a URI"],
    ["{}", '"1"', "key must be a URI"],
    ["{}", Buffer.from([0xff]), "not UTF-8"],
    [null, uriOf("bson"), 'for the Store "bson"'],
    [null, "sink://json/closed/s:k", "closed"],
    ["", undefined, "value is empty"],
    ["\0\0\0\0\x01abc", undefined, "registry framing (schema 1)"],
    ['{"action":"delete","version":0}', undefined, '"version"'],
    ['{"action":"delete","accepted_at":-1}', undefined, '"accepted_at"'],
  ])("is refused: %j under %j", (value, key, cause) => expect(messageOf(read(value, key))).toContain(cause));

  it.each([
    ['{"version":4,"action":"teleport"}', {}, "format version 4"],
    ["[]", {}, "JSON object"],
    ['{"action":"delete","uri":"sink://json/a/s:other"}', {}, "the record's key"],
    ['{"action":"upsert","document":{},"return_document":true}', {}, "return_document"],
    [merge({ program: "absent" }), {}, 'no program "absent"'],
    [merge({ source: "x".repeat(101) }), {}, "larger than the limit"],
    [merge({ program: "add", source: "own" }), { inlinePrograms: false }, "configured programs only"],
    [
      merge({ version: 1, program: "other", source: "own" }),
      { inlinePrograms: false },
      "configured programs only",
    ],
  ])("keeps its address, since another process may have judged it otherwise: %s", (value, changes, cause) => {
    expect(read(value, undefined, changes)).toMatchObject({
      address: { uri: uriOf("json") },
      failure: { message: expect.stringContaining(cause) },
    });
  });

  it("never runs its own source where only configured programs may run", () => {
    const { operation } = read(merge({ version: 1, program: "add", source: "older" }), undefined, {
      inlinePrograms: false,
    });
    expect(operation.program.source).toBe("configured");
  });
});
