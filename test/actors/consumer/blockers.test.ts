import { expect, it, vi } from "vitest";
import { adding, foreign, LogRig } from "../log-rig.js";
import { OUTAGE } from "../rig.js";

const failCalls = (worker, failing) =>
  (worker.driver.faults = ({ kind }) => (kind === failing ? { fate: "request-lost" } : undefined));

/** Each sets up its blocker in a worker that is idle, and may give the record that meets it. */
const BLOCKERS = {
  store: (worker) => void (worker.node.outage = OUTAGE),
  dead_letter(worker) {
    failCalls(worker, "append");
    return foreign("a", Buffer.from("?"));
  },
  commit: (worker) => void failCalls(worker, "commit"),
  feed: (worker) => void vi.spyOn(worker.node.actor, "heldBack").mockReturnValue(OUTAGE),
};

async function expectTimed(rig, report, waitsFor) {
  await rig.clock.advance(20_000);
  const { blocker } = report();
  expect(blocker.waitsFor).toBe(waitsFor);
  expect(blocker.waitedMs).toBeGreaterThan(18_000);
  expect(blocker.waitedMs).toBeLessThanOrEqual(20_000);
}

it.each(Object.keys(BLOCKERS))("a wait for %s is timed from when it began", async (waitsFor) => {
  const rig = new LogRig();
  const worker = await rig.worker();
  await rig.clock.advance(30_000);
  rig.produce([BLOCKERS[waitsFor](worker) ?? adding("a", 1)]);
  await expectTimed(rig, worker.partition, waitsFor);
});

it("a start that fails is timed", async () => {
  const rig = new LogRig();
  const worker = await rig.engine();
  worker.node.outage = OUTAGE;
  worker.log.consume();
  await expectTimed(rig, worker.partition, "start");
});

it("a wait for a decoder is timed", async () => {
  const rig = new LogRig();
  const worker = await rig.engine();
  await rig.settle(worker.driver.ensureTopic({ name: "in", partitions: 1, replicationFactor: 1 }));
  const decoder = { decode: async () => ({ kind: "outage", failure: OUTAGE }) };
  worker.log.addSource({ name: "in", log: worker.driver, topic: "in", group: "in", fold: true, decoder });
  worker.log.consume();
  await rig.clock.advance(30_000);
  rig.cluster.produce("in", 0, [adding("a", 1)]);
  await expectTimed(rig, () => worker.log.report().partitions.find(({ topic }) => topic === "in"), "decoder");
});
