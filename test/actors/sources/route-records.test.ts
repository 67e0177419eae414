import { describe, expect, it } from "vitest";
import { createLuaRuntime } from "../../../src/lua/lua-runtime.js";
import { systemWatchdog } from "../../../src/lua/watchdog.js";
import { Failure, tooLarge, unavailable } from "../../../src/model/failure.js";
import { systemClock } from "../../../src/service/system-environment.js";
import { range } from "../log-rig.js";
import { lua as steadyLua } from "../rig.js";
import { appending, AS_TOLD, route, RouteRig } from "./route-rig.js";

const TEMPLATE = { uri: "sink://db/shop/items/s:{key}", action: "merge", program: "append" };
const showing = (fields) => route(`out.send{ uri = to(record.offset), document = { ${fields} } }`);

describe("a route's record", () => {
  it.each([
    ["string", Buffer.from("héllo"), "héllo"],
    ["int32", Buffer.from([0, 0, 1, 0]), 256],
    ["float64", Buffer.from([0x3f, 0xf8, 0, 0, 0, 0, 0, 0]), 1.5],
    ["boolean", Buffer.from([0]), false],
  ])("has a key, a value and a header of the format %s", async (format, bytes, expected) => {
    const rig = new RouteRig();
    const keys = { format, key_format: format, header_format: format };
    await rig.deploy(showing("k = record.key, v = record.value, h = record.headers"), { keys });
    rig.sendRecord({ key: bytes, value: bytes, headers: { own: bytes, trace: Buffer.from("other") } });
    await rig.consumed();
    expect(rig.stored("0")).toEqual({ k: expected, v: expected, h: { own: expected, trace: "other" } });
  });

  it("has Debezium's rows and `op`", async () => {
    const rig = new RouteRig();
    const shown = showing("key = record.key, value = record.value, before = record.before, op = record.op");
    await rig.deploy(shown, { keys: { format: "debezium" } });
    const events = [
      { op: "u", before: { n: 1 }, after: { n: 2 } },
      { op: "d", before: { n: 2 }, after: null },
      null,
      { op: "m" },
    ];
    for (const value of events) rig.sendRecord({ key: '{"id":7}', value });
    await rig.consumed();
    const key = { id: 7 };
    expect(range(4).map((offset) => rig.stored(String(offset)))).toEqual([
      { key, op: "u", before: { n: 1 }, value: { n: 2 } },
      { key, op: "d", before: { n: 2 } },
      { key },
      undefined,
    ]);
  });

  it("keeps text that spells its time as text", async () => {
    const rig = new RouteRig();
    await rig.deploy(showing("when = record.value.at"), { keys: { time: "{value.at}" } });
    rig.send({ at: "2020-01-01T00:00:00Z" });
    await rig.consumed();
    expect(rig.stored("0")).toEqual({ when: "2020-01-01T00:00:00Z" });
  });
});

it.each([
  ["ignore", { seen: [1, 2] }],
  ["delete", { seen: [2] }],
])("does what `on_delete: %s` says with a null record", async (onDelete, expected) => {
  const rig = new RouteRig();
  await rig.deploy({ ...TEMPLATE, on_delete: onDelete });
  for (const value of [{ n: 1 }, null, { n: 2 }]) rig.sendRecord({ key: "a", value });
  await rig.consumed();
  expect(rig.stored("a")).toEqual(expected);
});

describe.each([
  ["template", (program) => ({ ...TEMPLATE, program, where: "not record.value.skip", on_delete: "ignore" })],
  [
    "route",
    (program) =>
      route(
        `if record.value and not record.value.skip then out.send{ uri = to(record.key), program = "${program}" } end`,
      ),
  ],
])("`time` on a %s", (_, sourceOf) => {
  const programs = {
    stamp: "c = c or { times = json.array() } table.insert(c.times, ctx.time) return c",
    open: 'ctx.set_timer("end", ctx.time + 1000, "close") return { open = true }',
    close: "return { open = false }",
  };

  it("gives each operation the time in its record, and dead-letters one that has none", async () => {
    const rig = new RouteRig({ programs });
    const worker = await rig.deploy(sourceOf("stamp"), { keys: { time: "{value.at}" } });
    const values = [
      { at: 5 },
      { at: "1970-01-01T01:00:01.002999+01:00" },
      { at: "soon" },
      {},
      { skip: true },
    ];
    for (const value of values) rig.sendRecord({ key: "a", value });
    await rig.consumed();
    expect(rig.stored("a")).toEqual({ times: [5, 1002] });
    expect((await worker.letters()).map(({ note }) => note.message).sort()).toEqual([
      expect.stringContaining("is {value.at}, but it is neither"),
      expect.stringContaining('is {value.at}, but the value has no field "at"'),
    ]);
  });

  it("moves stream time by a record that yields nothing, less `lateness`, and not by a delete", async () => {
    const rig = new RouteRig({ programs });
    await rig.deploy(sourceOf("open"), { keys: { time: "{value.at}", lateness: "1s", idle: "1h" } });
    for (const value of [{ at: 1000 }, { at: 2500, skip: true }, null]) rig.sendRecord({ key: "a", value });
    await rig.consumed();
    await rig.clock.advance(20_000);
    expect(rig.stored("a")).toEqual({ open: true });
    rig.sendRecord({ key: "b", value: { at: 3500, skip: true } });
    await rig.clock.advance(20_000);
    expect(rig.stored("a")).toEqual({ open: false });
  });
});

