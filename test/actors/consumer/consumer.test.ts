import { describe, expect, it } from "vitest";
import { IngestWindow } from "../../../src/actors/consumer/ingest-window.js";
import { invalid, overloaded, unavailable } from "../../../src/model/failure.js";
import { markerRecord } from "../../../src/model/records/marker.js";
import { add, address, isCommit, merge, OUTAGE, upsert } from "../rig.js";
import {
  adding,
  APPEND,
  blockCollection,
  CALLER,
  foreign,
  GROUP,
  LETTERS,
  LogRig,
  range,
  TOPIC,
} from "../log-rig.js";

function watchCommits(rig) {
  const commits = [];
  rig.cluster.onCommit = (_group, _topic, _partition, offset) => commits.push(offset);
  return commits;
}

describe("a partition consumer", () => {
  it.each([
    [true, 1],
    [false, 20],
  ])("with fold: %s applies 20 Merges in order, in %i commits", async (fold, commits) => {
    const rig = new LogRig({ fold });
    const worker = await rig.worker();
    await worker.accept(range(20).map((n) => merge("a", APPEND, { n })));
    await rig.drained();
    expect(rig.stored("a").seen).toEqual(range(20));
    expect(worker.node.count(isCommit())).toBe(commits);
  });

  it("falls back on an earlier Upsert when the Store rejects the last of a run", async () => {
    const rig = new LogRig();
    rig.store.reject = (document) => (rig.decode(document).n < 0 ? invalid("n is negative") : undefined);
    const worker = await rig.worker();
    rig.produce([1, 2, 3, -4].map((n) => foreign("a", { action: "upsert", document: { n } })));
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: 3 });
    expect((await worker.letters()).map(({ note }) => note.offset)).toEqual([3]);
  });

  it("gives a script the time of acceptance, or another producer's timestamp", async () => {
    const rig = new LogRig();
    const source = "return function() return {at = 'at ' .. sink.v1.time.now()} end";
    await (await rig.engine()).accept([merge("a", source)]);
    await rig.clock.advance(60_000);
    rig.produce([foreign("b", { action: "merge", source, document: {} })]);
    await rig.clock.advance(60_000);
    await rig.worker();
    await rig.drained();
    expect([rig.stored("a").at, rig.stored("b").at]).toEqual([
      "at 2030-01-01T00:00:00Z",
      "at 2030-01-01T00:01:00Z",
    ]);
  });

  it("commits up to a held record, names it, and lets other addresses go on", async () => {
    const rig = new LogRig();
    const worker = await rig.worker();
    const unblock = blockCollection(worker, OUTAGE);
    rig.produce([adding("a", 1), adding("blocked/b", 1), adding("a", 1), adding("blocked/b", 1)]);
    await rig.clock.advance(60_000);
    expect([rig.committed(), rig.stored("a"), rig.records(0, LETTERS)]).toEqual([1, { n: 2 }, []]);
    expect(worker.partition()).toMatchObject({
      state: "running",
      lag: 3,
      inFlight: 2,
      blocker: { waitsFor: "store", offset: 1, uri: address("blocked/b").uri, failure: OUTAGE },
    });
    unblock();
    await rig.drained();
    expect(rig.stored("blocked/b")).toEqual({ n: 2 });
  });

  it("applies a record on the wrong partition once, and says so", async () => {
    const rig = new LogRig({ partitions: 2 });
    const worker = await rig.worker();
    rig.produce([adding("a", 1)], rig.partitionOf("a"));
    rig.produce([adding("a", 2), adding("sink://db/shop/items/s:%61", 4)], 1 - rig.partitionOf("a"));
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: 7 });
    expect(worker.log.report().counters).toMatchObject({ applied: 3, misplaced: 2 });
    expect(rig.logged.filter(({ message }) => message.includes("murmur2"))).toHaveLength(1);
  });

  it("deletes on a null value, twice without harm, and commits across gaps", async () => {
    const rig = new LogRig();
    await rig.worker();
    rig.produce([adding("a", 1), foreign("a", null)]);
    rig.cluster.skipOffsets(TOPIC, 0, 5);
    rig.produce([foreign("a", null)]);
    await rig.drained();
    rig.cluster.skipOffsets(TOPIC, 0, 3);
    await rig.drained();
    expect([rig.committed(), rig.stored("a"), rig.records(0, LETTERS)]).toEqual([11, undefined, []]);
  });

  it("pauses while a feed holds a path back, and then goes on in order", async () => {
    const rig = new LogRig();
    const worker = await rig.worker();
    let held = overloaded("the feed is behind");
    worker.node.actor.follow({
      follows: () => false,
      heldBack: (path) => (path === "shop/fed" ? held : undefined),
    });
    rig.produce([adding("a", 1), adding("fed/b", 1), adding("a", 1)]);
    await rig.clock.advance(5000);
    expect([rig.committed(), rig.stored("a")]).toEqual([1, { n: 1 }]);
    expect(worker.partition()).toMatchObject({
      state: "paused",
      blocker: { waitsFor: "feed", offset: 1, failure: held },
    });
    expect(worker.log.refusal([rig.operation(add("fed/b", 1))])).toBe(held);
    held = undefined;
    await rig.drained();
    expect([rig.stored("a"), rig.stored("fed/b")]).toEqual([{ n: 2 }, { n: 1 }]);
  });
});

