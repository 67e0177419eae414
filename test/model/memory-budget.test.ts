import fc from "fast-check";
import { expect, test } from "vitest";
import { Lease, MemoryBudget, type Priority } from "../../src/model/memory-budget.js";

/** A lease of over 100 is large, and an account's floor for small ones is 1,600. */
const LIMIT = 25_600;

function open() {
  const budget = new MemoryBudget(LIMIT);
  const account = budget.open("documents");
  const take = (priority: Priority, bytes: number, from = account) => {
    const lease = new Lease(from, priority);
    return lease.tryResize(bytes) ? lease : undefined;
  };
  return { budget, account, take };
}

test.each([
  ["backlog", 15],
  ["caller", 20],
  ["request", 25],
] as const)("work of the priority %s gets %i leases of 1,000", (priority, count) => {
  const { take } = open();
  expect(Array.from({ length: 30 }, () => take(priority, 1000)).filter(Boolean)).toHaveLength(count);
});

test("in a full budget an account still gets one large lease of any size, and its floor of small ones", () => {
  const { budget, take } = open();
  budget.count("records", () => LIMIT);
  expect(take("backlog", 10 * LIMIT)).toBeDefined();
  expect(take("request", 101)).toBeUndefined();
  expect(Array.from({ length: 20 }, () => take("caller", 100)).filter(Boolean)).toHaveLength(16);
  expect(take("backlog", 5000, budget.open("feeds"))).toBeDefined();
  expect(budget.uses).toEqual([
    { use: "documents", bytes: 10 * LIMIT + 1600 },
    { use: "feeds", bytes: 5000 },
    { use: "records", bytes: LIMIT },
  ]);
});

test("callers who wait go first, and so does backlog that a caller has come to wait for", async () => {
  const { account, take } = open();
  const first = take("backlog", LIMIT)!;
  const order: string[] = [];
  const leases = (["backlog", "backlog", "caller"] as const).map((priority) => new Lease(account, priority));
  const served = leases.map(async (lease, index) => {
    await lease.wait(() => LIMIT);
    order.push(["old", "hurried", "caller"][index]!);
    lease.release();
  });
  leases[1]!.hurry();
  first.release();
  await Promise.all(served);
  expect(order).toEqual(["caller", "hurried", "old"]);
});

test("whatever waits is served in the end, and the budget is passed only by what each account may always have", () => {
  const work = fc.record({
    account: fc.nat(2),
    priority: fc.constantFrom<Priority>("caller", "backlog"),
    bytes: fc.oneof(fc.integer({ min: 1, max: 100 }), fc.integer({ min: 101, max: 2 * LIMIT })),
    turns: fc.nat(5),
  });
  const property = fc.asyncProperty(fc.array(work, { maxLength: 80, size: "max" }), async (works) => {
    const budget = new MemoryBudget(LIMIT);
    const accounts = ["a", "b", "c"].map((use) => budget.open(use));
    const largest = Math.max(...works.map(({ bytes }) => bytes));
    await Promise.all(
      works.map(async ({ account, priority, bytes, turns }) => {
        const lease = new Lease(accounts[account]!, priority);
        await lease.wait(() => bytes);
        expect(budget.usedBytes).toBeLessThanOrEqual(LIMIT + accounts.length * (largest + LIMIT / 16));
        for (let turn = 0; turn < turns; turn++) await Promise.resolve();
        lease.release();
      }),
    );
    expect([budget.usedBytes, budget.waiting]).toEqual([0, 0]);
  });
  return fc.assert(property, { numRuns: 50 });
});
