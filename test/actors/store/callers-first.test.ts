import { expect, test } from "vitest";
import { sleep } from "../../../src/model/environment.js";
import { Lease, MemoryBudget } from "../../../src/model/memory-budget.js";
import { LIKE_MONGODB } from "../../fakes/memory-store.js";
import { add, address, brief, isCommit, isLoad, lua, Rig, upsert } from "../rig.js";

const range = (count) => Array.from({ length: count }, (_, n) => n);
const isCallers = ({ addresses, writes }) =>
  (addresses ?? writes?.map(({ address }) => address))?.some(({ uri }) => uri.endsWith("caller"));

async function timed(rig, work) {
  const startMs = rig.clock.elapsedMs();
  const result = await work();
  return { result, ms: rig.clock.elapsedMs() - startMs };
}

test.each([
  ["one collection", (n) => `k${n}`],
  ["5,000 new collections", (n) => `c${n}/k`],
])("beside a slow backlog on %s, a write and a read take no longer than alone", async (_, keyOf) => {
  const rig = new Rig();
  const node = rig.node();
  const answer = new Lease(new MemoryBudget().open("requests"), "request");
  const call = async (key) => [
    await node.write([add(key, 1)]),
    (await rig.settle(node.actor.read([address(key)], answer))).map(brief),
  ];
  const alone = await timed(rig, () => call("first-caller"));

  const slowly = ({ perform }) => sleep(rig.clock, 2000).then(perform);
  node.on((made) => isCommit()(made) && !isCallers(made), slowly, Infinity);
  const backlog = range(5000).map((n) => upsert(keyOf(n), { n }));
  void node.deliver(0, backlog);
  await rig.until(() => node.count(isCommit()) > 2);
  expect(await timed(rig, () => call("second-caller"))).toEqual(alone);
  expect(node.actor.report().queue.logged).toBeGreaterThan(4000);
});

test("a backlog's answers are handed out a few in a turn while callers come, and at once when they have gone", async () => {
  const rig = new Rig();
  const node = rig.node();
  const mostInATurn = async (round) => {
    const backlog = range(600).map((n) => upsert(`k${round}-${n}`, { n }));
    const commits = () => node.actor.report().counters.commits;
    let [most, before] = [0, commits()];
    const goal = before + backlog.length;
    void node.deliver(round * backlog.length, backlog);
    await rig.until(() => {
      most = Math.max(most, commits() - before);
      return (before = commits()) === goal;
    });
    return most;
  };
  await node.write([add("caller", 1)]);
  expect(await mostInATurn(0)).toBeLessThanOrEqual(32);
  await rig.clock.advance(2000);
  expect(await mostInATurn(1)).toBeGreaterThan(200);
});

test("a backlog travels in full bulks once callers have gone", async () => {
  const rig = new Rig();
  const node = rig.node();
  await node.write([add("caller", 1)]);
  await rig.clock.advance(2000);
  const backlog = range(600).map((n) => upsert(`k${n}`, { n }));
  await node.consume(0, backlog);
  expect(Math.max(...node.calls.filter(isCommit()).map(({ writes }) => writes.length))).toBe(500);
});

test("a backlog has at most 512 documents in flight beside callers, and more without them", async () => {
  const inFlight = async (quietMs) => {
    const rig = new Rig();
    // The default budget would bound the loads first.
    rig.budget = new MemoryBudget(2 ** 32);
    const node = rig.node();
    await node.write([add("caller", 1)]);
    await rig.clock.advance(quietMs);
    node.on(isLoad, () => new Promise(() => undefined), Infinity);
    const backlog = range(2000).map((n) => upsert(`k${n}`, { n }));
    void node.deliver(0, backlog);
    await rig.clock.advance(500);
    return range(2000).filter((n) => node.report(`k${n}`).state === "loading").length;
  };
  expect(await inFlight(0)).toBe(512);
  expect(await inFlight(2000)).toBeGreaterThan(1000);
});