describe("a bundle", () => {
  it("closes within max_time on a sparse stream, and an idle partition commits nothing", async () => {
    const rig = new LogRig({ bundleMaxTimeMs: 700 });
    await rig.worker();
    await rig.drained();
    const commits = watchCommits(rig);
    rig.produce([adding("a", 1)]);
    await rig.clock.advance(690);
    expect([commits, rig.stored("a")]).toEqual([[], { n: 1 }]);
    await rig.clock.advance(20);
    expect(commits).toEqual([1]);
    await rig.clock.advance(60_000);
    expect(commits).toEqual([1]);
  });

  it.each([
    ["max_records", [adding("a", 1), adding("a", 1), adding("a", 1)]],
    ["a marker", [adding("a", 1), markerRecord(0)]],
  ])("closes on %s, without waiting for the tick", async (_, records) => {
    const rig = new LogRig({ bundleMaxTimeMs: 3_600_000, bundleMaxRecords: 3 });
    await rig.worker();
    rig.produce(records);
    await rig.drained();
    rig.produce([adding("a", 1)]);
    await rig.clock.advance(10_000);
    expect([rig.committed(), rig.records(0, LETTERS)]).toEqual([records.length, []]);
  });

  it("is committed after the Log has refused for a while", async () => {
    const rig = new LogRig();
    const worker = await rig.worker();
    await rig.drained();
    worker.driver.faults = ({ kind }) => (kind === "commit" ? { fate: "refused" } : undefined);
    rig.produce([adding("a", 1)]);
    await rig.clock.advance(10_000);
    expect(worker.partition()).toMatchObject({
      committedOffset: 0,
      resolvedOffset: 1,
      blocker: { waitsFor: "commit" },
    });
    worker.driver.faults = undefined;
    await rig.drained();
  });
});

describe("the window", () => {
  const limits = { maxRecords: 100, maxBytes: 1 << 20, maxReadAheadBytes: 50_000 };

  it("bounds what 40 partitions hold while the Store is down, and loses nothing", async () => {
    const rig = new LogRig({ partitions: 40, cluster: { batchRecords: () => 50 } });
    const worker = await rig.worker({ window: new IngestWindow(limits) });
    await rig.until(() => range(40).every((p) => worker.partition(p)?.state === "running"));
    worker.node.outage = OUTAGE;
    const value = (n) => ({ action: "merge", source: APPEND, document: { n } });
    for (const p of range(40))
      rig.produce(
        range(60).map((n) => foreign(`k${p}`, value(n))),
        p,
      );
    const peak = { records: 0, readAheadBytes: 0 };
    const watch = () => {
      for (const name of Object.keys(peak)) peak[name] = Math.max(peak[name], worker.window[name]);
      return range(40).every((p) => rig.committed(p) === 60);
    };
    await rig.clock.runUntil(watch, 3000);
    expect(worker.log.report().partitions.map(({ state }) => state)).toEqual(range(40).map(() => "paused"));
    worker.node.outage = undefined;
    await rig.until(watch);
    expect(peak.records).toBeGreaterThanOrEqual(100);
    expect(peak.records).toBeLessThanOrEqual(200);
    expect(peak.readAheadBytes).toBeLessThan(110_000);
    expect(range(40).map((p) => rig.stored(`k${p}`).seen)).toEqual(range(40).map(() => range(60)));
    expect(worker.window).toMatchObject({ records: 0, bytes: 0, readAheadBytes: 0 });
  });

  it("counts the bytes of records and of their documents, as well as records", async () => {
    const rig = new LogRig();
    const worker = await rig.worker({ window: new IngestWindow({ maxBytes: 100_000 }) });
    blockCollection(worker, OUTAGE);
    await worker.accept(range(20).map((n) => upsert(`blocked/${n}`, { text: "x".repeat(30_000) })));
    await rig.clock.advance(1000);
    expect(worker.partition()).toMatchObject({ state: "paused", inFlight: 2 });
  });

  it("lets a partition flow although a stuck one has filled it, and counts no resolved record", async () => {
    const rig = new LogRig({ partitions: 2 });
    const worker = await rig.worker({ window: new IngestWindow(limits) });
    blockCollection(worker, OUTAGE);
    rig.produce(
      range(1000).map(() => adding("blocked/b", 1)),
      0,
    );
    await rig.until(() => worker.partition(0)?.state === "paused");
    rig.produce([adding("blocked/c", 1), ...range(1000).map(() => adding("a", 1))], 1);
    await rig.until(() => rig.stored("a")?.n === 1000);
    await rig.clock.advance(2000);
    expect(worker.partition(1)).toMatchObject({ inFlight: 1, committedOffset: 0 });
  });

  it("is given back by a partition that is taken away", async () => {
    const rig = new LogRig();
    const worker = await rig.worker({ window: new IngestWindow(limits) });
    blockCollection(worker, OUTAGE);
    rig.produce(range(500).map(() => adding("blocked/b", 1)));
    for (const _ of range(3)) {
      await rig.clock.advance(1000);
      expect(worker.window).toMatchObject({ records: 100, shares: 1 });
      rig.cluster.rebalance(GROUP);
    }
  });
});