describe("a route that the clock stops", () => {
  const values = range(3).map((n) => ({ slow: n === 1, ops: [appending("a", n), appending(`own${n}`, n)] }));

  it("has three tries, and then sends nothing of that record", async () => {
    const backtracks = `if record.value.slow then ("${"a".repeat(60)}"):find("${"a*".repeat(20)}b") end`;
    const real = systemWatchdog();
    // A busy machine must not make it count as starved.
    const watchdog = { run: (ms, work) => (real.run(ms, work) === undefined ? undefined : ms) };
    const clock = { ...systemClock, defer: queueMicrotask };
    const lua = await createLuaRuntime({ engine: "wasm", clock, watchdog, limits: { timeMs: 50 } });
    const rig = new RouteRig();
    const worker = await rig.deploy(AS_TOLD.replace(/end$/, `${backtracks} end`), { lua });
    rig.send(...values);
    await rig.consumed();
    expect(rig.stored("a")).toEqual({ seen: [0, 2] });
    expect((await worker.letters()).map(({ note }) => note.message)).toEqual([
      'Route "way" ran for more than its limit of 50 ms',
    ]);
    expect(lua.report().timeouts).toBeGreaterThanOrEqual(3);
  });

  /** It would finish the second record only with more than the usual time. */
  const slowerLua = {
    ...steadyLua,
    async route(batch) {
      const results = await steadyLua.route(batch);
      const isSlow = (index) => batch.timeLimits === 1 && batch.inputs[index].document.includes("slow\0\x01");
      return {
        ...results,
        verdicts: results.verdicts.map((verdict, index) => (isSlow(index) ? tooLarge("late") : verdict)),
      };
    },
  };

  it.each([
    ["the first", slowerLua, steadyLua, [0, 2], 1],
    ["the second", steadyLua, slowerLua, [0, 1, 2], 0],
  ])(
    "is applied or dead-lettered, not both, when only %s of two workers runs out",
    async (_, one, other, seen, letters) => {
      const rig = new RouteRig();
      const first = await rig.deploy(AS_TOLD, { lua: one });
      rig.send(...values);
      await rig.consumed();
      await rig.forget(first);
      const second = await rig.deploy(AS_TOLD, { lua: other });
      await rig.consumed();
      expect(rig.stored("a")).toEqual({ seen });
      expect(rig.stored("own1") === undefined).toBe(letters === 1);
      expect(await second.letters()).toHaveLength(letters);
    },
  );

  it("stays given up when the answer to that write is lost, though a longer try would finish", async () => {
    const givesUp = (call) =>
      call.kind === "writeRows" && call.writes.some(({ value }) => value?.includes("given_up"));
    const rig = new RouteRig();
    let repeat;
    const prepare = ({ node }) => {
      node.on(givesUp, ({ perform, unknown }) => perform().then(() => unknown(unavailable("no answer"))));
      repeat = node.hold(givesUp);
    };
    const first = await rig.deploy(AS_TOLD, { lua: slowerLua, prepare });
    rig.send(...values);
    await rig.until(() => repeat.reached);
    await rig.clock.advance(10_000);
    repeat.release();
    await rig.consumed();
    await rig.forget(first);
    const second = await rig.deploy(AS_TOLD);
    await rig.consumed();
    expect(rig.stored("a")).toEqual({ seen: [0, 2] });
    expect(await second.letters()).toHaveLength(1);
  });

  it("waits while the process is short of CPU, and says so", async () => {
    let starved = new Failure("RESOURCE_EXHAUSTED", "short of CPU", true);
    const route = (batch) =>
      starved ? Promise.resolve({ ends: [], verdicts: [], starved }) : steadyLua.route(batch);
    const rig = new RouteRig();
    const worker = await rig.deploy(AS_TOLD, { lua: { ...steadyLua, route } });
    rig.send(...values);
    await rig.clock.advance(60_000);
    expect(worker.source().blocker).toMatchObject({ waitsFor: "decoder", offset: 0, failure: starved });
    starved = undefined;
    await rig.consumed();
    expect([rig.stored("a"), await worker.letters()]).toEqual([{ seen: [0, 1, 2] }, []]);
  });
});
