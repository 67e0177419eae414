import { describe, expect, it } from "vitest";
import { invalid } from "../../../src/model/failure.js";
import { LIKE_MONGODB, LIKE_SEARCH } from "../../fakes/memory-store.js";
import { EffectRig, running } from "../effect-rig.js";
import { blockCollection, range } from "../log-rig.js";
import { OUTAGE, remove, upsert } from "../rig.js";

const MINUTE = 60_000;
const programs = {
  ring: `ctx.emit("out", { value = { key = ctx.key, at = ctx.time, note = i.note } }) return sluice.KEEP`,
  again: `ctx.set_timer("t", ctx.time, "again") return { n = (c and c.n or 0) + 1 }`,
  picky: `assert(c.ready, "not ready") c.done = true return c`,
  poison: `c.poison = true return c`,
  click: `c = c or { n = 0 } c.n = c.n + 1 ctx.set_timer("idle", ctx.time + 30 * 60000, "close") return c`,
  close: `ctx.emit("out", { value = { key = ctx.key, n = c.n, at = ctx.time } }) return sluice.DELETE`,
  report: `ctx.send{ uri = "sink://db/shop/hours/s:h", program = "add", document = { n = 1 } } return sluice.DELETE`,
  total: `ctx.emit("out", { value = c.n }) return sluice.DELETE`,
};
const setting = (key, inMs, name = "t", note = name) =>
  running(key, `ctx.set_timer(i.name, ctx.time + i.ms, "ring", { note = i.note }) return c or {}`, {
    name,
    ms: inMs,
    note,
  });

async function started(options = {}, workerOptions = {}) {
  const rig = new EffectRig({ programs, ...options });
  return { rig, worker: await rig.worker(workerOptions) };
}

