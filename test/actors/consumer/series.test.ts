import { describe, expect, it } from "vitest";
import { IngestWindow } from "../../../src/actors/consumer/ingest-window.js";
import { invalid } from "../../../src/model/failure.js";
import { adding, APPEND, blockCollection, foreign, LogRig, range } from "../log-rig.js";
import { isCommit, OUTAGE } from "../rig.js";

const PICKY = `return function(c, i) assert(i.n % 10 ~= 3, "a three") ${APPEND.slice("return function(c, i) ".length)}`;
const programs = { append: APPEND, picky: PICKY };
const appending = (key, n, program = "append") => foreign(key, { action: "merge", program, document: { n } });
const putting = (key, document) => foreign(key, { action: "upsert", document });
const offsetsOf = async (worker) => (await worker.letters()).map(({ note }) => note.offset);

/** The records are all there before the worker is, so that they meet in series. */
async function drain(records, prepare = (_rig) => undefined) {
  const rig = new LogRig({ cluster: { batchRecords: () => 5000 } });
  await rig.engine();
  prepare(rig);
  rig.produce(records);
  const worker = await rig.worker({ programs });
  await rig.drained();
  return { rig, worker };
}

describe("the records of one document", () => {
  it("share a commit, and count one by one", async () => {
    const { rig, worker } = await drain(range(300).map((n) => appending("abc"[n % 3], n)));
    expect(rig.stored("b").seen).toEqual(range(300).filter((n) => n % 3 === 1));
    expect(worker.node.actor.report()).toMatchObject({
      counters: { operations: 300, commits: 3 },
      queue: { logged: 0 },
    });
  });

  it("wait for the rest of a backlog that takes many turns to come in", async () => {
    const { rig, worker } = await drain(range(4500).map((n) => putting("abc"[n % 3], { n })));
    expect(rig.stored("b")).toEqual({ n: 4498 });
    expect(worker.node.actor.report().counters).toMatchObject({ operations: 4500, commits: 3 });
  });

  it("keep their order across other programs, Upserts and Deletes", async () => {
    const { rig } = await drain([
      appending("a", 0),
      foreign("a", null),
      appending("a", 1),
      putting("a", { seen: [-1] }),
      putting("a", { seen: [-2] }),
      appending("a", 2),
      appending("a", 4, "picky"),
      appending("a", 5),
    ]);
    expect(rig.stored("a").seen).toEqual([-2, 2, 4, 5]);
  });

  it("fail alone in Lua, and the same on a redelivery that joins them to new ones", async () => {
    const { rig, worker } = await drain(range(20).map((n) => appending("a", n, "picky")));
    expect(await offsetsOf(worker)).toEqual([3, 13]);
    await rig.rewind(worker, 10);
    rig.produce(range(10).map((n) => appending("a", 20 + n, "picky")));
    const next = await rig.worker({ programs });
    await rig.drained();
    expect(rig.stored("a").seen).toEqual(range(30).filter((n) => n % 10 !== 3));
    expect(await offsetsOf(next)).toEqual([3, 13, 23]);
    expect(next.node.actor.report().counters.duplicates).toBe(9);
  });

  it("are halved until the one that the Store rejects stands alone", async () => {
    const reject = (document) =>
      document.includes("poison") ? invalid("the validator refuses it") : undefined;
    const records = range(50).map((n) => appending("a", n === 31 ? "poison" : n));
    const { rig, worker } = await drain(records, ({ store }) => void (store.reject = reject));
    expect(rig.stored("a").seen).toEqual(range(50).filter((n) => n !== 31));
    expect(await offsetsOf(worker)).toEqual([31]);
  });

  it("fall back on the Upsert before a last one that the Store rejects", async () => {
    const reject = (document) =>
      document.includes("poison") ? invalid("the validator refuses it") : undefined;
    const records = [1, 2, 3, "poison"].map((n) => putting("a", { n }));
    const { rig, worker } = await drain(records, ({ store }) => void (store.reject = reject));
    expect([rig.stored("a"), await offsetsOf(worker)]).toEqual([{ n: 3 }, [3]]);
  });

  it("that arrive during its commit go into the next", async () => {
    const rig = new LogRig();
    const worker = await rig.worker();
    const held = worker.node.hold(isCommit());
    rig.produce([adding("a", 1)]);
    await rig.until(() => held.reached);
    rig.produce(range(100).map(() => adding("a", 1)));
    await rig.until(() => worker.partition().inFlight === 101);
    expect(worker.node.actor.addressReport("sink://db/shop/items/s:a").mailbox).toBe(101);
    held.release();
    await rig.drained();
    expect([rig.stored("a").n, worker.node.actor.report().counters.commits]).toEqual([101, 2]);
  });
});

it("a stuck document with a record on every page does not fill the window with its neighbours' bytes", async () => {
  const rig = new LogRig({ cluster: { batchRecords: () => 20 } });
  const worker = await rig.worker({ window: new IngestWindow({ maxBytes: 200_000 }) });
  blockCollection(worker, OUTAGE);
  const record = (n) => (n % 20 === 0 ? adding("blocked/b", 1) : putting("a", { n, text: "x".repeat(1000) }));
  rig.produce(range(2000).map(record));
  await rig.until(() => rig.stored("a")?.n === 1999);
  expect(worker.partition()).toMatchObject({ committedOffset: 0, blocker: { offset: 0, failure: OUTAGE } });
});

it("a mark's list of failures stops growing behind a stuck record, and the rest follow once that is free", async () => {
  const rig = new LogRig();
  const worker = await rig.worker({ programs, window: new IngestWindow({ maxListedFailures: 10 }) });
  const unblock = blockCollection(worker, OUTAGE);
  const failing = () => range(10).map(() => appending("a", 3, "picky"));
  rig.produce([appending("blocked/b", 0), ...failing()]);
  await rig.until(() => worker.partition()?.taken === 11 && worker.partition().inFlight === 1);
  rig.produce([...failing(), appending("a", 4)]);
  await rig.until(() => worker.partition().state === "paused");
  expect(worker.partition()).toMatchObject({ taken: 11, blocker: { offset: 0, failure: OUTAGE } });
  unblock();
  await rig.drained();
  expect([rig.stored("a").seen, await offsetsOf(worker)]).toEqual([[4], range(20).map((n) => n + 1)]);
});
