import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { add } from "../rig.js";
import { add as increment, serve, uriOf } from "../../http/harness.js";
import { dropTopics, withAdmin } from "../../support/kafka.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";
import { adding, CALLER, GROUP, LogRig, range, TOPIC } from "../log-rig.js";

async function consumed() {
  const rig = new LogRig();
  const [worker, engine] = [await rig.worker(), await rig.engine()];
  await engine.accept(range(5).map(() => add("a", 1)));
  await rig.drained();
  return { rig, worker, engine };
}

const stopped = (rig, worker) => rig.until(() => worker.partition()?.state === "stopped");

describe("a partition whose offsets may name other records", () => {
  it.each([
    [2, "past_the_end"],
    [8, "other_records"],
  ])(
    "stops when its topic was made again with %i records, and the group was set to its start",
    async (count, cause) => {
      const { rig, worker, engine } = await consumed();
      await rig.clock.advance(100);
      await rig.settle(worker.log.stop());
      rig.cluster.recreateTopic(TOPIC);
      await engine.accept(range(count).map(() => add("a", 1)));
      rig.cluster.setCommittedOffset(GROUP, TOPIC, 0, 0);
      const next = await rig.worker();
      await stopped(rig, next);
      expect([next.partition().stop.cause, rig.committed()]).toEqual([cause, 0]);
      expect((await engine.resume({ offset: 0 })).message).toContain("new generation");
      await engine.resume({ newGeneration: true });
      await rig.drained();
      expect(rig.stored("a")).toEqual({ n: 5 + count });
    },
  );

  it("stops when the Log was restored to an earlier state, with its group's offset", async () => {
    const { rig, worker, engine } = await consumed();
    await engine.accept([add("a", 1), add("a", 1)]);
    await rig.clock.advance(10_000);
    await rig.rewind(worker, 5);
    Object.assign(rig.cluster.partition(TOPIC, 0), { records: rig.records().slice(0, 5), end: 5 });
    await engine.accept(range(3).map(() => add("a", 10)));
    await stopped(rig, await rig.worker());
    await engine.resume({ newGeneration: true, offset: 5 });
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: 37 });
  });

  it("is not resumed in its old generation", async () => {
    const { rig, worker, engine } = await consumed();
    await rig.clock.advance(100);
    rig.cluster.recreateTopic(TOPIC);
    await engine.accept(range(8).map(() => add("a", 1)));
    await stopped(rig, worker);
    expect(worker.partition().stop.cause).toBe("no_committed_offset");
    expect((await engine.resume({ offset: 0 })).message).toContain("holds another record");
  });

  it.each([
    ["is still there", () => {}],
    ["was compacted away", (rig) => rig.records().pop()],
  ])("does not stop for a rewind, when the last record read %s", async (_, compact) => {
    const { rig, worker } = await consumed();
    await rig.clock.advance(100);
    await rig.rewind(worker);
    compact(rig);
    rig.produce([adding("a", 10)]);
    await rig.worker();
    await rig.drained();
    expect(rig.stored("a")).toEqual({ n: 15 });
  });

  it("holds up a flush, although its old offset is past the marker", async () => {
    const { rig, worker, engine } = await consumed();
    await rig.settle(worker.log.stop());
    rig.cluster.recreateTopic(TOPIC);
    rig.cluster.setCommittedOffset(GROUP, TOPIC, 0, 5);
    await stopped(rig, await rig.worker());
    await engine.accept([add("a", 10)]);
    expect((await rig.settle(engine.log.flush(3000, CALLER))).waiting).toEqual([
      { partition: 0, markerOffset: 1, committedOffset: 5 },
    ]);
  });
});

describeOn(["kafka"], "on Kafka, with the group set to the start from outside", () => {
  it("a rewind goes on, and a topic that was made again stops", async () => {
    const { brokers } = servers.kafka;
    const topic = uniqueName("replaced");
    const path = await mkdtemp(join(tmpdir(), "sluice-replaced-"));
    onTestFinished(() => rm(path, { recursive: true, force: true }));
    onTestFinished(() => dropTopics(brokers, topic));
    const log = { driver: "kafka", brokers, topic, group: topic, partitions: 1, replication_factor: 1 };
    const start = (role = "all") =>
      serve({ stores: { local: { storage: { driver: "embedded", path }, log } } }, { role });
    const accept = (sluice, count) =>
      sluice.write(
        range(count).map(() => increment("a")),
        { completion_mode: "RETURN_AFTER_ACCEPTED" },
      );
    const flushed = async (sluice) => {
      expect((await sluice.post("/v1/flush", { store: "local", timeout_ms: 90_000 })).status).toBe(200);
      return (await sluice.read(uriOf("a")))[0].document.n;
    };
    const rewind = () =>
      withAdmin(brokers, (admin) =>
        admin.setOffsets({ groupId: topic, topic, partitions: [{ partition: 0, offset: "0" }] }),
      );

    const first = await start();
    await accept(first, 3);
    expect(await flushed(first)).toBe(3);
    const { rows } = first.services.stores.get("local").actor.store;
    await expect
      .poll(async () => JSON.stringify(await rows.list("partitions", "", undefined, 10)))
      .toContain("witness");
    await first.stop();

    await rewind();
    const second = await start();
    expect(await flushed(second)).toBe(3);
    await second.stop();

    await withAdmin(brokers, (admin) => admin.deleteTopics({ topics: [topic], timeout: 60_000 }));
    const engine = await start("engine");
    const { topics } = engine.services.stores.get("local").log;
    await expect
      .poll(() => topics.refresh().then(() => topics.log.watermarks(topic)))
      .toEqual([{ start: 0, end: 0 }]);
    expect((await accept(engine, 10)).body.results[9].status).toBe("ACCEPTED");
    await engine.stop();
    await rewind();
    const third = await start();
    await expect
      .poll(async () => (await third.get("/v1/actors/partitions")).body.partitions[0])
      .toMatchObject({ state: "stopped", stopped: { cause: "other_records" } });
    await third.post("/v1/partitions/resume", { store: "local", partition: 0, new_generation: true });
    expect(await flushed(third)).toBe(13);
  }, 240_000);
});
