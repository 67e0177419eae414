import { describe, expect, it, vi } from "vitest";
import { bugTally } from "../../../src/actors/supervision/supervised.js";
import { takeBugs } from "../../support/environment.js";
import { adding, LogRig } from "../log-rig.js";

const bug = () => {
  throw new Error("planted");
};

describe("a bug in a partition consumer", () => {
  const settlingTwice = (series) => {
    series.settle(0, 1);
    series.settle(0, 1);
  };

  it.each([
    ["a turn", ({ node }) => vi.spyOn(node.actor, "heldBack").mockImplementationOnce(bug), "planted"],
    [
      "an offset's commit",
      ({ driver }) => vi.spyOn(driver, "committed").mockImplementationOnce(async () => bug()),
      "planted",
    ],
    [
      "a record that settles twice",
      ({ node }) => vi.spyOn(node.actor, "applySeries").mockImplementationOnce(settlingTwice),
      "a record settles once",
    ],
  ])("restarts it, with nothing lost or doubled: %s", async (_, plant, message) => {
    const rig = new LogRig();
    const worker = await rig.worker();
    await rig.until(() => worker.partition()?.state === "running");
    plant(worker);
    rig.produce([adding("a", 1), adding("a", 2)]);
    await rig.until(() => worker.partition().state === "restarting");
    expect(worker.partition().blocker.failure.code).toBe("INTERNAL");
    expect(worker.window).toMatchObject({ records: 0, bytes: 0, readAheadBytes: 0, shares: 0 });
    await rig.drained();
    expect([rig.stored("a"), worker.partition().state]).toEqual([{ n: 3 }, "running"]);
    expect(takeBugs()).toMatchObject([{ fields: { actor: "partition", partition: 0, err: { message } } }]);
  });

  it("that keeps coming fails that partition alone", async () => {
    const rig = new LogRig({ partitions: 2 });
    const worker = await rig.worker();
    const apply = worker.node.actor.applySeries.bind(worker.node.actor);
    worker.node.actor.applySeries = (series) => (series.uri.endsWith("poison") ? bug() : apply(series));
    rig.produce([adding("poison", 1)], 0);
    await rig.until(() => worker.partition(0)?.state === "failed");
    rig.produce([adding("a", 1)], 1);
    await rig.until(() => rig.committed(1) === 1);
    expect([rig.committed(0), rig.stored("a"), takeBugs().length]).toEqual([0, { n: 1 }, 5]);
    await rig.settle(worker.log.stop());
  });

  it("that has failed it is forgiven by a resume, which cannot move its offset", async () => {
    const rig = new LogRig();
    const worker = await rig.worker();
    const failedBefore = bugTally.get("partition").failed;
    const apply = vi.spyOn(worker.node.actor, "applySeries").mockImplementation(bug);
    const resume = (order) => rig.settle(worker.log.resume({ partition: 0, newGeneration: false, ...order }));
    rig.produce([adding("a", 1)]);
    await rig.until(() => worker.partition()?.state === "failed");
    expect(takeBugs()).toHaveLength(5);
    apply.mockRestore();
    expect(await resume({ offset: 1 })).toMatchObject({ code: "CONFLICT" });
    const resumed = await resume();
    await rig.drained();
    expect(resumed).toEqual({ resumed: true, offset: 0, generation: worker.partition().generation });
    expect([rig.stored("a"), bugTally.get("partition").failed]).toEqual([{ n: 1 }, failedBefore]);
    expect(await resume()).toMatchObject({ code: "CONFLICT" });
  });
});
