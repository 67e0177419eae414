import { describe, expect, it, vi } from "vitest";
import { partitionOf } from "../../../src/model/records/partitioner.js";
import { add, address, isCommit, merge, must, OUTAGE, replace, upsert } from "../rig.js";
import { MemoryPartition } from "../../fakes/memory-cluster.js";
import { APPEND, LETTERS, LogRig, range, TOPIC } from "../log-rig.js";
import { takeBugs } from "../../support/environment.js";

const isWriterWrite = (call) => call.kind === "writeRows" && call.table === "writers";
const appends = (...numbers) => numbers.map((n) => merge("a", APPEND, { n }));
const failAppends = (fault) => (call) => (call.kind === "append" ? fault : undefined);

/** Two processes that serve the writer `w`, which is open. */
async function opened(settings = {}) {
  const rig = new LogRig(settings);
  const [a, b] = [await rig.engine(), await rig.engine()];
  const start = (process, epoch, sequence, operations, id = "w") =>
    process.log.writers.publish(id, {
      epoch,
      sequence,
      operations: operations.map((given) => rig.operation(given)),
    });
  const open = async (process, id = "w") => must(await rig.settle(process.log.writers.open(id)));
  const applied = async () => {
    await rig.worker();
    await rig.drained();
    return rig.stored("a")?.seen;
  };
  return {
    rig,
    a,
    b,
    start,
    open,
    applied,
    epoch: (await open(a)).epoch,
    send: (...args) => rig.settle(start(...args)),
  };
}

