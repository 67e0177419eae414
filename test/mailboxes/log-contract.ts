import { afterEach, beforeEach, expect, it } from "vitest";
import { PackedRecords } from "../../src/mailboxes/packed-records.js";
import type { Log } from "../../src/mailboxes/log.js";
import { uniqueName } from "../support/names.js";
import { must, numbered, put, readAll, Reader, records, valuesOf } from "./log-probes.js";

export interface LogUnderTest {
  /** Starts every topic's name. */
  readonly prefix: string;
  /** Each call opens the same data, once the Log before it has closed. */
  open(): Promise<Log>;
  /** Removes the records below that offset, which ends an append. */
  truncate(log: Log, topic: string, offset: number): Promise<void>;
}

/** What every Log must do. Call it inside a `describe`. */
export function logContract(subject: LogUnderTest): void {
  let log: Log;
  let topic: string;
  let group: string;
  const create = (partitions = 1, name = topic) =>
    must(log.ensureTopic({ name, partitions, replicationFactor: 1 }));

  beforeEach(async () => {
    log = await subject.open();
    topic = uniqueName(subject.prefix);
    group = uniqueName("group");
  });
  afterEach(() => log.close());

  it("creates a missing topic, once, and never alters one that exists", async () => {
    const [first, second] = await Promise.all([create(3), create(3)]);
    expect(first).toMatchObject({ partitions: 3, cluster: expect.stringMatching(/./) });
    expect(second).toEqual(first);
    await put(log, topic, 2, "kept");
    expect(await create(5)).toEqual(first);
    expect(await log.describe(topic)).toEqual(first);
    expect(valuesOf(await readAll(log, topic, 2))).toEqual(["kept"]);
  });

  it("refuses a bad topic name", async () => {
    expect(await log.ensureTopic({ name: "a b", partitions: 1, replicationFactor: 1 })).toMatchObject({
      code: "INVALID_ARGUMENT",
      message: expect.stringContaining('"a b"'),
    });
  });

  it("reports a missing topic or partition, and creates neither", async () => {
    const notFound = { code: "NOT_FOUND", retryable: true, message: expect.stringContaining(topic) };
    const refused = { offsets: [], uncertain: 0, failure: notFound };
    expect(await log.append(topic, 0, records("a"))).toMatchObject(refused);
    expect(await log.read(topic, 0, 0, 1000)).toMatchObject(notFound);
    expect(await log.watermarks(topic)).toMatchObject(notFound);
    expect(await log.committed(group, topic)).toMatchObject(notFound);
    expect(await log.describe(topic)).toMatchObject(notFound);
    await create();
    expect(await log.append(topic, 1, records("a"))).toMatchObject(refused);
    expect(await log.read(topic, 1, 0, 1000)).toMatchObject(notFound);
  });

  it("keeps bytes, nulls, empty fields and any header name", async () => {
    await create();
    const bytes = Buffer.from([0, 255, 128, 10]);
    const empty = Buffer.alloc(0);
    const headers = { bytes, empty, "naïve ✓": "é", constructor: "c", ["__proto__"]: "p" };
    const before = Date.now();
    await log.append(topic, 0, [
      { key: null, value: null },
      { key: empty, value: empty },
      { key: bytes, value: bytes, headers },
    ]);
    const read = await readAll(log, topic);
    expect(read.map(({ offset, key, value }) => [offset, key, value])).toEqual([
      [0, null, null],
      [1, empty, empty],
      [2, bytes, bytes],
    ]);
    expect(Object.entries(read[0]!.headers)).toEqual([]);
    expect(Object.entries(read[2]!.headers)).toEqual(
      Object.entries(headers).map(([k, v]) => [k, Buffer.from(v)]),
    );
    expect(read[2]!.timestampMs).toBeGreaterThanOrEqual(before);
    expect(read[2]!.timestampMs).toBeLessThanOrEqual(Date.now());
  });

  it("keeps the time that a record brings", async () => {
    await create(1);
    const times = [Date.now() - 3 * 86_400_000, Date.now() + 60_000, Date.now() - 64];
    await log.append(
      topic,
      0,
      times.map((timeMs) => ({ key: null, value: null, timeMs })),
    );
    expect((await readAll(log, topic, 0)).map(({ timestampMs }) => timestampMs)).toEqual(times);
  });

  it("appends concurrent calls in the order made, by partition", async () => {
    await create(2);
    const values = numbered(400);
    const offsets = await Promise.all(values.map((value, index) => put(log, topic, index % 2, value)));
    expect(offsets).toEqual(values.map((_, index) => [index >> 1]));
    expect(valuesOf(await readAll(log, topic, 1))).toEqual(values.filter((_, index) => index % 2));
    expect(await log.append(topic, 0, [])).toMatchObject({ offsets: [], uncertain: 0 });
    expect(await log.watermarks(topic)).toEqual(Array(2).fill({ start: 0, end: 200 }));
  });

  it("splits a call of many megabytes, and pages through it", async () => {
    await create();
    const values = numbered(3000, 1500);
    const [offsets, after] = await Promise.all([put(log, topic, 0, ...values), put(log, topic, 0, "after")]);
    expect([...offsets, ...after]).toEqual([...Array(3001).keys()]);
    expect((await must(log.read(topic, 0, 0, 1))).records.length).toBeLessThan(1000);
    expect(valuesOf(await readAll(log, topic, 0, 1))).toEqual([...values, "after"]);
  });

  it("takes a record of the largest size, and stops a call at a larger one", async () => {
    const { maxRecordBytes } = await create();
    const sized = (bytes: number) => ({ key: null, value: Buffer.alloc(bytes, "x") });
    const [outcome, neighbour] = await Promise.all([
      log.append(topic, 0, [sized(1), sized(maxRecordBytes), sized(maxRecordBytes + 100), sized(2)]),
      log.append(topic, 0, [sized(3)]),
    ]);
    expect(outcome).toMatchObject({
      offsets: [0, 1],
      uncertain: 0,
      failure: { code: "RESOURCE_EXHAUSTED", retryable: false },
    });
    expect(neighbour.offsets).toEqual([2]);
    expect((await readAll(log, topic)).map(({ value }) => value?.length)).toEqual([1, maxRecordBytes, 3]);
  });

  it("reads from inside an append, from below the start, and at or past the end", async () => {
    await create();
    await put(log, topic, 0, "a", "b");
    await put(log, topic, 0, "c", "d");
    expect(valuesOf((await must(log.read(topic, 0, 3, 1000))).records)).toEqual(["d"]);
    await subject.truncate(log, topic, 2);
    expect(await log.watermarks(topic)).toEqual([{ start: 2, end: 4 }]);
    expect(valuesOf(await readAll(log, topic))).toEqual(["c", "d"]);
    expect(await log.read(topic, 0, 4, 1000)).toEqual({ records: PackedRecords.NONE, nextOffset: 4 });
    expect(await log.read(topic, 0, 9, 1000)).toEqual({ records: PackedRecords.NONE, nextOffset: 9 });
    expect(await log.committed(group, topic)).toEqual([undefined]);
  });

  it("delivers nothing until started, then old and new records, and moves when started again", async () => {
    await create(2);
    await put(log, topic, 0, "a", "b", "c");
    await put(log, topic, 1, "other");
    const reader = new Reader(log, group, topic);
    expect(reader.membership.failure).toBeDefined();
    const tap = (await reader.tap(0)).start(1);
    expect(reader.membership.failure).toBeUndefined();
    expect(tap.values).toEqual([]);
    await expect.poll(() => tap.values).toEqual(["b", "c"]);
    await put(log, topic, 0, "d");
    await expect.poll(() => tap.nextOffset).toBe(4);
    tap.start(0);
    await expect.poll(() => tap.values).toEqual(["b", "c", "d", "a", "b", "c", "d"]);
    expect((await reader.tap(1)).values).toEqual([]);
    expect(await log.committed(group, topic)).toEqual([undefined, undefined]);
  });

  it("holds a paused partition back while the others go on, and loses nothing", async () => {
    await create(2);
    const values = numbered(4000, 1500);
    await put(log, topic, 0, ...values);
    const reader = new Reader(log, group, topic);
    const [slow, other] = [(await reader.tap(0)).start(0), (await reader.tap(1)).start(0)];
    slow.onBatch = () => slow.assignment.pause();
    await expect.poll(() => slow.batchSizes.length).toBeGreaterThan(0);
    for (let round = 1; round <= 5; round++) {
      await put(log, topic, 1, "tick");
      await expect.poll(() => other.nextOffset).toBe(round);
    }
    expect(slow.batchSizes.length).toBeLessThanOrEqual(2);
    expect(slow.records.length).toBeLessThan(values.length);
    slow.onBatch = undefined;
    slow.assignment.resume();
    await expect.poll(() => slow.nextOffset).toBe(values.length);
    expect(slow.values).toEqual(values);
  });

  it("stops at a position outside the watermarks, skips and commits nothing, and can start again", async () => {
    await create();
    await put(log, topic, 0, "a", "b");
    await put(log, topic, 0, "c");
    await subject.truncate(log, topic, 2);
    const tap = (await new Reader(log, group, topic).tap()).start(1);
    const watermarks = { start: 2, end: 3 };
    await expect.poll(() => tap.outOfRange).toEqual([{ position: 1, watermarks }]);
    tap.start(7);
    await expect.poll(() => tap.outOfRange.slice(1)).toEqual([{ position: 7, watermarks }]);
    expect(tap.values).toEqual([]);
    expect(await log.committed(group, topic)).toEqual([undefined]);
    tap.start(2);
    await expect.poll(() => tap.values).toEqual(["c"]);
  });

  it("keeps records, offsets and its name when opened again", async () => {
    const { cluster } = await create(2);
    await put(log, topic, 1, "a");
    await put(log, topic, 1, "b");
    const reader = new Reader(log, group, topic);
    const commits = [(await reader.tap(0)).assignment.commit(0), (await reader.tap(1)).assignment.commit(1)];
    expect(await Promise.all(commits)).toEqual([undefined, undefined]);
    const last = put(log, topic, 1, "c");
    await log.close();
    expect(await last).toEqual([2]);
    expect(reader.held).toEqual([]);
    expect(await log.append(topic, 1, records("late"))).toMatchObject({
      uncertain: 0,
      failure: { retryable: true },
    });

    log = await subject.open();
    expect(await log.describe(topic)).toMatchObject({ cluster });
    expect(await log.committed(group, topic)).toEqual([0, 1]);
    expect(await log.committed(uniqueName("other"), topic)).toEqual([undefined, undefined]);
    expect(valuesOf((await must(log.read(topic, 1, 1, 1000))).records)).toEqual(["b", "c"]);
    expect(await put(log, topic, 1, "d")).toEqual([3]);
  });

  it("shares partitions among members, and fences an assignment that was taken away", async () => {
    await create(4);
    const first = new Reader(log, group, topic);
    const old = (await first.tap(3)).start(0);
    const second = new Reader(log, group, topic);
    await expect.poll(() => [first.partitions.length, second.partitions.length]).toEqual([2, 2]);
    expect([...first.partitions, ...second.partitions].sort()).toEqual([0, 1, 2, 3]);
    expect(old.assignment.signal.aborted).toBe(true);
    expect(await old.assignment.commit(0)).toMatchObject({ code: "UNAVAILABLE" });

    await second.membership.leave();
    expect(second.held).toEqual([]);
    await expect.poll(() => first.partitions).toEqual([0, 1, 2, 3]);
    const fresh = (await first.tap(3)).start(0);
    await put(log, topic, 3, "a");
    await expect.poll(() => fresh.values).toEqual(["a"]);
    expect(fresh.assignment.epoch).toBeGreaterThan(old.assignment.epoch);
    expect([old.values, first.overlapped]).toEqual([[], false]);
    expect(await log.committed(group, topic)).toEqual(Array(4).fill(undefined));
  });

  it("gives each topic's partitions to its own readers when one group reads two", async () => {
    const other = uniqueName(subject.prefix);
    await Promise.all([create(2), create(3, other)]);
    const readers = [new Reader(log, group, topic), new Reader(log, group, other)];
    await expect.poll(() => readers.map((reader) => reader.partitions.join())).toEqual(["0,1", "0,1,2"]);
  });

  it("waits for a topic that does not exist yet", async () => {
    const reader = new Reader(log, group, topic);
    await expect.poll(() => reader.membership.failure?.code).toBe("NOT_FOUND");
    await create();
    await reader.tap();
    expect(reader.membership.failure).toBeUndefined();
  });
}
