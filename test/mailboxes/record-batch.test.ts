import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { compressFrameSync } from "lz4-napi";
import { compressSync } from "snappy";
import { describe, expect, it } from "vitest";
import { decompress } from "../../src/mailboxes/kafka/decompress.js";
import { kafkaSettings } from "../../src/mailboxes/kafka/kafka-options.js";
import { batchOf } from "../../src/mailboxes/kafka/kafkajs-records.js";
import { kafkajsFile } from "../../src/mailboxes/kafka/private-kafkajs.js";
import { encodeBatch, setFirstOffset, StoredBatch } from "../../src/mailboxes/record-batch.js";
import { BATCH_FRAMING_BYTES, RECORD_FRAMING_BYTES, recordBytes } from "../../src/mailboxes/record-size.js";
import { records } from "./log-probes.js";

describe("a record batch", () => {
  // Lengths on both sides of each step in a varint's size.
  const bytes = fc.constantFrom(0, 1, 63, 64, 8191, 8192).map((length) => Buffer.alloc(length, length + 1));
  const record = fc.record({
    key: fc.option(bytes),
    value: fc.option(bytes),
    headers: fc.dictionary(fc.string({ unit: "grapheme" }), bytes, { maxKeys: 3 }),
  });

  it("reads back what was written, within the size that was counted", () => {
    fc.assert(
      fc.property(
        fc.array(record, { minLength: 1 }),
        fc.nat().map((n) => n * 1000),
        (written, first) => {
          const batch = encodeBatch(written, 1_700_000_000_123);
          setFirstOffset(batch, first);
          const read = [...new StoredBatch(batch).unpack()];
          expect(read.map(({ offset }) => offset)).toEqual(written.map((_, index) => first + index));
          expect(JSON.stringify(read, ["key", "value", "data"])).toBe(
            JSON.stringify(written, ["key", "value", "data"]),
          );
          expect(read.map(({ headers }) => JSON.stringify(headers))).toEqual(
            written.map((r) => JSON.stringify(r.headers)),
          );
          const counted = written.reduce((sum, each) => sum + recordBytes(each) + RECORD_FRAMING_BYTES, 0);
          expect(batch.length).toBeLessThanOrEqual(BATCH_FRAMING_BYTES + counted);
        },
      ),
      { numRuns: 25 },
    );
  });

  it("is not read when it is cut short, or of another format", () => {
    const batch = encodeBatch(records("a"), 0);
    for (let length = 0; length < batch.length; length++) {
      expect(StoredBatch.at(batch.subarray(0, length), 0)).toBeUndefined();
      expect(() => new StoredBatch(batch.subarray(0, length)).unpack()).toThrow();
    }
    batch[16] = 1;
    expect(() => new StoredBatch(batch).unpack()).toThrow(/format is 1/);
  });
});

describe("unpacking", () => {
  it("takes a packed message set of before Kafka 0.11, which today's brokers no longer write", async () => {
    const protocol = (name) => kafkajsFile(`protocol/${name}`).exports;
    const setOf = (entries) => protocol("messageSet")({ messageVersion: 1, compression: 2, entries }).buffer;
    const inner = setOf([{ key: "k", value: "old", timestamp: 7 }]);
    const packed = setOf([{ value: compressSync(inner), compression: 2, timestamp: 7 }]);
    const [Encoder, Decoder] = [protocol("encoder"), protocol("decoder")];
    const reply = new Decoder(new Encoder().writeBytes(packed).buffer);
    const messages = await protocol("requests/fetch/v4/decodeMessages")(reply);
    const { records: read, nextOffset } = batchOf(messages, "t", 0, 0);
    expect({ records: [...read], nextOffset }).toMatchObject({
      records: [{ offset: 0, timestampMs: 7, key: Buffer.from("k"), value: Buffer.from("old") }],
      nextOffset: 1,
    });
  });

  it.each([
    ["gzip", 1, (bytes: Buffer) => gzipSync(bytes, { level: 1 })],
    ["bare snappy", 2, (bytes: Buffer) => compressSync(bytes)],
    ["lz4 with checksums", 3, (bytes: Buffer) => compressFrameSync(bytes, { blockChecksums: true })],
  ])("takes %s, up to a limit", (_, codec, pack) => {
    const small = Buffer.alloc(200_000, "abc");
    expect(decompress(codec, pack(small)).equals(small)).toBe(true);
    expect(() => decompress(codec, pack(Buffer.alloc(65 * 1024 * 1024)))).toThrow(/67108864/);
  });
});

describe("Kafka's options", () => {
  it.each([
    [{ brokers: [] }, /empty/],
    [{ brokers: ["localhost"] }, /brokers\[0\] must be host:port/],
    [{ brokers: ["a:1", "kafka://user:secret@host:9092"] }, /^brokers\[1\] must be host:port(?!.*secret)/],
    [{ brokers: ["a:1"], tls: { cert: "x" } }, /together/],
    [{ brokers: ["a:1"], tls: { ca: "./ca.pem" } }, /not PEM/],
    [{ brokers: ["a:1"], tls: { cert: "x", key: "y" } }, /cannot be used/],
  ])("refuses %j", (options, message) => {
    expect(kafkaSettings(options)).toMatchObject({
      code: "INVALID_ARGUMENT",
      message: expect.stringMatching(message),
    });
  });

  it("takes an IPv6 address", () => {
    expect(kafkaSettings({ brokers: ["[::1]:9092"] })).toMatchObject({
      seeds: [{ host: "::1", port: 9092 }],
    });
  });
});
