import { describe, expect, it } from "vitest";
import { invalid } from "../../../src/model/failure.js";
import { ADD, add, address, create, FAIL, merge, must, OUTAGE, remove, replace, upsert } from "../rig.js";
import { adding, foreign, LETTERS, LogRig, range } from "../log-rig.js";

const garbage = (key) => foreign(key, Buffer.from("not json"));

describe("a dead letter", () => {
  it("holds the record's bytes and the reason, and the partition moves on", async () => {
    const rig = new LogRig();
    const worker = await rig.worker();
    const bad = [
      foreign("a", Buffer.from([0xff, 0xfe]), { trace: Buffer.from([1, 2]) }),
      foreign("sink://other/a/s:a", null),
      foreign("a", { action: "create", document: {} }),
      foreign("a", { action: "merge", source: FAIL, document: {} }),
      foreign("a", { action: "merge", source: "return (", document: {} }),
    ];
    rig.produce([adding("a", 1), ...bad, adding("a", 1)]);
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: 2 });
    const letters = (await worker.letters()).toSorted((a, b) => a.note.offset - b.note.offset);
    expect(letters.map(({ note }) => [note.offset, note.code])).toEqual(
      bad.map((_, index) => [index + 1, index === 2 ? "PRECONDITION_FAILED" : "INVALID_ARGUMENT"]),
    );
    for (const [index, { position }] of letters.entries()) {
      const letter = must(await rig.settle(worker.log.deadLetters.at(position)));
      const { key, value, headers } = await worker.log.original(letter);
      expect({ key, value, headers }).toEqual(bad[index]);
    }
  });

  it("is acknowledged before the offset moves, and its copies are listed as one", async () => {
    const rig = new LogRig();
    const worker = await rig.worker();
    worker.driver.faults = ({ kind }) => (kind === "append" ? { fate: "reply-lost" } : undefined);
    rig.produce([garbage("a"), adding("a", 1)]);
    await rig.clock.advance(5000);
    expect([rig.committed(), rig.stored("a")]).toEqual([0, { n: 1 }]);
    expect(worker.partition().blocker).toMatchObject({
      waitsFor: "dead_letter",
      offset: 0,
      failure: { retryable: true },
    });
    worker.driver.faults = undefined;
    await rig.drained();
    expect(rig.records(0, LETTERS).length).toBeGreaterThan(3);
    expect(await worker.letters()).toMatchObject([{ copies: rig.records(0, LETTERS).length }]);
  });

  it.each(["known", "lowered unnoticed"])(
    "is a reference when the broker's limit, %s, leaves no room",
    async (limit) => {
      const cluster = { maxRecordBytes: limit === "known" ? 5000 : 50_000 };
      const rig = new LogRig({ cluster });
      const worker = await rig.worker();
      cluster.maxRecordBytes = 5000;
      const large = foreign("a", { action: "replace", document: { text: "x".repeat(4880) } });
      rig.produce([large]);
      await rig.drained();
      const letter = must(await rig.settle(worker.log.deadLetters.at({ partition: 0, offset: 0 })));
      expect(letter).toMatchObject({
        note: { reference: true, uri: address("a").uri },
        record: { value: null },
      });
      expect((await rig.settle(worker.log.original(letter))).value).toEqual(large.value);
      rig.cluster.truncate("writes", 0, 1);
      expect((await worker.replay()).refusals[0].failure.message).toContain("no longer holds it");
    },
  );

  it("is a reference that fits, whatever another producer's replay header holds", async () => {
    const rig = new LogRig({ cluster: { maxRecordBytes: 5000 } });
    const worker = await rig.worker();
    const names = { name: "n".repeat(2400), topic: "t".repeat(2400) };
    const provenance = { version: 1, id: "x", origin: "log", ...names, partition: 0, timestamp_ms: 0 };
    rig.produce([foreign("a", Buffer.from("?"), { "sluice-replay": JSON.stringify(provenance) })]);
    await rig.drained();
    expect(await worker.letters()).toMatchObject([{ note: { id: "x", reference: true } }]);
  });

  it("is sent again, and never applied, when its record comes again", async () => {
    const rig = new LogRig();
    const first = await rig.worker();
    await first.accept([upsert("a", { n: 1 }), create("a", { n: 2 })]);
    await rig.drained();
    await rig.rewind(first);
    const second = await rig.engine();
    await second.node.write([remove("a")]);
    second.log.consume();
    await rig.drained();
    expect([rig.stored("a"), await second.letters()]).toMatchObject([undefined, [{ copies: 2 }]]);
  });

  it.each([
    ["dead-lettered", [{}, { add: ADD }], undefined, 1],
    ["applied", [{ add: ADD }, {}], { n: 1 }, 0],
  ])(
    "is decided once where only one worker has the program: %s",
    async (_, [before, after], stored, letters) => {
      const rig = new LogRig();
      const first = await rig.worker({ programs: before });
      rig.produce([adding("a", 1)]);
      await rig.drained();
      await rig.rewind(first);
      const second = await rig.worker({ programs: after });
      await rig.drained();
      expect([rig.stored("a"), (await second.letters()).length]).toEqual([stored, letters]);
    },
  );
});

