import { serialize } from "bson";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { documentToJson } from "../../../src/model/codec/json-writer.js";
import { Failure } from "../../../src/model/failure.js";
import { LogRecordReader, Unsupported } from "../../../src/model/records/log-record.js";
import { sinkRecord } from "../../support/sink-messages.js";
import { context } from "../contexts.js";

const read = (value, store = "json", changes = {}) =>
  new LogRecordReader(store, { ...context, ...changes }).read(null, value);
const address = { uri: "sink://json/a/s:k" };
const document = { encoding: 1, payload: Buffer.from('{"n":1.10}') };
const source = Buffer.from("return function(c, i) return i end");
const merge = { address, merge: { incomingDocument: document, luaProgram: { source } } };

describe("a record of Sink's", () => {
  it.each([
    [1, "create"],
    [2, "replace"],
    [3, "upsert"],
  ])("with the mode %i is a %s, at the address in its value", (mode, action) => {
    const { operation, acceptedAtMs } = read(sinkRecord(1, { address, put: { document, mode } }));
    expect([operation.action, operation.address.uri, acceptedAtMs]).toEqual([action, address.uri, undefined]);
    expect(documentToJson(operation.document, "json")).toBe('{"n":1.10}');
  });

  it("is a Merge with its own program, a Delete, or a Put of BSON that gains its _id", () => {
    expect(read(sinkRecord(1, merge)).operation.program.source).toBe(source.toString());
    expect(read(sinkRecord(2, { address })).operation.action).toBe("delete");
    const put = { document: { encoding: 2, payload: serialize({ n: 1 }) }, mode: 3 };
    const { operation } = read(sinkRecord(1, { address: { uri: "sink://bson/a/s:" }, put }), "bson");
    expect(documentToJson(operation.document, "bson")).toBe('{"_id":"","n":1}');
  });

  it.each([
    [Buffer.from("SNKQ"), "version none"],
    [Buffer.from("SNKQ\x03\x01"), "version 3"],
    [Buffer.from("SNKQ\x02\x07"), "kind 7"],
    [sinkRecord(1, merge).subarray(0, -1), "not valid Protobuf"],
    [sinkRecord(2, { address: { uri: "sink://bson/a/s:k" } }), 'for the Store "bson"'],
    [sinkRecord(2, { address: { uri: "sink://json/a/s:%6B" } }), "not canonical"],
    [sinkRecord(2, { address: { uri: "sink://json/closed/s:k" } }), "closed"],
  ])("fails without an address: %#", (value, message) => {
    expect(read(value)).toBeInstanceOf(Failure);
    expect(read(value).message).toContain(message);
  });

  it.each([
    [{ address }, {}, "a put or a merge"],
    [{ address, put: { document } }, {}, "mode"],
    [{ address, put: { document: { ...document, encoding: 2 }, mode: 3 } }, {}, "encoding JSON"],
    [
      { address, merge: { incomingDocument: document, luaProgram: { source, sha256: source } } },
      {},
      "sha256",
    ],
    [merge, { inlinePrograms: false }, "configured programs only"],
  ])("leaves it to the document's marks whether it has failed: %#", (operation, changes, message) => {
    const outcome = read(sinkRecord(1, operation), "json", changes);
    expect(outcome).toBeInstanceOf(Unsupported);
    expect(outcome.failure.message).toContain(message);
  });

  it("is read or refused, whichever byte is damaged", () => {
    const whole = sinkRecord(1, merge);
    const damage = fc.array(fc.tuple(fc.integer({ min: 6, max: whole.length - 1 }), fc.nat(255)));
    fc.assert(
      fc.property(damage, (changes) => {
        const value = Buffer.from(whole);
        for (const [at, byte] of changes) value[at] = byte;
        const outcome = read(value);
        return outcome instanceof Failure || outcome instanceof Unsupported || "operation" in outcome;
      }),
    );
  });
});
