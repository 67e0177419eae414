import { describe, expect, it } from "vitest";
import { IngestWindow } from "../../../src/actors/consumer/ingest-window.js";
import { LUA_ENGINES } from "../../../src/lua/limits.js";
import { DEAD_LETTER_HEADER } from "../../../src/model/records/dead-letter.js";
import { instantLua } from "../../fakes/instant-lua.js";
import { APPEND, LETTERS, range } from "../log-rig.js";
import { isCommit, OUTAGE } from "../rig.js";
import { appending, AS_TOLD, route, RouteRig } from "./route-rig.js";

const PICKY = APPEND.replace("c = c or", "if i.n % 2 == 1 then error('odd') end c = c or");
const picky = (key, n) => ({ key, program: "picky", document: { n } });
const FAN_OUT = route(`for n = 1, record.value.count do
  out.send{ uri = to(n % 7), program = "add", document = { n = 1 } }
end`);
const ECHO = route(`out.send{ uri = to(record.offset), document = record }`);

const total = (rig) => range(7).reduce((sum, key) => sum + (rig.stored(String(key))?.n ?? 0), 0);
const ranks = (letters) => letters.map(({ note }) => note.id.split("@")[1]).sort();

describe.each(LUA_ENGINES)("a route on %s", async (engine) => {
  const lua = await instantLua(engine);

  it("applies each record's operations in order for each document, and once after a redelivery", async () => {
    const rig = new RouteRig();
    const first = await rig.deploy(AS_TOLD, { lua });
    rig.send(
      { ops: [appending("a", 1), appending("b", 2), appending("a", 3)] },
      { ops: [] },
      { ops: [{ key: "b", action: "delete" }, appending("b", 4), { key: "c", document: { put: true } }] },
      { ops: [appending("a", 5), { key: "d", action: "create", document: { made: 1 } }] },
    );
    await rig.consumed();
    await rig.forget(first);
    const second = await rig.deploy(AS_TOLD, { lua });
    await rig.consumed();
    expect(["a", "b", "c", "d"].map((key) => rig.stored(key))).toEqual([
      { seen: [1, 3, 5] },
      { seen: [4] },
      { put: true },
      { made: 1 },
    ]);
    expect(await second.letters()).toEqual([]);
  });

  it("gives the script every part of the record", async () => {
    const rig = new RouteRig();
    await rig.deploy(ECHO, { lua });
    const headers = { trace: Buffer.from("t1") };
    rig.sendRecord({ key: "k", value: [1, { a: 2 }], headers });
    rig.send(null, "text");
    await rig.consumed();
    const { time, ...rest } = rig.stored("0");
    expect(Number(time)).toBe(rig.records(0, "in")[0].timestampMs);
    expect(rest).toEqual({
      key: "k",
      value: [1, { a: 2 }],
      headers: { trace: "t1" },
      topic: "in",
      partition: 0,
      offset: 0,
    });
    expect(rig.stored("1")).not.toHaveProperty("value");
    expect(rig.stored("2").value).toBe("text");
  });

  it.each([
    ['error("no")', 'Route "way" failed at line 3: no'],
    ['out.send{ uri = "nowhere" }', /line 3: out.send: .*nowhere/],
    ['out.send{ uri = to("b"), program = "absent" }', /line 3: out.send: there is no program "absent"/],
    ['out.send{ uri = "sink://far/shop/items/s:b", document = {} }', /only to its source's Store, "db"/],
    ['out.send{ uri = to("b"), doc = {} }', /line 3: out.send has no field doc/],
    ['out.send{ uri = to("b"), document = 1 }', /line 3: out.send: document must be an object, got number/],
    [
      'out.send{ uri = to("b"), document = { 1 } }',
      /line 3: out.send: document must be an object, got array/,
    ],
    ["out.send{ uri = 1 }", /line 3: out.send: uri must be a string, got number/],
    ["out.send()", /line 3: out.send: its argument must be an object, got nil/],
    ['pcall(out.send, { uri = to("b") })', /the action upsert needs a document/],
    ["while true do end", /more than its limit of 1000000 instructions/],
  ])("sends nothing of a record that meets %s, and its neighbours succeed", async (statement, message) => {
    const rig = new RouteRig();
    const body = `out.send{ uri = to("a"), program = "append", document = record.value }
      if record.value.n == 2 then ${statement} end`;
    const worker = await rig.deploy(route(body), { lua });
    rig.send({ n: 1 }, { n: 2 }, { n: 3 });
    await rig.consumed();
    expect(rig.stored("a")).toEqual({ seen: [1, 3] });
    const letters = await worker.letters();
    expect(ranks(letters)).toEqual(["1"]);
    expect(letters[0].note.message).toMatch(message);
  });

  it("takes 10,000 operations of one record, and no more", async () => {
    const rig = new RouteRig();
    const worker = await rig.deploy(FAN_OUT, { lua });
    rig.send({ count: 10_000 }, { count: 10_001 });
    await rig.consumed();
    expect(total(rig)).toBe(10_000);
    const [{ note }] = await worker.letters();
    expect(note).toMatchObject({ offset: 1, message: expect.stringContaining("at most 10000 operations") });
  });

  it("filters a template's records by `where`", async () => {
    const rig = new RouteRig();
    const source = { uri: "sink://db/shop/items/s:{value.id}", action: "merge", program: "append" };
    const worker = await rig.deploy({ ...source, where: "record.value.n > 1" }, { lua });
    rig.send({ n: 0 }, { id: "a", n: 2 }, { id: "a", n: 1 }, null, { id: "a", n: 3 });
    await rig.consumed();
    expect(rig.stored("a")).toEqual({ seen: [2, 3] });
    const [{ note }, ...others] = await worker.letters();
    expect(others).toEqual([]);
    expect(note.message).toMatch(/^The where expression failed .* a delete, so record.value is nil/);
  });
});

describe("the rank", () => {
  it("lets a successor apply the rest of a record whose first operations on the document were committed", async () => {
    const rig = new RouteRig();
    let commits = 0;
    const prepare = ({ node }) =>
      node.on(
        (call) => isCommit()(call) && ++commits > 2,
        ({ refused }) => refused(OUTAGE),
        Infinity,
      );
    const first = await rig.deploy(AS_TOLD, { keys: { fold: false }, prepare });
    rig.send({ ops: range(5).map((n) => appending("a", n)) });
    await rig.until(() => commits > 2);
    expect(rig.stored("a")).toEqual({ seen: [0, 1] });
    expect(rig.taken).toBe(0);
    await rig.forget(first);
    await rig.deploy(AS_TOLD);
    await rig.consumed();
    expect(rig.stored("a")).toEqual({ seen: [0, 1, 2, 3, 4] });
  });

  it("makes marks of version 2 only where it matters", async () => {
    const rig = new RouteRig();
    await rig.deploy(AS_TOLD);
    rig.send({ ops: [appending("a", 1), appending("b", 1)] });
    await rig.consumed();
    expect(["a", "b"].map((key) => JSON.parse(rig.marksOf(key))[0])).toEqual([1, 2]);
  });
});

describe("a route's dead letters", () => {
  it.each([true, false])(
    "are one for each operation, the same after a redelivery (fold: %s)",
    async (fold) => {
      const rig = new RouteRig();
      const options = { programs: { picky: PICKY }, keys: { fold } };
      const first = await rig.deploy(AS_TOLD, options);
      rig.send({ ops: range(5).map((n) => picky("a", n)) });
      await rig.consumed();
      await rig.forget(first);
      const second = await rig.deploy(AS_TOLD, { ...options, programs: { picky: APPEND } });
      await rig.consumed();
      expect(rig.stored("a")).toEqual({ seen: [0, 2, 4] });
      const letters = await second.letters();
      expect(ranks(letters)).toEqual(["0#1", "0#3"]);
      expect(rig.records(0, LETTERS)).toHaveLength(4);
      const [{ key, value, headers }] = rig.records(0, LETTERS);
      expect(String(key)).toBe("sink://db/shop/items/s:a");
      expect(JSON.parse(value)).toMatchObject({ action: "merge", program: "picky", document: { n: 1 } });
      expect(JSON.parse(headers[DEAD_LETTER_HEADER])).toMatchObject({ version: 2, offset: 0, rank: 1 });
    },
  );

  it("replay only their own operation, by today's program", async () => {
    const rig = new RouteRig();
    const first = await rig.deploy(AS_TOLD, { programs: { picky: PICKY } });
    rig.send({ ops: [picky("a", 0), picky("a", 1), appending("b", 2)] });
    await rig.consumed();
    await rig.settle(first.log.stop());
    const second = await rig.deploy(route("error('not run')"), { programs: { picky: APPEND } });
    for (const _ of range(2)) {
      await second.replay();
      await rig.drained();
    }
    expect([rig.stored("a"), rig.stored("b")]).toEqual([{ seen: [0, 1] }, { seen: [2] }]);
    expect((await second.letters()).map(({ status }) => status)).toEqual(["resolved"]);
  });

  it("run the route again if it raised, and each operation then takes effect once or fails alone", async () => {
    const rig = new RouteRig();
    const first = await rig.deploy(route("error('not yet')"));
    rig.send({ ops: [picky("a", 0), picky("a", 1), picky("a", 2), appending("b", 3)] });
    await rig.consumed();
    expect(await first.replay()).toMatchObject({ replayed: 0, refused: 1 });
    await rig.settle(first.log.stop());

    const second = await rig.deploy(AS_TOLD, { programs: { picky: PICKY } });
    const whole = { positions: [{ partition: 0, offset: 0 }] };
    await Promise.all([second.replay(whole), second.replay(whole)]);
    await rig.drained();
    expect(await second.replay(whole)).toMatchObject({ alreadyResolved: 1 });
    expect([rig.stored("a"), rig.stored("b")]).toEqual([{ seen: [0, 2] }, { seen: [3] }]);
    expect(ranks(await second.letters({ status: "open" }))).toEqual(["0#1"]);
    await rig.settle(second.log.stop());

    const third = await rig.deploy(AS_TOLD, { programs: { picky: APPEND } });
    await third.replay();
    await rig.drained();
    expect(rig.stored("a")).toEqual({ seen: [0, 2, 1] });
  });
});

describe("a changed route", () => {
  it("leaves the records that were taken to the one that took them, and to the programs that it could name", async () => {
    const rig = new RouteRig();
    const first = await rig.deploy(AS_TOLD, { programs: { old: APPEND } });
    rig.send({ ops: [appending("a", 1), { key: "a", program: "old", document: { n: 2 } }] });
    rig.send({ ops: [appending("a", 3), picky("a", 4)] });
    await rig.consumed();
    await rig.forget(first);
    const second = await rig.deploy(AS_TOLD.replace("to(op.key)", 'to("moved")'), {
      programs: { picky: APPEND },
    });
    rig.send({ ops: [appending("a", 5)] });
    await rig.consumed();
    expect([rig.stored("a"), rig.stored("moved")]).toEqual([{ seen: [1, 2] }, { seen: [5] }]);
    expect(ranks(await second.letters())).toEqual(["1"]);
  });
});

describe("a route's memory", () => {
  it("stays near the window however much a page fans out", async () => {
    const rig = new RouteRig();
    const window = new IngestWindow({ maxRecords: 1000 });
    const worker = await rig.deploy(FAN_OUT, {
      window,
      prepare: ({ node }) => node.on(isCommit(), ({ refused }) => refused(OUTAGE), 5),
    });
    rig.send(...range(40).map(() => ({ count: 500 })));
    let most = 0;
    await rig.until(() => ((most = Math.max(most, window.records)), rig.taken === 40));
    expect(most).toBeGreaterThanOrEqual(1000);
    expect(most).toBeLessThanOrEqual(1500);
    expect(total(rig)).toBe(20_000);
    expect([window.bytes, worker.source().inFlight]).toEqual([0, 0]);
  });
});
