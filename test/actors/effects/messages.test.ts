import { describe, expect, it } from "vitest";
import { invalid } from "../../../src/model/failure.js";
import { LIKE_EMBEDDED, LIKE_MONGODB, LIKE_SEARCH } from "../../fakes/memory-store.js";
import { EffectRig, running } from "../effect-rig.js";
import { EVENTS, foreign, LogRig, range } from "../log-rig.js";
import { add, upsert } from "../rig.js";

const programs = {
  relay: `ctx.send{ uri = to(i.to), program = "append", document = { n = i.n } } return sluice.KEEP`,
  loop: `ctx.send{ uri = to(ctx.key == "a" and "b" or "a"), program = "loop" } return { n = (c and c.n or 0) + 1 }`,
  credit: `if not c then ctx.refuse("no_account", { key = ctx.key }) end c.n = c.n + i.n return c`,
  refund: `c.n = c.n + i.document.n c.why = { i.uri, i.failure.code, i.failure.reason, i.failure.details } return c`,
};
const TRANSFER = `c.n = c.n - i.n ctx.send{ uri = to(i.to), program = "credit", document = { n = i.n }, on_failure = "refund" } return c`;
const relaying = (key, to, n) => foreign(key, { action: "merge", program: "relay", document: { to, n } });

async function started(options = {}, workerOptions = {}) {
  const rig = new EffectRig({ programs, partitions: 3, ...options });
  return { rig, worker: await rig.worker(workerOptions) };
}

