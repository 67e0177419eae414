import * as bson from "bson";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseAddress } from "../../../src/model/address.js";
import { encodeAnswer, encodeWriteAnswer } from "../../../src/model/wire/answers.js";
import {
  joinAnswer,
  splitAnswer,
  splitReadRequest,
  splitWriteRequest,
} from "../../../src/http/gateway/envelope-split.js";
import { Failure, unavailable, withUnknownOutcome } from "../../../src/model/failure.js";
import { documentFromJson } from "../../../src/model/codec/json-reader.js";
import { documentToJson } from "../../../src/model/codec/json-writer.js";
import { parseRecordValue } from "../../../src/model/wire/operation-reader.js";
import { APPLIED, failed, type Result } from "../../../src/model/operation.js";
import { parseReadRequest } from "../../../src/model/wire/read-request.js";
import { RequestProblem } from "../../../src/model/wire/request-context.js";
import { parseWriterBatch, parseWriteRequest } from "../../../src/model/wire/write-request.js";
import { damaged, fuzz, good, jsonObjectText, messageOf } from "../arbitraries.js";
import { context } from "../contexts.js";

const uri = "sink://json/a/s:1";
const upsert = { uri, action: "upsert", document: { n: 1 } };
const merge = { uri, action: "merge", program: "add", document: { n: 1 } };
const request = (operations: unknown, rest = {}) => ({
  completion_mode: "WAIT_UNTIL_APPLIED",
  operations,
  ...rest,
});
const textRequest = (...operations: string[]) =>
  Buffer.from(
    JSON.stringify(request(["@"])).replace('"@"', () => operations.join()),
    "latin1",
  );

function accepted<T>(value: T | RequestProblem): T {
  if (value instanceof RequestProblem) throw new Error(value.message);
  return value;
}