test("a backlog on many keys leaves the callers' documents in the cache", async () => {
  const rig = new Rig(LIKE_MONGODB, { actorCacheBytes: 50_000 });
  const node = rig.node();
  await node.write([add("caller", 1)]);
  await node.consume(
    0,
    range(600).map((n) => upsert(`k${n}`, { n })),
  );
  expect([node.report("caller").state, node.report("k0").state]).toEqual(["idle", "passive"]);
});

test("a caller's small write does not wait for the memory that a backlog holds", async () => {
  const rig = new Rig();
  rig.budget = new MemoryBudget(32 * 2 ** 20);
  const keys = range(3).map((n) => `large/k${n}`);
  for (const key of keys) rig.outsideSet(key, { padding: "x".repeat(4_000_000) });
  const node = rig.node();
  await node.write([add("caller", 1)]);
  const commit = node.hold(isCommit());
  const adds = keys.map((key) => add(key, 1));
  void node.deliver(0, adds);
  await rig.until(() => commit.reached);
  expect(rig.budget.waiting).toBeGreaterThan(0);

  expect(await node.write([add("caller", 1)])).toEqual(["APPLIED"]);
  expect(await node.write([add("new/caller", 1)])).toEqual(["APPLIED"]);
});

test("logged records that wait on a key leave its mailbox to callers, whose own limit holds", async () => {
  const rig = new Rig(LIKE_MONGODB, { maxMailboxOperations: 2 });
  const node = rig.node();
  const load = node.hold(isLoad);
  void node.deliver(0, [add("a", 1)]);
  await rig.until(() => load.reached);
  const backlog = range(100).map(() => add("a", 1));
  void node.deliver(1, backlog);
  const answer = node.send([add("a", 1), add("a", 1), add("a", 1)]);
  load.release();
  expect((await rig.settle(answer)).map(brief)).toEqual(["APPLIED", "APPLIED", "RESOURCE_EXHAUSTED"]);
  expect(rig.stored("a")).toEqual({ n: 103 });
});

test.each([3, 10])(
  "four processes with 8 callers each share a document, up to %i ms from the Store",
  async (callMs) => {
    const rig = new Rig();
    const travel = () => sleep(rig.clock, Math.ceil(callMs * rig.random.fraction()));
    const overNetwork = async ({ perform }, { kind }) => {
      await travel();
      const outcome = await perform();
      // Others meet a commit before its maker hears that it is durable.
      if (kind === "commit") await sleep(rig.clock, callMs);
      await travel();
      return outcome;
    };
    const untilMs = rig.clock.elapsedMs() + 3000 * callMs;
    const process = async () => {
      const node = rig.node();
      node.on(() => true, overNetwork, Infinity);
      const results = [];
      const caller = async () => {
        while (rig.clock.elapsedMs() < untilMs) results.push(...(await node.send([add("a", 1)])).map(brief));
      };
      await Promise.all(range(8).map(caller));
      return { sent: results.length, applied: results.filter((result) => result === "APPLIED").length };
    };

    const counts = await rig.settle(Promise.all(range(4).map(process)), 100_000);
    const total = counts.reduce((sum, { applied }) => sum + applied, 0);
    expect(rig.stored("a")).toEqual({ n: total });
    for (const { sent, applied } of counts) {
      expect(applied / sent).toBeGreaterThan(0.95);
      expect(applied).toBeGreaterThan(total / 8);
    }
  },
);

test("a process stops resting once its rival has gone", async () => {
  const rig = new Rig();
  const [node, rival] = [rig.node(), rig.node()];
  const write = () => timed(rig, () => node.write([add("a", 1), add("a", 1)]));
  await write();
  const alone = await write();
  await rival.write([add("a", 1)]);
  await write();
  expect((await write()).ms).toBeGreaterThan(alone.ms);
  for (let commits = 0; commits < 20; commits++) await write();
  expect(await write()).toEqual(alone);
});

test("Lua is told which Merges a caller waits for", async () => {
  const ranks = [];
  const merge = (chain, rank) => (ranks.push(rank), lua.merge(chain));
  const node = new Rig().node({ check: (program) => lua.check(program), merge });
  await node.consume(0, [add("a", 1)]);
  await node.write([add("b", 1)]);
  expect(ranks).toEqual(["backlog", "caller"]);
});
