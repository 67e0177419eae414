import { describe, expect, it } from "vitest";
import { add, address, brief, merge, remove, upsert } from "../rig.js";
import { LogRig, range, TOPIC } from "../log-rig.js";

const onAppend = (fault) => (call) => (call.kind === "append" ? fault(call) : undefined);

describe("acceptance", () => {
  it("publishes each operation under its URI, on that URI's partition, in order", async () => {
    const rig = new LogRig({ partitions: 3 });
    const engine = await rig.engine();
    await engine.accept(range(30).map((n) => upsert(`k${n % 6}`, { n })));
    for (const k of range(6)) {
      const own = rig
        .records(rig.partitionOf(`k${k}`))
        .filter(({ key }) => String(key) === address(`k${k}`).uri);
      expect(own.map(({ value }) => JSON.parse(value).document.n)).toEqual(
        range(5).map((round) => round * 6 + k),
      );
    }
  });

  it("refuses alone a script that does not compile, and an operation that is too large", async () => {
    const rig = new LogRig({ maxRecordBytes: 1000 });
    const engine = await rig.engine();
    const results = await engine.accept([
      add("a", 1),
      merge("a", "return ("),
      upsert("a", { text: "x".repeat(1000) }),
      remove("a"),
    ]);
    expect(results.map(brief)).toEqual(["ACCEPTED", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "ACCEPTED"]);
    expect(results[2].failure).toMatchObject({
      retryable: false,
      message: expect.stringContaining("the Log takes 1000"),
    });
    expect(rig.records()).toHaveLength(2);
  });

  it("refuses alone a record that the broker's lowered limit stops", async () => {
    const cluster = { maxRecordBytes: 100_000 };
    const rig = new LogRig({ cluster });
    const engine = await rig.engine();
    cluster.maxRecordBytes = 1000;
    const results = await engine.accept([add("a", 1), upsert("a", { text: "x".repeat(2000) }), add("a", 1)]);
    expect(results.map(brief)).toEqual(["ACCEPTED", "RESOURCE_EXHAUSTED", "ACCEPTED"]);
  });

  it("sends nothing behind a failed record, and tells what may have landed from what has not", async () => {
    const rig = new LogRig();
    const engine = await rig.engine();
    const append = engine.driver.append.bind(engine.driver);
    engine.driver.faults = onAppend(() => ({ fate: "reply-lost" }));
    engine.driver.append = async (topic, partition, records) => ({
      offsets: rig.produce(records.slice(0, 1)),
      ...(({ failure, uncertain }) => ({ failure, uncertain }))(
        await append(topic, partition, records.slice(1, 2)),
      ),
    });
    const results = await engine.accept(range(4).map((n) => add("a", n)));
    expect(results.map(brief)).toEqual(["ACCEPTED", "UNAVAILABLE?", "UNAVAILABLE", "UNAVAILABLE"]);
    expect(results.map(({ failure }) => failure?.retryable)).toEqual([undefined, false, true, true]);
    expect(rig.records()).toHaveLength(2);
  });

  it("fails only the partition that is down", async () => {
    const rig = new LogRig({ partitions: 2 });
    const engine = await rig.engine();
    engine.driver.faults = onAppend(({ partition }) => (partition === 0 ? { fate: "refused" } : undefined));
    const keys = range(8).map((n) => `k${n}`);
    const results = await engine.accept(keys.map((key) => add(key, 1)));
    expect(results.map(brief)).toEqual(keys.map((key) => ["UNAVAILABLE", "ACCEPTED"][rig.partitionOf(key)]));
  });

  it("fails retryably while the Log cannot be reached, and recovers by itself", async () => {
    const rig = new LogRig();
    const engine = await rig.engine({ faults: () => ({ fate: "refused" }) });
    expect((await engine.accept([add("a", 1)]))[0].failure).toMatchObject({
      code: "UNAVAILABLE",
      retryable: true,
    });
    expect(await engine.node.write([add("a", 1)])).toEqual(["APPLIED"]);
    engine.driver.faults = undefined;
    await rig.until(() => engine.log.failure === undefined);
    rig.cluster.deleteTopic(TOPIC);
    expect((await engine.accept([add("a", 1)])).map(brief)).toEqual(["UNAVAILABLE"]);
    await rig.clock.advance(10);
    expect((await engine.accept([add("a", 1)])).map(brief)).toEqual(["ACCEPTED"]);
  });

  it.each([{ maxAcceptingOperations: 3 }, { maxAcceptingBytes: 400 }])(
    "is bounded by %j, and a stop waits for it",
    async (limit) => {
      const rig = new LogRig(limit);
      const { log, driver } = await rig.engine();
      driver.faults = onAppend(() => ({ delayMs: 1000 }));
      const operations = range(4).map(() => rig.operation(add("a", 1)));
      expect(log.refusal(operations)).toBeUndefined();
      void log.accept(operations.slice(2));
      expect(log.refusal(operations.slice(3))).toBeUndefined();
      expect(log.refusal(operations.slice(2))).toMatchObject({ code: "RESOURCE_EXHAUSTED", retryable: true });
      await rig.settle(log.stop());
      expect([rig.records().length, log.report().accepting]).toEqual([2, { operations: 0, bytes: 0 }]);
    },
  );
});