describe.each(["json", "bson"] as const)("requests in %s", (encoding) => {
  const encode = (body: object) =>
    Buffer.from(encoding === "json" ? JSON.stringify(body) : bson.serialize(body, { ignoreUndefined: true }));
  const decode = (body: Buffer) =>
    encoding === "json" ? JSON.parse(body.toString()) : bson.deserialize(body);
  const parse = (body: object, within = context) => parseWriteRequest(encode(body), encoding, within);
  const reversed = (fields: object) => Object.fromEntries(Object.entries(fields).reverse());

  test("fields come in any order, and a request's program hides a configured one", () => {
    const operations = [
      { ...upsert, uri: "sink://bson/a/s:1", return_document: true },
      merge,
      { uri, action: "delete", document: null },
    ];
    const body = request(operations, {
      programs: { add: "inline" },
      transaction: { source: "job", txid: 4, mode: "opaque" },
    });
    const parsed = accepted(parse(body));
    expect(parsed).toMatchObject({
      mode: "WAIT_UNTIL_APPLIED",
      transaction: { source: "job", txid: 4, mode: "opaque" },
      operations: [
        { action: "upsert", returnDocument: true, document: Buffer.from(bson.serialize({ _id: "1", n: 1 })) },
        { action: "merge", returnDocument: false, program: { name: "add", source: "inline" } },
        { action: "delete", address: { uri } },
      ],
    });
    expect(parse(reversed({ ...body, operations: operations.map(reversed) }))).toEqual(parsed);
  });

  test.each([
    [7, "must be an object"],
    [{ action: "delete" }, '"uri" is missing'],
    [{ ...upsert, uri: 7 }, "must be a string"],
    [{ ...upsert, uri: "sink://json/a/1" }, "has no type"],
    [{ ...upsert, uri: "sink://other/a/s:1" }, 'no Store named "other"'],
    [{ ...upsert, uri: "sink://json/closed/s:1" }, "closed"],
    [{ ...upsert, action: "UPSERT" }, 'did you mean "upsert"'],
    [{ uri }, '"action" is missing'],
    [{ uri, action: "create" }, '"document" is missing'],
    [{ ...upsert, document: [1] }, "must be an object"],
    [{ ...upsert, documnet: {} }, '"documnet" is an unknown field'],
    [{ ...upsert, program: "add" }, "Only a merge"],
    [{ ...upsert, action: "delete" }, 'takes no "document"'],
    [{ ...upsert, return_document: "yes" }, "true or false"],
    [{ ...upsert, document: { a: "x".repeat(5000) } }, "4096 bytes"],
    [{ ...merge, document: { a: [[[[[[[[]]]]]]]] } }, "8 levels"],
    [{ ...upsert, document: { __sink: 1 } }, "reserved"],
    [{ ...merge, program: undefined }, '"program" is missing'],
    [{ ...merge, program: "constructor" }, 'no program "constructor"'],
    [{ ...merge, program: "long" }, "100 bytes"],
  ])("bad operation %# fails alone", (operation, cause) => {
    const { operations } = accepted(
      parse(request([upsert, operation, merge], { programs: { long: "é".repeat(51) } })),
    );
    expect(operations).toMatchObject([{ action: "upsert" }, { retryable: false }, { action: "merge" }]);
    expect(messageOf(operations[1])).toContain(cause);
  });

  const transaction = (change: object) => ({
    transaction: { source: "s", txid: 1, mode: "strict", ...change },
  });
  test.each([
    [{ operations: [upsert] }, 400, "completion_mode", "missing"],
    [
      request([upsert], { completion_mode: "wait_until_applied" }),
      400,
      "completion_mode",
      'mean "WAIT_UNTIL_APPLIED"',
    ],
    [request(undefined), 400, "operations", "missing"],
    [request([]), 400, "operations", "empty"],
    [request({}), 400, "operations", "array"],
    [request(Array(21).fill(upsert)), 413, "operations", "more than 20"],
    [request([upsert], { program: {} }), 400, "program", 'mean "programs"'],
    [request([upsert], { programs: { a: 1 } }), 400, "programs.a", "string"],
    [request([upsert], transaction({ txid: -1 })), 400, "transaction.txid", "whole number"],
    [request([upsert], transaction({ txid: 1.5 })), 400, "transaction.txid", "whole number"],
    [request([upsert], transaction({ txid: "9223372036854775808" })), 400, "transaction.txid", "2^63"],
    [request([upsert], transaction({ source: "" })), 400, "transaction.source", "1 to 256"],
    [request([upsert], transaction({ mode: undefined })), 400, "transaction.mode", "strict, opaque"],
    [request([upsert], transaction({ id: 1 })), 400, "transaction.id", "unknown"],
    [
      request([upsert], { ...transaction({}), completion_mode: "RETURN_AFTER_ACCEPTED" }),
      400,
      "transaction",
      "/v1/writers",
    ],
  ])("bad request %# is one problem, at a gateway too", (body, status, field, fix) => {
    expect(parse(body)).toEqual(new RequestProblem(status as 400, field, expect.stringContaining(fix)));
    expect(splitWriteRequest(encode(body), encoding, context.limits)).toEqual(parse(body));
  });

  test("a txid is a bigint only where it must be", () => {
    const txids = ["12", "9223372036854775807", 2 ** 53 - 1].map(
      (txid) => accepted(parse(request([upsert], transaction({ txid })))).transaction?.txid,
    );
    expect(txids).toEqual([12, 2n ** 63n - 1n, 2 ** 53 - 1]);
  });

  test("inline Lua can be forbidden, and an accepted write returns no document", () => {
    const operations = [
      merge,
      { ...merge, program: "own" },
      { ...merge, source: "x" },
      { ...merge, return_document: true },
    ];
    const body = request(operations, { programs: { own: "x" }, completion_mode: "RETURN_AFTER_ACCEPTED" });
    expect(accepted(parse(body, { ...context, inlinePrograms: false })).operations).toMatchObject([
      { program: { source: "configured" } },
      { message: expect.stringContaining("configured programs only") },
      { message: expect.stringContaining("configured programs only") },
      { message: expect.stringContaining("return_document") },
    ]);
  });

  test("a document does not keep the body alive", () => {
    const body = encode(request([upsert, reversed(merge)], { programs: { pad: "x".repeat(100_000) } }));
    for (const operation of accepted(parseWriteRequest(body, encoding, context)).operations) {
      expect((operation as { document: Buffer }).document.buffer.byteLength).toBeLessThan(body.length);
    }
  });

  test("reads and writer batches", () => {
    const read = (body: object) => parseReadRequest(encode(body), encoding, context);
    expect(read({ uris: [uri, 1, "sink://other/a/s:1"] })).toMatchObject({
      addresses: [{ uri }, expect.any(Failure), expect.any(Failure)],
    });
    expect([{}, { uris: [] }, { uris: [uri], more: 1 }].map(read)).toMatchObject([
      { field: "uris" },
      { field: "uris" },
      { field: "more" },
    ]);
    const batch = (body: object) => parseWriterBatch(encode(body), encoding, context);
    expect(batch({ operations: [], sequence: 0, epoch: 2 })).toEqual({
      epoch: 2,
      sequence: 0,
      operations: [],
    });
    expect(batch({ operations: [merge], sequence: 1, epoch: 2, programs: { add: "x" } })).toMatchObject({
      operations: [{ program: { source: "x" } }],
    });
    expect(batch({ operations: [], sequence: "1", epoch: 2 })).toMatchObject({ field: "sequence" });
  });

  const document = good(documentFromJson(`{"text":"${"x".repeat(100)}"}`, "json"));
  const results: Result[] = [
    APPLIED,
    { status: "APPLIED", duplicate: true, document },
    { status: "ACCEPTED", receipt: 'r"' },
    failed(withUnknownOutcome(unavailable("cut\n"))),
    { status: "APPLIED", document },
  ];

  test("past the limit an applied write stays applied, and a read fails", () => {
    const full = {
      code: "RESOURCE_EXHAUSTED",
      message: expect.stringContaining("150 bytes"),
      retryable: false,
    };
    expect(decode(encodeWriteAnswer(results, encoding, () => "json", 150)).results).toEqual([
      { status: "APPLIED" },
      { status: "APPLIED", duplicate: true, document: { text: "x".repeat(100) } },
      { status: "ACCEPTED", receipt: 'r"' },
      {
        status: "FAILED",
        failure: { code: "UNAVAILABLE", message: "cut\n", retryable: false, outcome_unknown: true },
      },
      { status: "APPLIED", document_failure: full },
    ]);
    const dropped = encodeWriteAnswer(
      [{ status: "APPLIED", documentDropped: true }],
      encoding,
      () => "json",
      150,
    );
    expect(decode(dropped).results).toEqual([{ status: "APPLIED", document_failure: full }]);
    const found = { status: "FOUND", document } as const;
    expect(
      decode(encodeAnswer([found, found, { status: "NOT_FOUND" }], encoding, () => "json", 150)).results,
    ).toEqual([
      { status: "FOUND", document: { text: "x".repeat(100) } },
      { status: "FAILED", failure: full },
      { status: "NOT_FOUND" },
    ]);
  });

  test("split answers join to the same bytes, under the same limit", () => {
    const whole = encodeWriteAnswer(results, encoding, () => "json");
    const items = good(splitAnswer(whole, encoding));
    expect(joinAnswer(items, encoding)).toEqual(whole);
    expect(joinAnswer(items, encoding, 150)).toEqual(encodeWriteAnswer(results, encoding, () => "json", 150));
    expect(decode(joinAnswer([unavailable("down")], encoding)).results).toMatchObject([{ status: "FAILED" }]);
    expect(messageOf(splitAnswer(encode({ results: [1] }), encoding))).toContain("no result");
    const split = accepted(splitReadRequest(encode({ uris: [uri, 1, `${uri}2`] }), encoding, context.limits));
    expect(decode(split.bodyOf(split.items.slice(1)))).toEqual({ uris: [1, `${uri}2`] });
  });

  const body = fc
    .array(fc.tuple(jsonObjectText, fc.constantFrom("json", "bson")), { minLength: 1, maxLength: 3 })
    .map((items) => {
      const operations = items.map(
        ([text, store]) =>
          `{"document":${text},"uri":"sink://${store}/a/s:1","action":"merge","program":"p"}`,
      );
      const text = `{"completion_mode":"WAIT_UNTIL_VISIBLE","operations":[ ${operations.join(" , ")} ],"programs":{"p":"\\n"}}`;
      return encoding === "json" ? Buffer.from(text) : good(documentFromJson(text, "json"));
    });

  test("any body gives a problem, or operations that survive a split", () => {
    fc.assert(
      fc.property(fc.oneof(body, damaged(body)), (bytes) => {
        const parsed = parseWriteRequest(bytes, encoding, context);
        if (parsed instanceof RequestProblem) return void expect(parsed.message).not.toBe("");
        const split = accepted(splitWriteRequest(bytes, encoding, context.limits));
        const alone = split.items.map(
          (item) => accepted(parseWriteRequest(split.bodyOf([item]), encoding, context)).operations[0],
        );
        expect(alone).toEqual(parsed.operations);
      }),
      fuzz,
    );
  });
});