describe("a writer", () => {
  it("answers the offsets on each partition, and the same ones to a resend elsewhere", async () => {
    const { rig, a, b, epoch, send } = await opened({ partitions: 2 });
    const batch = range(10).map((n) => add(`k${n}`, 1));
    const { offsets } = await send(a, epoch, 0, batch);
    expect(offsets).toEqual([0, 1].map((p) => [p, 0, rig.records(p).length - 1]));
    expect(await send(b, epoch, 1, [])).toEqual({ offsets: [], duplicate: false });
    expect(await send(b, epoch, 0, batch)).toEqual({ offsets, duplicate: true });
    expect((await send(a, epoch, 2, batch)).duplicate).toBe(false);
    expect(rig.records(0).length + rig.records(1).length).toBe(20);
  });

  it("refuses what does not fit, with what was expected, and changes nothing", async () => {
    const { rig, a, b, epoch, send, open } = await opened({ maxRecordBytes: 1000 });
    await send(a, epoch, 0, appends(0));
    const expected = { epoch, nextSequence: 1 };
    expect(await send(a, epoch, 2, appends(9))).toMatchObject({ reason: "out_of_sequence", expected });
    expect(await send(a, epoch, 0, appends(9))).toMatchObject({ reason: "different_body", expected });
    expect(await send(a, epoch + 1, 1, appends(9))).toMatchObject({ reason: "fenced", expected });
    expect(await send(a, epoch, 1, [...appends(9), upsert("a", { text: "x".repeat(1000) })])).toMatchObject({
      index: 1,
    });
    expect(await send(a, epoch, 1, [merge("a", "return (")])).toMatchObject({ index: 0 });
    expect(await send(a, epoch, 0, appends(9), "other")).toMatchObject({ reason: "unknown" });
    expect(await send(a, epoch, 1, appends(1))).toMatchObject({ offsets: [[0, 1, 1]] });

    await open(b);
    expect(await send(a, epoch, 2, appends(9))).toMatchObject({ reason: "fenced" });
    expect(await rig.settle(a.log.writers.close("w", epoch))).toMatchObject({ reason: "fenced" });
    for (const _ of range(2)) expect(await rig.settle(a.log.writers.close("w", epoch + 1))).toBeUndefined();
    expect(await send(b, epoch + 1, 2, appends(9))).toMatchObject({ reason: "closed" });
    expect(rig.records()).toHaveLength(2);
  });

  it("doubles nothing when its producer starts again from the first batch, and its row stays small", async () => {
    const { rig, a, b, epoch, send, open, applied } = await opened();
    const rowBytes = async () => (await rig.store.rows.get("writers", ["w"]))[0].value.length;
    for (const n of range(20)) await send(a, epoch, n, appends(n));
    const before = await rowBytes();
    const again = await open(b);
    expect(again).toEqual({ epoch: epoch + 1, nextSequence: 20, unfinished: false });
    for (const n of range(60)) expect((await send(b, again.epoch, n, appends(n))).duplicate).toBe(n < 20);
    expect([await applied(), rig.records().length, await rowBytes()]).toEqual([range(60), 60, before]);
  });

  it("finds its records after a lost acknowledgement, and appends none twice", async () => {
    const { rig, a, epoch, send } = await opened();
    let lost = 0;
    a.driver.faults = ({ kind }) => (kind === "append" && lost++ === 0 ? { fate: "reply-lost" } : undefined);
    expect(await send(a, epoch, 0, appends(0, 1))).toEqual({ offsets: [[0, 0, 1]], duplicate: false });
    expect(rig.records()).toHaveLength(2);
  });

  it("is finished by a resend elsewhere, which appends only what is missing", async () => {
    const { rig, a, b, epoch, start, send, applied } = await opened();
    a.driver.append = (_topic, _partition, records) => new Promise(() => rig.produce(records.slice(0, 2)));
    void start(a, epoch, 0, appends(0, 1, 2, 3));
    await rig.until(() => rig.records().length === 2);
    await b.accept([add("other", 1)]);
    expect(await send(b, epoch, 1, appends(4))).toMatchObject({ reason: "out_of_sequence" });
    expect(await send(b, epoch, 0, appends(0, 1, 2, 3))).toEqual({ offsets: [[0, 0, 4]], duplicate: false });
    expect([await applied(), rig.records().length]).toEqual([range(4), 5]);
  });

  it("gives the copies of two racing resends one effect, and one dead letter to replay", async () => {
    const { rig, a, b, epoch, start, send, applied } = await opened();
    const batch = [...appends(0, 1), replace("absent", {})];
    a.driver.faults = failAppends({ delayMs: 1000 });
    const slow = start(a, epoch, 0, batch);
    await rig.clock.advance(100);
    const { offsets } = await send(b, epoch, 0, batch);
    await send(b, epoch, 1, appends(2));
    expect(await rig.settle(slow)).toEqual({ offsets, duplicate: true });
    expect([await applied(), rig.records().length, (await a.letters()).length]).toEqual([range(3), 7, 1]);
  });

  it("doubles nothing when the Log was trimmed before the resend", async () => {
    const { rig, a, b, epoch, send, applied } = await opened();
    a.node.on(isWriterWrite, ({ perform }) => perform());
    a.node.on(isWriterWrite, ({ refused }) => refused(OUTAGE), Infinity);
    expect(await send(a, epoch, 0, appends(0, 1))).toMatchObject({ outcomeUnknown: true });
    await applied();
    rig.cluster.truncate(TOPIC, 0, 2);
    expect((await send(b, epoch, 0, appends(0, 1))).offsets).toEqual([[0, 2, 3]]);
    await rig.drained();
    expect([rig.stored("a").seen, rig.records(0, LETTERS)]).toEqual([[0, 1], []]);
  });

  it("answers a publish that meets a bug, and a resend finishes it", async () => {
    const { rig, a, epoch, send } = await opened();
    vi.spyOn(a.driver, "append").mockRejectedValueOnce(new Error("planted"));
    expect(await send(a, epoch, 0, appends(0))).toMatchObject({ code: "INTERNAL", outcomeUnknown: true });
    expect(takeBugs()).toMatchObject([{ fields: { actor: "writer", writer: "w" } }]);
    expect((await send(a, epoch, 0, appends(0))).offsets).toEqual([[0, 0, 0]]);
    expect(rig.records()).toHaveLength(1);
  });

  it.each([0, 1])("survives a lost answer to write %i of its state", async (which) => {
    const { rig, a, epoch, send } = await opened();
    if (which === 1) a.node.on(isWriterWrite, ({ perform }) => perform());
    a.node.cutReply(isWriterWrite);
    expect(await send(a, epoch, 0, appends(0))).toMatchObject(
      which === 0 ? { outcomeUnknown: true } : { offsets: [[0, 0, 0]] },
    );
    expect((await send(a, epoch, 0, appends(0))).offsets).toEqual([[0, 0, 0]]);
    expect(rig.records()).toHaveLength(1);
  });

  it("loses nothing when partitions are added, and a later batch is applied before an earlier one", async () => {
    const { rig, a, b, epoch, send } = await opened();
    const key = range(9)
      .map((n) => `k${n}`)
      .find((key) => partitionOf(address(key).uri, 2) === 1);
    rig.cluster.topics.get(TOPIC).partitions.push(new MemoryPartition());
    await rig.settle(a.log.topics.refresh());
    // `b` has not noticed yet. So the key's batches lie on both partitions, in whichever order those are read.
    for (const [sequence, process] of [a, b, a, b].entries())
      await send(process, epoch, sequence, [add(key, 1)]);
    expect([rig.records(0).length, rig.records(1).length]).toEqual([2, 2]);
    await rig.worker();
    await rig.drained();
    expect(rig.stored(key)).toEqual({ n: 4 });
  });

  it("tells a publish that was fenced on its way", async () => {
    const { rig, a, b, epoch, start, open, send, applied } = await opened();
    a.driver.faults = failAppends({ delayMs: 1000 });
    const slow = start(a, epoch, 0, appends(0));
    await rig.clock.advance(100);
    expect(await open(a)).toEqual({ epoch: epoch + 1, nextSequence: 0, unfinished: true });
    await send(b, epoch + 1, 0, appends(0));
    expect(await rig.settle(slow)).toMatchObject({ reason: "fenced", outcomeUnknown: true });
    expect(await applied()).toEqual([0]);
  });

  describe("whose Log fails for longer than the retries", () => {
    async function failed() {
      const writer = await opened();
      const { a, b, epoch, send, open } = writer;
      a.driver.faults = failAppends({ fate: "request-lost" });
      expect(await send(a, epoch, 0, appends(0))).toMatchObject({ outcomeUnknown: true, retryable: false });
      expect(await send(b, epoch, 0, appends(0))).toMatchObject({ reason: "failed" });
      expect(await open(b)).toMatchObject({ nextSequence: 0, unfinished: true });
      expect(await send(b, epoch + 1, 0, appends(9))).toMatchObject({ reason: "different_body" });
      return writer;
    }

    it("fails, and once opened again finishes the batch", async () => {
      const { b, epoch, send, applied } = await failed();
      await send(b, epoch + 1, 0, appends(0));
      expect(await applied()).toEqual([0]);
    });

    it("fails, and once opened again may give the batch up", async () => {
      const { b, epoch, send, applied } = await failed();
      await send(b, epoch + 1, 1, appends(1));
      expect(await send(b, epoch + 1, 0, appends(0))).toMatchObject({ reason: "given_up" });
      expect(await applied()).toEqual([1]);
    });
  });

  it("stays usable when the Log is found to be down before anything is reserved", async () => {
    const { a, epoch, send } = await opened();
    a.driver.faults = () => ({ fate: "refused" });
    expect(await send(a, epoch, 0, appends(0))).toMatchObject({ retryable: true });
    a.driver.faults = undefined;
    expect((await send(a, epoch, 0, appends(1))).offsets).toEqual([[0, 0, 0]]);
  });

  it("expires when idle, and its id, opened afresh, loses nothing to the old marks or the old epoch", async () => {
    const { rig, a, epoch, send, open, applied } = await opened({ writerIdleMs: 10_000 });
    for (const n of [0, 1, 1, 1]) {
      await rig.clock.advance(6000);
      expect((await send(a, epoch, n, appends(n))).offsets).toHaveLength(1);
    }
    await rig.clock.advance(10_001);
    expect(await send(a, epoch, 2, appends(9))).toMatchObject({ reason: "unknown" });
    const fresh = await open(a);
    expect(fresh.nextSequence).toBe(0);
    expect(await send(a, epoch, 0, appends(9))).toMatchObject({ reason: "fenced" });
    await send(a, fresh.epoch, 0, appends(2));
    expect(await applied()).toEqual([0, 1, 2]);
    expect(await rig.store.rows.expire("writers", rig.clock.nowMs() + 10_001, 10)).toBe(1);
  });

  it("shares its calls to the Store with other writers, and bounds its mailbox", async () => {
    const { rig, a, epoch, start, open } = await opened();
    const epochs = [];
    for (const n of range(16)) epochs.push((await open(a, `w${n}`)).epoch);
    a.node.calls.length = 0;
    await rig.settle(Promise.all(epochs.map((own, n) => start(a, own, 0, appends(n), `w${n}`))));
    expect(rig.records()).toHaveLength(16);
    expect(a.node.count((call) => call.table === "writers" || isCommit()(call))).toBeLessThanOrEqual(8);

    const flood = await rig.settle(Promise.all(range(20).map(() => start(a, epoch, 0, appends(0)))));
    expect(flood.filter(({ code }) => code === "RESOURCE_EXHAUSTED")).toHaveLength(11);
    expect(rig.records()).toHaveLength(17);
  });

  it("refuses state of a later version", async () => {
    const { rig, b, epoch, send } = await opened();
    await rig.store.rows.write("writers", [{ key: "w", value: '{"version":2}', expect: "any" }]);
    expect((await send(b, epoch, 0, [])).message).toContain("format version 2");
  });
});
