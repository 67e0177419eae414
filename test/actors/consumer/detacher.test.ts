import { expect, it } from "vitest";
import { Detacher } from "../../../src/actors/consumer/detacher.js";
import { IngestWindow, WindowShare } from "../../../src/actors/consumer/ingest-window.js";
import { OperationInFlight, RecordInFlight } from "../../../src/actors/consumer/record-in-flight.js";
import { documentToJson } from "../../../src/model/codec/json-writer.js";
import { LogRecordReader } from "../../../src/model/records/log-record.js";
import { context } from "../../model/contexts.js";

/** Two records of one reply. The second is taken a second after the first. */
function setUp() {
  const window = new IngestWindow({ maxBytes: 1000 });
  const detacher = new Detacher(window);
  const reply = Buffer.allocUnsafeSlow(2).fill("ab");
  const entries = [0, 1].map((offset) => {
    const record = {
      offset,
      timestampMs: 0,
      key: null,
      value: reply.subarray(offset, offset + 1),
      headers: {},
    };
    return new RecordInFlight(record, 1, 0, "store");
  });
  const share = new WindowShare(window);
  detacher.look(0, entries.slice(0, 1), 1);
  share.take(500);
  detacher.look(1000, entries, 2);
  const keepingReplyAt = (nowMs) => {
    detacher.look(nowMs, entries, 2);
    expect(entries.map(({ record }) => record.value.toString())).toEqual(["a", "b"]);
    return entries.map(({ record }) => record.value.buffer === reply.buffer);
  };
  return { share, keepingReplyAt };
}

it("a record lets go of its reply once two windows have overtaken it", () => {
  const { share, keepingReplyAt } = setUp();
  share.take(1499);
  expect(keepingReplyAt(2000)).toEqual([true, true]);
  share.take(1);
  expect(keepingReplyAt(3000)).toEqual([false, true]);
});

it("a record lets go of its reply when it is stuck, whatever else is taken", () => {
  const { keepingReplyAt } = setUp();
  expect(keepingReplyAt(7000)).toEqual([true, true]);
  expect(keepingReplyAt(8000)).toEqual([false, true]);
  expect(keepingReplyAt(9000)).toEqual([false, false]);
});

it("a deferred Upsert needs its reply no longer once it is detached", () => {
  const [key, value] = ["sink://json/a/s:k", '{"action":"upsert","document":{"n":1}}'].map((text) =>
    Buffer.from(text),
  );
  const { operation } = new LogRecordReader("json", context, () => true).read(key, value);
  const record = { offset: 0, timestampMs: 0, key, value, headers: {} };
  new OperationInFlight(undefined, record, 1, 0, { operation, observedAtMs: 0 }).detach();
  value.fill(0);
  expect(documentToJson(operation.document, "json")).toBe('{"n":1}');
});