describe("a change of owner", () => {
  it("fences the old one: its late completion moves no offset and doubles nothing", async () => {
    const rig = new LogRig();
    const old = await rig.worker();
    await rig.drained();
    const held = old.node.hold(isCommit());
    rig.produce([adding("a", 1), adding("a", 2)]);
    await rig.until(() => held.reached);
    old.driver.expel();
    await rig.worker();
    rig.produce([adding("a", 4)]);
    await rig.drained();
    const commits = watchCommits(rig);
    held.release();
    await rig.clock.advance(10_000);
    old.driver.rejoin();
    await rig.clock.advance(10_000);
    expect([rig.stored("a"), rig.committed(), commits]).toEqual([{ n: 7 }, 3, []]);
  });

  it("by a graceful stop finishes and commits what is in flight", async () => {
    const rig = new LogRig({ bundleMaxTimeMs: 3_600_000 });
    const worker = await rig.worker();
    const held = worker.node.hold(isCommit());
    rig.produce([adding("a", 1), adding("a", 2)]);
    await rig.until(() => held.reached);
    const stopped = worker.log.stop();
    rig.produce([adding("a", 4)]);
    await rig.clock.advance(100);
    expect(worker.partition().state).toBe("draining");
    held.release();
    await rig.settle(stopped);
    expect([rig.committed(), rig.stored("a"), worker.driver.members.size]).toEqual([2, { n: 3 }, 0]);
  });

  it("by a graceful stop does not wait for good on a stuck record, and commits up to it", async () => {
    const rig = new LogRig({ bundleMaxTimeMs: 3_600_000, drainTimeoutMs: 2000 });
    const worker = await rig.worker();
    blockCollection(worker, OUTAGE);
    rig.produce([adding("a", 1), adding("blocked/b", 1), adding("a", 1)]);
    await rig.clock.advance(100);
    await rig.clock.settle(worker.log.stop(), 2001);
    expect(rig.committed()).toBe(1);
    await rig.worker();
    await rig.clock.advance(1000);
    expect([rig.stored("a"), rig.stored("blocked/b")]).toEqual([{ n: 2 }, { n: 1 }]);
  });
});