describe("listing", () => {
  it("pages through all partitions, with no letter twice, whatever page its copies fall on", async () => {
    const rig = new LogRig({ partitions: 3, cluster: { batchRecords: () => 7 } });
    const worker = await rig.worker();
    for (const p of range(3))
      rig.produce(
        range(10).map((n) => garbage(`k${n}`)),
        p,
      );
    await rig.drained();
    await rig.rewind(worker);
    await rig.worker();
    await rig.drained();
    rig.cluster.produce(LETTERS, 1, [garbage("stranger")]);
    const pages = [];
    do {
      const { log } = await rig.engine();
      pages.push(must(await rig.settle(log.deadLetters.page({}, pages.at(-1)?.next, 4))));
    } while (pages.at(-1).next);
    const letters = pages.flatMap((page) => page.letters);
    expect(letters.map(({ note, copies }) => [note.partition, note.offset, copies])).toEqual(
      range(30).map((n) => [Math.floor(n / 10), n % 10, n < 10 ? 2 : 1]),
    );
    expect([pages.length, pages.reduce((sum, page) => sum + page.unreadable, 0)]).toEqual([8, 1]);
  });

  it("shows a copy once retention has taken the first", async () => {
    const rig = new LogRig();
    const worker = await rig.worker();
    await worker.accept([replace("a", { n: 1 })]);
    await rig.drained();
    await worker.replay();
    await rig.drained();
    expect(await worker.letters()).toMatchObject([{ position: { offset: 0 }, copies: 2 }]);
    rig.cluster.truncate(LETTERS, 0, 1);
    expect(await worker.letters()).toMatchObject([
      { position: { offset: 1 }, copies: 1, note: { offset: 0 } },
    ]);
    await worker.accept([upsert("a", {})]);
    await worker.replay();
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: 1 });
  });
});