describe.each([
  ["MongoDB", LIKE_MONGODB],
  ["search", LIKE_SEARCH],
])("on a Store like %s, a timer", (_, traits) => {
  it("fires once, not early, and within a second", async () => {
    const { rig, worker } = await started({ traits });
    const at = rig.clock.nowMs() + 5000;
    await worker.node.write([setting("a", 5000)]);
    expect(rig.marksOf("a")).toMatch(/^\[2,/);
    await rig.until(() => rig.events.length > 0);
    expect(rig.clock.nowMs() - at).toSatisfy((lateMs) => lateMs >= 0 && lateMs < 1000);
    await rig.clock.advance(3000);
    expect([rig.events, await rig.rowKeys("wakes/")]).toEqual([[{ key: "a", at, note: "t" }], []]);
    expect(rig.marksOf("a")).toMatch(/^\[1,/);
  });

  it("is replaced by its name, kept by a Put, and cleared by a Delete", async () => {
    const { rig, worker } = await started({ traits });
    await worker.node.write(
      ["later", "sooner", "cleared", "put", "deleted", "dropped"].map((key) =>
        setting(key, 2000, "t", "old"),
      ),
    );
    await worker.node.write([
      setting("later", 3000, "t", "new"),
      setting("sooner", 1000, "t", "new"),
      running("cleared", `ctx.clear_timer("t") return c`),
      upsert("put", { other: true }),
      remove("deleted"),
      running("dropped", `return sluice.DELETE`),
    ]);
    await rig.clock.advance(6000);
    expect(rig.events.map(({ key, note }) => `${key} ${note}`)).toEqual([
      "sooner new",
      "put old",
      "later new",
    ]);
  });

  it("on an absent document fires, unless a Delete comes after a Put", async () => {
    const { rig, worker } = await started({ traits });
    const absent = (key) => running(key, `ctx.set_timer("t", ctx.time + 2000, "ring") return sluice.KEEP`);
    await worker.node.write([absent("a"), absent("b")]);
    await worker.node.write([upsert("b", {})]);
    await worker.node.write([remove("b")]);
    await rig.clock.advance(5000);
    expect([rig.events.map(({ key }) => key), rig.stored("a")]).toEqual([["a"], undefined]);
  });

  it("of `expire` deletes the document, unless it is cleared", async () => {
    const { rig, worker } = await started({ traits });
    await worker.node.write(["a", "b"].map((key) => running(key, `ctx.expire(ctx.time + 1000) return {}`)));
    await worker.node.write([running("b", `ctx.expire(nil) return c`)]);
    await rig.clock.advance(3000);
    expect([rig.stored("a"), rig.stored("b")]).toEqual([undefined, {}]);
  });
});

it("a timer that moves later writes no row", async () => {
  const { rig, worker } = await started();
  for (const n of range(20)) await worker.node.write([setting("a", MINUTE + n)]);
  await rig.flush(worker);
  expect(await rig.rowKeys("wakes/")).toHaveLength(1);
  expect(worker.log.effects.report().relays[0].sequence).toBe(1);
});

it("a timer that fails is one dead letter, and a replay applies it", async () => {
  const { rig, worker } = await started();
  await worker.node.write([running("a", `ctx.set_timer("t", 0, "picky") return {}`)]);
  await rig.flush(worker);
  expect(await worker.letters()).toMatchObject([
    { note: { message: expect.stringMatching(/The timer "t" failed.*not ready/) } },
  ]);
  await worker.node.write([upsert("a", { ready: true })]);
  await worker.replay();
  await rig.flush(worker);
  expect(rig.stored("a")).toEqual({ ready: true, done: true });
});

it("a timer whose result the Store rejects fails alone", async () => {
  const { rig, worker } = await started();
  rig.store.reject = (document) =>
    document.includes("poison") ? invalid("the validator refuses it") : undefined;
  await worker.node.write([
    running(
      "a",
      `ctx.set_timer("1", 1, "ring") ctx.set_timer("2", 2, "poison") ctx.set_timer("3", 3, "ring") return {}`,
    ),
  ]);
  expect(await rig.flush(worker)).toBe(true);
  expect([rig.events.map(({ at }) => at), (await worker.letters()).length]).toEqual([[1, 3], 1]);
});

it("a timer that keeps setting itself for the same time ends as a dead letter", async () => {
  const { rig, worker } = await started({}, { limits: { maxMessageHops: 5 } });
  await worker.node.write([running("a", programs.again)]);
  expect(await rig.flush(worker)).toBe(true);
  expect([rig.stored("a").n, (await worker.letters()).length]).toEqual([6, 1]);
});

it("the messages of earlier timers arrive before a later one fires", async () => {
  const { rig, worker } = await started();
  await worker.node.write([
    running("hours/h", `ctx.set_timer("t", 61, "total") return { n = 0 }`),
    ...range(60).map((n) => running(`m${n}`, `ctx.set_timer("t", i.n, "report") return {}`, { n })),
  ]);
  await rig.flush(worker);
  expect(rig.events).toEqual([60]);
});

it("timers wait for a Log that is behind", async () => {
  const { rig, worker } = await started();
  const unblock = blockCollection(worker, OUTAGE);
  await worker.accept([upsert("blocked/x", {})]);
  await worker.node.write([setting("a", 100)]);
  await rig.clock.advance(10_000);
  expect([rig.events, worker.log.effects.report().timers]).toMatchObject([
    [],
    { waitsFor: "the Log of Store db" },
  ]);
  unblock();
  await rig.until(() => rig.events.length === 1);
});

describe("the timers of a source", () => {
  const START = Date.UTC(2029, 0, 1);
  const at = (minutes) => START + minutes * MINUTE;
  const sessions = (rig) =>
    rig.events.map(({ key, n, at: ms }) => `${key} ${n} ${(ms - START) / MINUTE}`).sort();

  it("close the sessions of a replay as a live run would, and the last ones once the source is idle", async () => {
    const rig = new EffectRig({ programs, cluster: { batchRecords: () => 1000 } });
    const worker = await rig.sourceWorker("click");
    rig.click([
      ["a", at(0)],
      ["b", at(5)],
      ["a", at(20)],
      ["a", at(51)],
      ["a", at(60)],
      ["a", at(100)],
    ]);
    await rig.flush(worker);
    expect(sessions(rig)).toEqual(["a 2 50", "a 2 90", "b 1 35"]);
    await rig.clock.advance(MINUTE + 2000);
    expect(sessions(rig)).toEqual(["a 1 130", "a 2 50", "a 2 90", "b 1 35"]);
  });

  it("follow its slowest partition, less its lateness", async () => {
    const rig = new EffectRig({ programs });
    const worker = await rig.sourceWorker("click", { latenessMs: 10 * MINUTE }, 2);
    rig.click(
      [
        ["a", at(0)],
        ["x", at(200)],
      ],
      0,
    );
    for (const [minutes, closed] of [
      [39, []],
      [40, ["a 1 30"]],
    ]) {
      rig.click([[`y${minutes}`, at(minutes)]], 1);
      await rig.flush(worker);
      expect(sessions(rig)).toEqual(closed);
    }
    expect(await rig.settle(worker.log.effects.times.read("clicks"))).toBe(at(30));
  });
});