describe("a partition stops loudly", () => {
  async function consumed() {
    const rig = new LogRig();
    const [worker, engine] = [await rig.worker(), await rig.engine()];
    const [first] = await engine.accept(range(5).map(() => add("a", 1)));
    await rig.drained();
    return { rig, worker, engine, first };
  }
  const stopped = (rig, worker) => rig.until(() => worker.partition()?.state === "stopped");

  it("when its topic was made again, until a new generation is started from any process", async () => {
    const { rig, worker, engine, first } = await consumed();
    expect((await engine.resume({ newGeneration: true })).message).toContain("has not stopped");
    rig.cluster.recreateTopic(TOPIC);
    const [fresh] = await engine.accept([add("a", 100)]);
    await stopped(rig, worker);
    expect(worker.partition().stop.cause).toBe("no_committed_offset");
    expect(rig.logged.filter(({ level }) => level === "error")).toHaveLength(1);
    expect([rig.stored("a"), rig.committed(), await engine.receipt(fresh)]).toEqual([
      { n: 5 },
      undefined,
      { status: "PENDING" },
    ]);
    expect((await engine.resume({})).message).toContain("new generation");
    expect(await engine.resume({ newGeneration: true })).toEqual({ resumed: true, offset: 0, generation: 2 });
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: 105 });
    expect([await engine.receipt(first), await engine.receipt(fresh)]).toMatchObject([
      { status: "GONE" },
      { status: "APPLIED" },
    ]);
  });

  it("when its offset vanishes under it, and then reapplies nothing in the same generation", async () => {
    const { rig, worker, engine } = await consumed();
    rig.cluster.setCommittedOffset(GROUP, TOPIC, 0, undefined);
    rig.produce([adding("a", 1)]);
    await stopped(rig, worker);
    expect(rig.committed()).toBeUndefined();
    expect(await engine.resume({ offset: 0 })).toEqual({ resumed: true, offset: 0, generation: 1 });
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: 6 });
  });

  it("when retention took unread records, whose receipts are then gone", async () => {
    const { rig, worker, engine } = await consumed();
    await rig.settle(worker.log.stop());
    const [lost, , kept] = await engine.accept([add("a", 10), add("a", 10), add("a", 100)]);
    rig.cluster.truncate(TOPIC, 0, 7);
    const next = await rig.worker();
    await stopped(rig, next);
    expect(next.partition().stop.message).toContain("Offsets 5 to 6 were removed");
    expect((await engine.resume({ offset: 5 })).message).toContain("from 7 to 8");
    await rig.settle(next.log.stop());
    expect(await engine.resume({})).toEqual({ resumed: false, offset: 7, generation: 1 });
    await rig.worker();
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: 105 });
    expect([await engine.receipt(lost), await engine.receipt(kept)]).toMatchObject([
      { status: "GONE" },
      { status: "APPLIED" },
    ]);
  });

  it("when retention overtakes it as it runs", async () => {
    const { rig, worker } = await consumed();
    rig.produce([adding("a", 10), adding("a", 100)]);
    rig.cluster.truncate(TOPIC, 0, 6);
    await stopped(rig, worker);
    expect([worker.partition().stop.cause, rig.committed(), rig.stored("a")]).toEqual([
      "offsets_lost",
      5,
      { n: 5 },
    ]);
  });

  it("when its offset is past the end, and stays so when the topic grows past it", async () => {
    const { rig, worker, engine } = await consumed();
    await rig.settle(worker.log.stop());
    rig.cluster.recreateTopic(TOPIC);
    rig.cluster.setCommittedOffset(GROUP, TOPIC, 0, 5);
    const next = await rig.worker();
    await stopped(rig, next);
    rig.produce(range(8).map(() => adding("a", 10)));
    rig.cluster.rebalance(GROUP);
    await rig.clock.advance(5000);
    expect(next.partition()).toMatchObject({ state: "stopped", stop: { cause: "past_the_end" } });
    expect((await engine.resume({ offset: 0 })).message).toContain("new generation");
    await engine.resume({ newGeneration: true });
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: 85 });
  });

  it("but not for a Store that is down at its start", async () => {
    const rig = new LogRig();
    const worker = await rig.engine();
    worker.node.outage = OUTAGE;
    worker.log.consume();
    rig.produce([adding("a", 1)]);
    await rig.clock.advance(10_000);
    expect(worker.partition()).toMatchObject({
      state: "starting",
      blocker: { waitsFor: "start", failure: OUTAGE },
    });
    worker.node.outage = undefined;
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: 1 });
  });
});