describe.each([
  ["MongoDB", LIKE_MONGODB],
  ["the embedded Store", LIKE_EMBEDDED],
  ["search", LIKE_SEARCH],
])("on a Store like %s", (_, traits) => {
  it("a Merge's messages and events happen, and nothing of them stays behind", async () => {
    const { rig, worker } = await started({ traits });
    const body = `
      ctx.send{ uri = to("b"), document = { from = ctx.uri } }
      ctx.send{ uri = to("c"), action = "delete" }
      ctx.send{ uri = ctx.uri, program = "add", document = { n = 10 } }
      ctx.emit("out", { key = ctx.key, value = { time = ctx.time }, headers = { kind = "made", n = 1 } })
      ctx.emit("out", { key = "gone" })
      return { n = 1 }`;
    const time = rig.clock.nowMs();
    expect(await worker.node.write([upsert("c", {}), running("a", body)])).toEqual(["APPLIED", "APPLIED"]);
    expect(await rig.flush(worker)).toBe(true);
    expect(["a", "b", "c"].map((key) => rig.stored(key))).toEqual([
      { n: 11 },
      { from: "sink://db/shop/items/s:a" },
      undefined,
    ]);
    expect(rig.events).toEqual([{ time }, null]);
    const [{ key, headers }] = rig.eventRecords;
    expect([key, headers.kind, headers.n].map(String)).toEqual(["a", "made", "1"]);
    expect(new Set(rig.eventRecords.map((event) => String(event.headers["sluice-event-id"]))).size).toBe(2);
    expect(await rig.rowKeys("journal/")).toEqual([]);
    expect(rig.marksOf("a")).toMatch(/^\[1,/);
  });

  it("a message that fails for good comes back to its sender, in place of a dead letter", async () => {
    const { rig, worker } = await started({ traits });
    await worker.node.write([add("a", 100), add("b", 0)]);
    await worker.node.write([
      running("a", TRANSFER, { to: "b", n: 30 }),
      running("a", TRANSFER, { to: "nobody", n: 5 }),
    ]);
    await rig.flush(worker);
    const why = ["sink://db/shop/items/s:nobody", "PRECONDITION_FAILED", "no_account", { key: "nobody" }];
    expect(["a", "b", "nobody"].map((key) => rig.stored(key))).toEqual([
      { n: 70, why },
      { n: 30 },
      undefined,
    ]);
    expect(await worker.letters()).toEqual([]);
  });
});

it("messages from one document to another keep their order, through redeliveries and deletes of the sender", async () => {
  const { rig, worker } = await started({ partitions: 1 });
  rig.produce(
    range(60).flatMap((n) => [relaying("a", "b", n), ...(n % 20 === 0 ? [foreign("a", null)] : [])]),
  );
  await rig.flush(worker);
  await rig.rewind(worker);
  await rig.flush(await rig.worker());
  expect([rig.stored("a"), rig.stored("b").seen]).toEqual([undefined, range(60)]);
});

it("a receiver's metadata does not grow with the number of senders", async () => {
  const { rig, worker } = await started();
  const send = async (from, count) => {
    await worker.node.write(
      range(count).map((n) =>
        running(`s${from + n}`, `ctx.send{ uri = to("t"), program = "add", document = { n = 1 } } return {}`),
      ),
    );
    await rig.flush(worker);
    return JSON.parse(rig.marksOf("t")).length;
  };
  expect(await send(0, 30)).toBe(await send(30, 300));
  expect(rig.stored("t").n).toBe(330);
});

it("a run with more effects than one commit should carry is cut, and loses none", async () => {
  const bulky = `ctx.emit("out", { value = { n = i.n, text = i.text } }) return {}`;
  const { rig, worker } = await started({
    partitions: 1,
    programs: { bulky },
    cluster: { batchRecords: () => 1000 },
  });
  const text = "x".repeat(6000);
  rig.produce(
    range(400).map((n) => foreign("a", { action: "merge", program: "bulky", document: { n, text } })),
  );
  await rig.flush(worker);
  expect(rig.events.map(({ n }) => n)).toEqual(range(400));
  const rows = worker.node.calls.flatMap((call) => (call.kind === "writeRows" ? call.writes : []));
  expect(Math.max(...rows.map(({ value = "" }) => value.length))).toBeLessThan(1_200_000);
});

it("a message that fails is a dead letter that names its sender, and a replay applies it", async () => {
  const { rig, worker } = await started();
  await worker.node.write([
    running("a", `ctx.send{ uri = to("b"), program = "credit", document = { n = 5 } } return {}`),
  ]);
  await rig.flush(worker);
  expect(await worker.letters()).toMatchObject([
    { note: { sender: "sink://db/shop/items/s:a", grounds: { reason: "no_account" } } },
  ]);
  await worker.node.write([add("b", 1)]);
  await worker.replay();
  await rig.flush(worker);
  expect(rig.stored("b")).toEqual({ n: 6 });
});

it("a message that the Store rejects comes back to its sender too", async () => {
  const { rig, worker } = await started();
  await worker.node.write([add("a", 100), upsert("b", { n: 0, poison: true })]);
  rig.store.reject = (document) =>
    document.includes("poison") ? invalid("the validator refuses it") : undefined;
  await worker.node.write([running("a", TRANSFER, { to: "b", n: 30 })]);
  await rig.flush(worker);
  expect([rig.stored("a").n, rig.stored("b").n, await worker.letters()]).toEqual([100, 0, []]);
});

it("a loop ends as one dead letter that names its path", async () => {
  const { rig, worker } = await started({}, { limits: { maxMessageHops: 9 } });
  await worker.node.write([running("a", programs.loop)]);
  expect(await rig.flush(worker)).toBe(true);
  expect(rig.stored("a").n + rig.stored("b").n).toBe(10);
  const letters = await worker.letters();
  expect(letters.map(({ note }) => note.message)).toEqual([
    expect.stringMatching(/number 10 .* is 9\. Its path is … → .*s:a → .*s:b → .*s:a$/),
  ]);
});

it("a stalled output holds Merges back with its cause, and loses nothing", async () => {
  const rig = new EffectRig();
  let isDown = true;
  const faults = (call) => (isDown && call.kind === "append" ? { fate: "refused" } : undefined);
  const worker = await rig.worker({ limits: { maxPendingEffects: 5 }, faults });
  const emitting = (n) => running("a", `ctx.emit("out", { value = i.n }) return {}`, { n });
  await worker.node.write(range(5).map(emitting));
  await rig.clock.advance(3000);
  const refusal = (operation) => worker.node.actor.refusal([rig.operation(operation)])?.message;
  expect(refusal(emitting(5))).toMatch(/has 5 messages and events to relay.*the cluster did not answer/);
  expect(refusal(upsert("b", {}))).toBeUndefined();
  expect(await rig.flush(worker, 2000)).toBe("the relays of Store db");
  isDown = false;
  await rig.flush(worker);
  expect([rig.events, refusal(emitting(5))]).toEqual([range(5), undefined]);
  expect(rig.cluster.topics.has(EVENTS)).toBe(true);
});

it("a deep flush follows a chain to its end, however slow each hop is", async () => {
  const faults = (call) => (call.kind === "append" ? { delayMs: 500 } : undefined);
  const { rig, worker } = await started({}, { limits: { maxMessageHops: 9 }, faults });
  await worker.node.write([running("a", programs.loop)]);
  expect(await rig.flush(worker)).toBe(true);
  expect(rig.stored("a").n + rig.stored("b").n).toBe(10);
});

it("a deep flush does not wait for traffic that never stops", async () => {
  const { rig, worker } = await started();
  let n = 0;
  const send = () => {
    void worker.node.send([running("a", programs.relay, { to: "b", n: n++ })]);
    rig.clock.after(20, send);
  };
  send();
  await rig.clock.advance(200);
  const before = n;
  expect(await rig.flush(worker, 5000)).toBe(true);
  expect(rig.stored("b").seen.length).toBeGreaterThanOrEqual(before - 1);
});

describe("an execution that fails has no effects, and says why at its line", () => {
  const FIRST = `ctx.send{ uri = to("b"), document = {} }\n`;

  it.each([
    [`error("no")`, /failed at line 3: no/],
    [`ctx.refuse("overdraft", { short = 5 })`, /refused at line 3: overdraft/],
    [`return ctx.refuse("overdraft")`, /refused at line 3: overdraft/],
    [`pcall(ctx.refuse, "overdraft") return {}`, /refused at line 3: overdraft/],
    [`ctx.send{ uri = "nowhere", document = {} }`, /line 3: send: Bad address/],
    [`ctx.send{ uri = "sink://dv/a/b/s:c", document = {} }`, /no Store "dv"/],
    [`ctx.send{ uri = "sink://far/a/b/s:c", document = {} }`, /"far" takes no messages here/],
    [`ctx.send{ uri = to("b"), program = "ad" }`, /no program "ad"/],
    [`ctx.send{ uri = to("b"), program = "add", on_failure = "x" }`, /on_failure: there is no program "x"/],
    [`ctx.send{ uri = to("b"), action = "merge" }`, /a merge needs a program/],
    [`ctx.send{ uri = to("b"), doc = {} }`, /line 3: ctx.send has no field doc/],
    [`ctx.send{ uri = to("b"), document = { f = ctx.send } }`, /is a function/],
    [`ctx.send{ uri = to("b"), document = { __sink = 1 } }`, /reserved/],
    [
      `local s = "x" for _ = 1, 20 do s = s .. s end ctx.send{ uri = to("b"), document = { s = s } }`,
      /the Log of Store db takes/,
    ],
    [`for _ = 1, 10 do ctx.emit("out", {}) end`, /limits.max_effects/],
    [`ctx.emit("ouy", {})`, /no output "ouy"/],
    [`ctx.emit("out", { headers = { ["sluice-event-id"] = "x" } })`, /starts with sluice-/],
    [`ctx.set_timer("t", 0/0, "add")`, /milliseconds since 1970/],
    [`ctx.send{ uri = to("b"), program = "add", on_failure = 1 }`, /on_failure must be a string, got number/],
    [`ctx.set_timer("t", "1", "add")`, /line 3: ctx.set_timer: the time must be a number, got string/],
    [`ctx.set_timer("t", 1)`, /the program's name must be a string, got nil/],
    [`ctx.set_timer("t", 1, "add", { 1 })`, /the document must be an object, got array/],
    [`ctx.set_timer("", 1, "add")`, /1 to 200 characters/],
    [`for n = 1, 4 do ctx.set_timer("t" .. n, 1, "add") end`, /limits.max_timers/],
    [`ctx.uri = "x"`, /ctx cannot be changed/],
    [`return { kept = sluice.KEEP }`, /cannot hold/],
  ])("%s", async (body, message) => {
    const { rig, worker } = await started({}, { limits: { maxEffects: 10, maxTimers: 3 } });
    const [result] = await rig.settle(worker.node.send([running("a", `${FIRST}${body}`)]));
    expect(result.failure.message).toMatch(message);
    expect([await rig.rowKeys(""), rig.stored("a")]).toEqual([[], undefined]);
  });

  it("in an opaque transaction", async () => {
    const { rig, worker } = await started();
    const transaction = { source: "s", txid: 1, mode: "opaque" };
    const [result] = await rig.settle(
      worker.node.send([running("a", `${FIRST} return {}`)], { transaction }),
    );
    expect(result.failure.message).toMatch(/an opaque transaction can have no effects/);
  });

  it.each([
    [{}, /has no Log/],
    [{ exactlyOnce: false }, /has exactly_once: false/],
  ])("in a Store that can have none, though a refusal works there: %j", async (store, message) => {
    const rig = new LogRig({ store });
    const results = await rig.settle(
      rig.node().send([running("a", `${FIRST} return {}`), running("a", `ctx.refuse("no", 7)`)]),
    );
    expect(results).toMatchObject([
      { failure: { message: expect.stringMatching(message) } },
      { status: "PRECONDITION_FAILED", failure: { grounds: { reason: "no", details: 7 } } },
    ]);
  });
});
