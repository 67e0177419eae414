import { describe, expect, it } from "vitest";
import { newestPage } from "../../../src/actors/dead-letters/survey.js";
import { invalid } from "../../../src/model/failure.js";
import { decodeMarks } from "../../../src/model/marks.js";
import { adding, CALLER, foreign, LogRig, range, TOPIC } from "../log-rig.js";
import { add, address, merge, must, OUTAGE, remove, replace, upsert } from "../rig.js";

const at = (offset) => ({ partition: 0, offset });
const statuses = async (process, filter = {}) => (await process.letters(filter)).map(({ status }) => status);
const replayMarks = (text) => must(decodeMarks(text)).filter(({ name }) => name.startsWith("replay:"));
const isLetterWrite = (call) => call.kind === "writeRows" && call.table === "letters";

/** A worker, and the dead letters of these operations. */
async function failing(operations, settings = {}) {
  const rig = new LogRig(settings);
  const worker = await rig.worker();
  for (const operation of operations) {
    await worker.accept([operation]);
    await rig.drained();
  }
  const replay = async (selection?) => {
    const outcome = await worker.replay(selection);
    await rig.drained();
    return outcome;
  };
  return { rig, worker, replay, dismiss: (selection) => rig.settle(worker.log.dismiss(selection, CALLER)) };
}

describe("a dead letter's status", () => {
  it("goes from open through replaying, to open again or to resolved, and is the same in every process", async () => {
    const { rig, worker, replay } = await failing([replace("a", { n: 1 }), replace("b", { n: 1 })]);
    const engine = await rig.engine();
    expect(await statuses(engine)).toEqual(["open", "open"]);
    await worker.node.write([upsert("a", {})]);
    worker.node.outage = OUTAGE;
    await engine.replay();
    expect(await statuses(engine)).toEqual(["replaying", "replaying"]);
    worker.node.outage = undefined;
    await rig.drained();
    expect(await statuses(engine)).toEqual(["resolved", "open"]);
    expect(await engine.letters({ status: "open" })).toMatchObject([{ position: at(1), copies: 2 }]);
    expect(await replay()).toMatchObject({ replayed: 2, alreadyResolved: 1 });
  });

  it("is stored before the replay's offset is committed", async () => {
    const { rig, worker } = await failing([replace("a", { n: 1 })]);
    await worker.node.write([upsert("a", {})]);
    const engine = await rig.engine();
    worker.node.on(isLetterWrite, ({ refused }) => refused(OUTAGE), 8);
    await engine.replay();
    await rig.clock.advance(2000);
    expect([rig.stored("a"), rig.committed(), await statuses(engine)]).toEqual([{ n: 1 }, 1, ["replaying"]]);
    await rig.drained();
    expect(await statuses(engine)).toEqual(["resolved"]);
  });

  it("is changed by no redelivery: of the record, of a replay that failed, or of one that was applied", async () => {
    const { rig, worker, replay } = await failing([replace("a", { n: 1 }), replace("b", { n: 1 })]);
    await replay();
    await worker.accept([upsert("a", {}), upsert("b", {})]);
    await replay({ positions: [at(0)] });
    await rig.rewind(worker);
    const next = await rig.worker();
    await rig.drained();
    expect([await statuses(next), rig.stored("b")]).toEqual([["resolved", "open"], {}]);
  });

  it("is dismissed on request, and then replayed only by position or by that status", async () => {
    const { rig, worker, replay, dismiss } = await failing(
      ["a", "b", "c"].map((key) => replace(key, { n: 1 })),
    );
    await worker.node.write(["a", "b", "c"].map((key) => upsert(key, {})));
    await replay({ positions: [at(0)] });
    expect(await dismiss({ positions: range(4).map(at) })).toMatchObject({
      done: 2,
      alreadyResolved: 1,
      refused: 1,
    });
    await replay();
    expect([await statuses(worker), rig.stored("b")]).toEqual([["resolved", "dismissed", "dismissed"], {}]);
    await replay({ positions: [at(1)] });
    expect(await statuses(worker)).toEqual(["resolved", "resolved", "dismissed"]);
    await replay({ filter: { status: "dismissed" } });
    expect(rig.stored("c")).toEqual({ n: 1 });
  });

  it("opens again when a feed fails anew on the document", async () => {
    const { rig, worker, replay } = await failing([]);
    worker.log.addFollower({ name: "f", replay: async () => undefined, assigned() {} });
    const provenance = { id: "f/a", origin: "feed", name: "f", topic: "f", partition: 0, timestamp_ms: 0 };
    const letter = { provenance, failure: invalid("no"), record: { key: null, value: null } };
    await rig.settle(worker.log.sendDeadLetters([letter]));
    await worker.replay();
    expect(await statuses(worker)).toEqual(["resolved"]);
    await rig.settle(worker.log.sendDeadLetters([letter]));
    expect(await statuses(worker)).toEqual(["open"]);
    expect(await replay()).toMatchObject({ replayed: 1, alreadyResolved: 0 });
  });

  it("is counted for the metrics", async () => {
    const { rig, worker, dismiss } = await failing(range(3).map(() => replace("a", {})));
    await dismiss({ positions: [at(1)] });
    await rig.until(() => worker.log.census.latest());
    expect(worker.log.census.latest()).toEqual({ open: 2, replaying: 0, resolved: 0, dismissed: 1 });
  });
});