describe("JSON requests", () => {
  const withDocument = (text: string) => `{"uri":"${uri}","action":"upsert","document":${text}}`;

  test.each([
    '{"a":1,"a":2}',
    '{"a":"\xff"}',
    '{"a":"\\ud800"}',
    `{"a":${"[".repeat(1e6)}${"]".repeat(1e6)}}`,
  ])("bad document %# leaves its neighbour alone", (text) => {
    const parsed = accepted(
      parseWriteRequest(textRequest(withDocument(text), withDocument('{"n":1.0}')), "json", context),
    );
    expect(parsed.operations[0]).toBeInstanceOf(Failure);
    expect(documentToJson((parsed.operations[1] as { document: Buffer }).document, "json")).toBe('{"n":1.0}');
  });

  test("broken syntax anywhere is the request's problem", () => {
    const bodies = [
      textRequest(withDocument('{"a":1,"a":tru}')),
      textRequest(withDocument("{}"), ""),
      Buffer.from("{"),
      Buffer.from("nope"),
    ];
    for (const body of bodies) {
      expect(parseWriteRequest(body, "json", context)).toMatchObject({
        status: 400,
        message: expect.stringContaining("Broken JSON at byte"),
      });
    }
    expect(parseWriteRequest(Buffer.alloc(0), "json", context)).toMatchObject({
      message: expect.stringContaining("empty"),
    });
  });

  test("a limit stops the parse before what is broken", () => {
    expect(parseWriteRequest(textRequest(...Array(21).fill("{}"), "broken"), "json", context)).toMatchObject({
      status: 413,
    });
    expect(parseWriteRequest(Buffer.alloc((1 << 22) + 1), "json", context)).toMatchObject({ status: 413 });
  });

  test("a Log record's value takes its address from the key", () => {
    const parse = (value: object) =>
      parseRecordValue(Buffer.from(JSON.stringify(value)), good(parseAddress(uri)), context);
    expect(parse({ version: 1, accepted_at: 5, action: "merge", source: "lua", document: {} })).toMatchObject(
      {
        version: 1,
        acceptedAt: 5,
        operation: { address: { uri }, program: { source: "lua" } },
      },
    );
    expect(parse({ future: true, version: 2 })).toMatchObject({ version: 2, operation: expect.any(Failure) });
    expect(messageOf(parse({ ...upsert, uri: `${uri}2` }).operation)).toContain("the record's key");
  });
});
