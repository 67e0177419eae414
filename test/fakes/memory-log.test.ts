import { describe, expect, it } from "vitest";
import { MemoryCluster, MemoryLog } from "./memory-log.js";
import { testEnvironment } from "../support/environment.js";
import { logContract } from "../mailboxes/log-contract.js";
import { put, readAll, Reader, records, valuesOf } from "../mailboxes/log-probes.js";

describe("the memory Log keeps the contract", () => {
  const cluster = new MemoryCluster(testEnvironment());
  logContract({
    prefix: "topic",
    open: async () => new MemoryLog(cluster),
    truncate: async (_, topic, offset) => cluster.truncate(topic, 0, offset),
  });
});

describe("the memory Log's faults", () => {
  function twoNodes() {
    const cluster = new MemoryCluster(testEnvironment());
    cluster.createTopic("t", 1);
    return { cluster, a: new MemoryLog(cluster), b: new MemoryLog(cluster) };
  }

  it("keeps delivering to an expelled member, and refuses its commits", async () => {
    const { cluster, a, b } = twoNodes();
    const stale = (await new Reader(a, "g", "t").tap()).start(0);
    a.expel();
    const fresh = (await new Reader(b, "g", "t").tap()).start(0);
    await put(b, "t", 0, "x");
    await expect.poll(() => [stale.values, fresh.values]).toEqual([["x"], ["x"]]);
    expect(await stale.assignment.commit(1)).toMatchObject({ code: "UNAVAILABLE" });
    expect(cluster.committedOffset("g", "t", 0)).toBeUndefined();
    a.rejoin();
    await expect.poll(() => stale.assignment.signal.aborted).toBe(true);
  });

  it("hands a crashed node's partitions on", async () => {
    const { a, b } = twoNodes();
    const dead = (await new Reader(a, "g", "t").tap()).start(0);
    a.crash();
    await put(b, "t", 0, "x");
    const heir = (await new Reader(b, "g", "t").tap()).start(0);
    await expect.poll(() => heir.values).toEqual(["x"]);
    expect(dead.values).toEqual([]);
  });

  it("reaches past a gap, and starts a topic that is made again from nothing", async () => {
    const { cluster, a } = twoNodes();
    const reader = new Reader(a, "g", "t");
    const old = (await reader.tap()).start(0);
    cluster.skipOffsets("t", 0, 3);
    await expect.poll(() => old.nextOffset).toBe(3);
    await old.assignment.commit(3);
    cluster.recreateTopic("t");
    await expect.poll(() => reader.taps.length).toBe(2);
    expect(await a.committed("g", "t")).toEqual([undefined]);
    expect(await put(a, "t", 0, "x")).toEqual([0]);
  });

  it.each([
    ["refused", 0, []],
    ["request-lost", 1, []],
    ["reply-lost", 1, ["x"]],
  ] as const)("an append that is %s", async (fate, uncertain, stored) => {
    const { a, b } = twoNodes();
    a.faults = () => ({ fate });
    expect(await a.append("t", 0, records("x"))).toMatchObject({ offsets: [], uncertain });
    expect(valuesOf(await readAll(b, "t"))).toEqual(stored);
  });
});