describe("a replay", () => {
  const NEEDS = "return function(c, i) c.n = c.n + i.n return c end";

  it("that fails can be replayed again, and one that succeeded never applies again", async () => {
    const rig = new LogRig();
    const worker = await rig.worker();
    await worker.accept([merge("a", NEEDS, { n: 10 })]);
    for (const before of [[], [upsert("a", { n: 1 })], [add("a", 1)]]) {
      await rig.drained();
      await worker.accept(before);
      expect(await worker.replay()).toMatchObject({ replayed: 1, refused: 0 });
    }
    await rig.drained();
    expect([rig.stored("a"), await worker.letters()]).toMatchObject([{ n: 12 }, [{ copies: 2 }]]);
  });

  it("selects by position or filter, and reports what still makes no operation", async () => {
    const rig = new LogRig();
    const worker = await rig.worker({ programs: {} });
    for (const record of [adding("a", 1), adding("b", 1), adding("other/c", 1), garbage("d")]) {
      rig.produce([record]);
      await rig.drained();
    }
    const times = (await worker.letters()).map(({ firstFailedAtMs }) => firstFailedAtMs);
    const count = async (filter) => (await worker.letters(filter)).length;
    expect([
      await count({ sinceMs: times[1], untilMs: times[3] }),
      await count({ code: "INTERNAL" }),
      await count({ origin: "feed" }),
    ]).toEqual([2, 0, 0]);

    const upgraded = await rig.engine();
    const at = (offset) => ({ partition: 0, offset });
    const byPosition = await upgraded.replay({ positions: [at(0), at(3), at(9)] });
    expect(byPosition).toMatchObject({
      replayed: 1,
      refused: 2,
      refusals: [{ position: at(3) }, { failure: { code: "NOT_FOUND" } }],
    });
    expect(await upgraded.replay({ filter: { uriPrefix: "sink://db/shop/other/" } })).toMatchObject({
      replayed: 1,
    });
    await rig.drained();
    expect(["a", "b", "other/c"].map((key) => rig.stored(key))).toEqual([{ n: 1 }, undefined, { n: 1 }]);
  });

  it("of everything goes in bounded appends, and can be repeated after an outage", async () => {
    const rig = new LogRig();
    const worker = await rig.worker({ programs: {} });
    rig.produce(range(1200).map((n) => adding(`k${n % 100}`, 1)));
    await rig.drained();
    const engine = await rig.engine();
    let appends = 0;
    engine.driver.faults = ({ kind }) =>
      kind === "append" && ++appends === 2 ? { fate: "reply-lost" } : undefined;
    expect(await engine.replay()).toMatchObject({ replayed: 500, failure: { retryable: true } });
    expect(await engine.replay()).toMatchObject({ replayed: 1200, failure: undefined });
    await rig.drained();
    expect(range(100).map((n) => rig.stored(`k${n}`).n)).toEqual(range(100).map(() => 12));
    expect(worker.log.report().counters.deadLetters).toBe(1200);
  });

  it("of a feed's letter goes to the feed", async () => {
    const rig = new LogRig();
    const engine = await rig.engine();
    const replayed = [];
    const letter = (name) => ({
      provenance: { id: name, origin: "feed", name, topic: "events", partition: 0, timestamp_ms: 0 },
      failure: invalid("the expression failed"),
      uri: address("a").uri,
      record: { key: null, value: null },
    });
    engine.log.addFollower({ name: "prices", replay: async ({ note }) => void replayed.push(note.uri) });
    expect(await rig.settle(engine.log.sendDeadLetters([letter("prices"), letter("removed")]))).toEqual([
      undefined,
      undefined,
    ]);
    expect(await engine.replay()).toMatchObject({ replayed: 1, refused: 1 });
    expect(replayed).toEqual([address("a").uri]);
  });
});

describe("a receipt", () => {
  it("is pending until the committed offset passes it, and gone once retention cannot tell", async () => {
    const rig = new LogRig();
    const engine = await rig.engine();

    const ask = async (results) => {
      const found = [];
      for (const result of results) found.push((await engine.receipt(result)).status);
      return found;
    };
    const old = await engine.accept([add("a", 1), create("a", {})]);
    engine.node.outage = OUTAGE;
    expect(await ask(old)).toEqual(["PENDING", "PENDING"]);
    engine.node.outage = undefined;
    await rig.worker();
    await rig.until(() => rig.records(0, LETTERS).length === 1);
    expect(await ask(old)).toEqual(["PENDING", "PENDING"]);
    await rig.clock.advance(60_000);
    expect(await ask(old)).toEqual(["APPLIED", "DEAD_LETTERED"]);

    const recent = await engine.accept([add("a", 1), create("a", {})]);
    await rig.drained();
    rig.cluster.truncate(LETTERS, 0, 1);
    expect(await ask([...old, ...recent])).toEqual(["GONE", "GONE", "APPLIED", "DEAD_LETTERED"]);
  });

  it("is looked up without reading the dead letters that came long after it", async () => {
    const rig = new LogRig({ cluster: { batchRecords: () => 10 } });
    const worker = await rig.worker();
    const [accepted] = await worker.accept([add("a", 1)]);
    await rig.drained();
    rig.produce(range(200).map(() => garbage("a")));
    await rig.drained();
    let reads = 0;
    worker.driver.faults = ({ kind }) => void (reads += Number(kind === "read"));
    expect([await worker.receipt(accepted), reads]).toEqual([{ status: "APPLIED" }, 1]);
  });
});