describe("a flush", () => {
  it("returns once all before it is resolved, and names the partitions that hold it up", async () => {
    const rig = new LogRig({ partitions: 3, bundleMaxTimeMs: 3_600_000 });
    const [worker, engine] = [await rig.worker(), await rig.engine()];
    const unblock = blockCollection(worker, OUTAGE);
    await engine.accept([add("blocked/b", 1), ...range(9).map((n) => add(`k${n}`, 1))]);
    const late = await rig.settle(engine.log.flush(3000, CALLER));
    expect(late.waiting.map(({ partition }) => partition)).toEqual([rig.partitionOf("blocked/b")]);
    unblock();
    expect(await rig.settle(engine.log.flush(30_000, CALLER))).toMatchObject({ partitions: 3, waiting: [] });
    expect(rig.stored("blocked/b")).toEqual({ n: 1 });
  });

  it("keeps to its time while the Log does not answer, and outlasts a short outage", async () => {
    const rig = new LogRig();
    const worker = await rig.worker();
    await rig.drained();
    worker.driver.faults = () => ({ delayMs: 5000, fate: "refused" });
    expect(await rig.clock.settle(worker.log.flush(1000, CALLER), 1001)).toMatchObject({
      code: "DEADLINE_EXCEEDED",
    });
    let refusals = 3;
    worker.driver.faults = ({ kind }) =>
      kind === "append" && refusals-- > 0 ? { fate: "refused" } : undefined;
    expect((await rig.settle(worker.log.flush(30_000, CALLER))).waiting).toEqual([]);
  });
});

describe("a source", () => {
  async function sourced(decode) {
    const rig = new LogRig({ partitions: 4 });
    rig.cluster.createTopic("clicks", 2);
    const worker = await rig.engine();
    const operationFor = (record) => ({
      kind: "operation",
      operation: rig.operation(merge("a", APPEND, { n: Number(record.value) })),
      observedAtMs: 0,
    });
    const decoder = { decode: (record) => decode(String(record.value), () => operationFor(record), rig) };
    worker.log.addSource({
      name: "clicks",
      log: worker.driver,
      topic: "clicks",
      group: "g",
      fold: true,
      decoder,
    });
    const [held, markers] = [new Set(), []];
    worker.log.addFollower({
      name: "feed",
      assigned: (partition) => held.add(partition),
      marker: (marker) => markers.push(marker),
    });
    worker.log.consume();
    const send = (...values) =>
      rig.cluster.produce(
        "clicks",
        1,
        values.map((value) => (value.headers ? value : { key: null, value: Buffer.from(value) })),
      );
    const committed = () => rig.cluster.committedOffset("g", "clicks", 1);
    return { rig, worker, send, committed, held, markers };
  }

  it("keeps offset order through a decoder that waits, is down or gives nothing", async () => {
    let down = unavailable("the registry is down");
    const { rig, worker, send, committed } = await sourced((value, operation, { clock }) => {
      if (value === "skip") return { kind: "nothing" };
      if (value !== "2") return operation();
      return new Promise((resolve) =>
        clock.after(50, () => resolve(down ? { kind: "outage", failure: down } : operation())),
      );
    });
    send("1", "skip", "2", "3", "skip");
    await rig.clock.advance(10_000);
    expect([rig.stored("a").seen, committed(), await worker.letters()]).toEqual([[1], 2, []]);
    expect(worker.log.report().partitions.at(-1)).toMatchObject({
      name: "clicks",
      blocker: { waitsFor: "decoder", failure: down },
    });
    down = undefined;
    await rig.until(() => committed() === 5);
    expect(rig.stored("a").seen).toEqual([1, 2, 3]);
  });

  it("dead-letters under its name, even when its decoder throws, and replays through the Store's Log", async () => {
    let broken = true;
    const { rig, worker, send, committed } = await sourced((_, operation) =>
      broken ? JSON.parse("{") : operation(),
    );
    send("7");
    await rig.until(() => committed() === 1);
    expect(await worker.letters()).toMatchObject([
      { note: { origin: "source", name: "clicks", topic: "clicks", code: "INTERNAL" } },
    ]);
    broken = false;
    for (const _ of range(2)) expect(await worker.replay()).toMatchObject({ replayed: 1 });
    await rig.drained();
    expect([rig.stored("a").seen, rig.records(1, "clicks").length]).toEqual([[7], 1]);
  });

  it("forwards a marker by the tiling rule once all before it is resolved, but not for ever", async () => {
    const { rig, worker, send, committed, held, markers } = await sourced((_, operation) => operation());
    const commit = worker.node.hold(isCommit());
    send("1", markerRecord(2), markerRecord(8));
    await rig.clock.advance(3000);
    expect(markers).toEqual([]);
    commit.release();
    await rig.until(() => committed() === 3);
    await rig.drained();
    expect(markers).toEqual([2, 3].map((partition) => ({ partition, partitions: 4, hops: 3 })));
    expect([...held].sort()).toEqual(range(4));
  });
});