it("the latest failure decides a letter's age, and its place among the newest", async () => {
  const { rig, worker, replay } = await failing(range(5).map((n) => replace(`k${n}`, {})));
  const sinceMs = rig.clock.nowMs();
  await replay({ positions: [at(1)] });
  expect(await worker.letters({ sinceMs })).toMatchObject([{ position: at(1) }]);
  expect(await worker.letters({ untilMs: sinceMs })).toHaveLength(4);
  const pages = [];
  do
    pages.push(must(await rig.settle(newestPage(worker.log.deadLetters, {}, pages.at(-1)?.next, 2, CALLER))));
  while (pages.at(-1).next);
  expect(
    pages.map(({ total, letters }) => [total, ...letters.map(({ position }) => position.offset)]),
  ).toEqual([
    [5, 1, 4],
    [5, 3, 2],
    [5, 0],
  ]);
});

describe("the marks of replays", () => {
  /** The letters of a worker that lacked the program, replayed where it is known. */
  async function replayed(records) {
    const rig = new LogRig();
    const worker = await rig.worker({ programs: {} });
    rig.produce(records);
    await rig.drained();
    const engine = await rig.engine();
    await engine.replay();
    await rig.drained();
    return { rig, worker, engine };
  }

  it("do not grow with the replays of one key, and a late copy of each is still skipped", async () => {
    const count = 1500;
    const { rig, worker } = await replayed(range(count).map(() => adding("a", 1)));
    const marks = () => replayMarks(rig.store.peek(address("a")).metadata.marks).length;
    expect(marks()).toBeLessThanOrEqual(400);
    await worker.node.write([add("a", 1)]);
    expect(marks()).toBe(rig.settings.replayMarksKept);

    await rig.settle(worker.log.stop());
    rig.cluster.produce(TOPIC, 0, rig.records().slice(count));
    await rig.worker();
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: count + 1 });
  });

  it("do not gather in the tombstone", async () => {
    const rig = new LogRig({ store: { replayMarksKept: 2 } });
    const worker = await rig.worker();
    await worker.accept(range(20).map(() => merge("a", "return function(c) c.n = 1 return c end")));
    await rig.drained();
    for (const offset of range(20)) {
      await worker.accept([upsert("a", {})]);
      await worker.replay({ positions: [at(offset)] });
      await worker.accept([remove("a")]);
      await rig.drained();
    }
    expect(await statuses(worker, { status: "resolved" })).toHaveLength(20);
    const [tombstone] = rig.store.rows.peek("sides");
    expect(replayMarks(JSON.parse(tombstone.value).marks).length).toBeLessThanOrEqual(4);
  });

  it("stay where the letter has no row", async () => {
    const rig = new LogRig({ store: { replayMarksKept: 0 } });
    await rig.worker();
    const provenance = {
      version: 1,
      id: "old",
      origin: "log",
      name: "db",
      topic: TOPIC,
      partition: 0,
      timestamp_ms: 0,
    };
    const copy = { ...adding("a", 1), headers: { "sluice-replay": JSON.stringify(provenance) } };
    for (const record of [copy, adding("a", 1), copy]) {
      rig.produce([record]);
      await rig.drained();
    }
    expect(rig.stored("a")).toEqual({ n: 2 });
  });
});

it("an APPLIED receipt costs the same however many letters of other origins follow it", async () => {
  const readsWith = async (count) => {
    const rig = new LogRig({ cluster: { batchRecords: () => 100 } });
    const worker = await rig.worker();
    const accepted = await worker.accept([add("a", 1), add("a", 1), replace("b", {})]);
    await rig.drained();
    const letters = range(count).map((offset) => ({
      provenance: {
        id: `s@${offset}`,
        origin: "source",
        name: "s",
        topic: "s",
        partition: 0,
        offset,
        timestamp_ms: 0,
      },
      failure: invalid("no"),
      record: foreign("a", null),
    }));
    await rig.settle(worker.log.sendDeadLetters(letters));
    await worker.receipt(accepted[0]);
    let reads = 0;
    worker.driver.faults = ({ kind }) => void (reads += Number(kind === "read"));
    expect(await worker.receipt(accepted[1])).toEqual({ status: "APPLIED" });
    const spent = reads;
    expect(await worker.receipt(accepted[2])).toMatchObject({ status: "DEAD_LETTERED" });
    return spent;
  };
  expect([await readsWith(500), await readsWith(5000)]).toEqual([1, 1]);
});
