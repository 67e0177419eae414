import avro from "avsc";
import { describe, expect, it } from "vitest";
import { parseConfig } from "../../../src/config/load.js";
import { unavailable } from "../../../src/model/failure.js";
import { addSources } from "../../../src/service/wiring/sources.js";
import { ADD, lua, must, OUTAGE } from "../rig.js";
import { adding, foreign, LogRig, range } from "../log-rig.js";
import { framed, startRegistry } from "../sources/registry.js";
import { folderWith } from "../stream-rig.js";

const GOOD = { uri: "sink://db/shop/items/s:{value.id}" };
const BROKEN = { uri: "sink://db/shop/items/s:{value.missing}" };
const MOVED = { uri: "sink://db/shop/other/s:{value.id}" };
const GROUP = "sluice-source-in";
const CLICK = {
  type: "record",
  name: "Click",
  fields: ["id", "n"].map((name) => ({ name, type: name === "n" ? "int" : "string" })),
};

const isReservation = (call) => call.kind === "writeRows" && call.writes[0].key.startsWith("#spans/");

/** Deploys configurations of sources that add up the topic `clicks`, through the real wiring. */
class Deployment extends LogRig {
  constructor(settings = {}) {
    super(settings);
    this.cluster.createTopic("clicks", 1);
  }

  async deploy(
    source,
    { name = "in", others = {}, program = ADD, files = {}, rules = {}, marks = {}, prepare = undefined } = {},
  ) {
    const sources = Object.fromEntries(
      Object.entries({ [name]: source, ...others }).map(([key, given]) => [
        key,
        { topic: "clicks", action: "merge", program: "add", ...given },
      ]),
    );
    const stores = {
      db: { storage: { driver: "embedded" }, log: { driver: "kafka", brokers: ["127.0.0.1:1"] } },
    };
    const folder = folderWith(files);
    const config = parseConfig(JSON.stringify({ stores, sources, marks }), `${folder}/sluice.yaml`, {
      dataDirectory: folder,
    });
    const process = await this.engine();
    const actor = { store: this.store, rules: { ...process.node.actor.rules, ...rules } };
    await addSources(
      config,
      new Map([["add", { name: "add", source: program }]]),
      {
        stores: new Map([["db", { actor, log: process.log }]]),
        backends: { connect: () => process.driver },
        environment: { logger: { warn: () => undefined } },
      },
      lua,
    );
    prepare?.(process);
    process.log.consume();
    return {
      ...process,
      source: () => process.log.report().partitions.find((report) => report.name === name),
      choose: (order) => process.resume({ source: name, ...order }),
    };
  }

  click(count, value = Buffer.from(JSON.stringify({ id: "a", n: 1 }))) {
    this.cluster.produce(
      "clicks",
      0,
      range(count).map(() => ({ key: null, value })),
    );
  }

  /** Real time passes too, for a registry's answer. */
  async caughtUp(group = GROUP) {
    const committed = async () => (
      await this.clock.advance(500),
      this.cluster.committedOffset(group, "clicks", 0)
    );
    await expect.poll(committed, { interval: 1 }).toBe(this.cluster.partition("clicks", 0).end);
  }

  /** Ends the process with no chance to write, and loses its offset commits, as a kill just before them would. */
  async kill(process, offset = 0) {
    process.node.on(
      () => true,
      ({ refused }) => refused(OUTAGE),
      Infinity,
    );
    await this.settle(process.log.stop());
    this.cluster.setCommittedOffset(GROUP, "clicks", 0, offset);
  }

  async through(source, options = {}, offset = 0) {
    const process = await this.deploy(source, options);
    await this.caughtUp();
    await this.kill(process, offset);
  }

  async replayAll(process) {
    await process.replay();
    await this.drained();
  }

  sum(key = "a") {
    return this.stored(key)?.n;
  }

  spans() {
    return JSON.parse(this.store.rows.peek("partitions").find(({ key }) => key.startsWith("#spans/")).value);
  }
}

describe("a source whose definition changes between two deliveries", () => {
  it("applies once what was replayed under a mended template, and then rewound", async () => {
    const rig = new Deployment();
    rig.click(100);
    await rig.through(BROKEN, {}, 100);
    const mended = await rig.deploy(GOOD);
    await rig.replayAll(mended);
    await rig.kill(mended);
    await rig.through(GOOD);
    expect(rig.sum()).toBe(100);
  });

  const big = Buffer.from(JSON.stringify({ id: "a", n: 1, pad: "x".repeat(2000), in: { a: { b: {} } } }));
  const faulty = [
    ["template", BROKEN, {}],
    ["format", { ...GOOD, format: "bson" }, {}],
    ["size limit", GOOD, { rules: { maxBytes: 1000 } }],
    ["depth limit", GOOD, { rules: { maxDepth: 2 } }],
    ["program", GOOD, { program: "return function() error('no') end" }],
  ];

  it.each(faulty)(
    "leaves to their replay the records that a bad %s took first",
    async (_, source, options) => {
      const rig = new Deployment();
      rig.click(100, big);
      await rig.through(source, options);
      rig.click(7);
      const mended = await rig.deploy(GOOD);
      await rig.caughtUp();
      expect(rig.sum()).toBe(7);
      await rig.replayAll(mended);
      expect(rig.sum()).toBe(107);
    },
  );

  it.each(faulty)(
    "makes no letter of applied records under a bad %s, which is rolled back",
    async (_, source, options) => {
      const rig = new Deployment();
      rig.click(100, big);
      await rig.through(GOOD);
      await rig.through(source, options);
      const rolledBack = await rig.deploy(GOOD);
      await rig.caughtUp();
      expect(await rolledBack.letters()).toEqual([]);
      expect(rig.sum()).toBe(100);
    },
  );

  it("puts each record in one collection, however often `uri` goes back and forth", async () => {
    const rig = new Deployment();
    for (const [count, source] of [
      [100, GOOD],
      [10, MOVED],
      [1, GOOD],
      [0, MOVED],
    ]) {
      rig.click(count);
      await rig.through(source);
    }
    expect([rig.sum(), rig.sum("other/a")]).toEqual([101, 10]);
  });

  it("reads by the schema file and the program of that time, when neither is left", async () => {
    const rig = new Deployment();
    rig.click(5, avro.Type.forSchema(CLICK).toBuffer({ id: "a", n: 1 }));
    const first = await rig.deploy(
      { ...GOOD, format: "avro", schema: "click.avsc" },
      {
        files: { "click.avsc": JSON.stringify(CLICK) },
        prepare: ({ node }) =>
          node.on(
            ({ kind }) => kind === "commit",
            ({ refused }) => refused(OUTAGE),
            Infinity,
          ),
      },
    );
    await rig.until(() => first.source()?.inFlight === 5);
    await rig.kill(first);
    await rig.through(MOVED, { program: "return function() error('no') end" });
    expect([rig.sum(), rig.sum("other/a")]).toEqual([5, undefined]);
  });

  it("asks the registry of that time, and today's once that one is down, and stores no secret", async () => {
    const answers = { "/schemas/ids/1": { schema: JSON.stringify(CLICK) } };
    const [wrong, right] = [await startRegistry({}), await startRegistry(answers)];
    const on = ({ url }) => ({
      ...GOOD,
      format: "avro",
      registry: { url, username: "secret-1", password: "secret-2" },
      brokers: ["127.0.0.1:1"],
      sasl: { mechanism: "plain", username: "secret-3", password: "secret-4" },
    });
    const rig = new Deployment();
    rig.click(3, framed(1, avro.Type.forSchema(CLICK).toBuffer({ id: "a", n: 1 })));
    await rig.through(on(wrong));
    await rig.through(on(right));
    expect(rig.sum()).toBeUndefined();
    wrong.status = 503;
    await rig.through(on(right));
    expect(rig.sum()).toBe(3);
    const rows = rig.store.rows
      .peek("partitions")
      .map(({ value }) => value)
      .join();
    expect(rows).toContain(wrong.url);
    expect(rows).not.toContain("secret");
  });

  it("takes nothing while it cannot reserve, and says why", async () => {
    const rig = new Deployment();
    rig.click(3);
    let down = true;
    const prepare = ({ node }) =>
      node.on(
        (call) => down && isReservation(call),
        ({ refused }) => refused(unavailable("no rows")),
        Infinity,
      );
    const process = await rig.deploy(GOOD, { prepare });
    await rig.until(() => process.source()?.blocker?.failure?.message.includes("no rows"));
    expect(process.source()).toMatchObject({ taken: 0, blocker: { waitsFor: "store", offset: 0 } });
    down = false;
    await rig.caughtUp();
    expect(rig.sum()).toBe(3);
  });

  it("gives a new definition all that a clean stop had fetched and not taken", async () => {
    const rig = new Deployment();
    rig.click(10);
    const prepare = ({ node }) => (node.actor.heldBack = () => OUTAGE);
    const first = await rig.deploy(GOOD, { prepare });
    await rig.until(() => first.source()?.blocker?.waitsFor === "feed");
    expect(rig.spans().reserved).toBe(10);
    await rig.settle(first.log.stop());
    await rig.through(MOVED);
    expect([rig.sum(), rig.sum("other/a")]).toEqual([undefined, 10]);
  });

  it("does not give back what an earlier tenure may have taken", async () => {
    const rig = new Deployment();
    rig.click(10);
    await rig.through(GOOD);
    const second = await rig.deploy(GOOD, { prepare: ({ node }) => (node.actor.heldBack = () => OUTAGE) });
    await rig.until(() => second.source()?.blocker?.waitsFor === "feed");
    await rig.settle(second.log.stop());
    await rig.through(MOVED);
    expect([rig.sum(), rig.sum("other/a")]).toEqual([10, undefined]);
  });

  it("waits at a definition of a later Sluice, and says what to do", async () => {
    const rig = new Deployment();
    rig.click(1);
    await rig.through(GOOD);
    const { key, value } = rig.store.rows
      .peek("partitions")
      .find((row) => row.key.startsWith("#definitions/"));
    await rig.store.rows.write("partitions", [
      { key, value: value.replace('"json"', '"later"'), expect: "any" },
    ]);
    const process = await rig.deploy(MOVED);
    await rig.until(() => process.source()?.blocker?.failure);
    expect(process.source().blocker.failure.message).toMatch(/`format`.*Run the version/);
    expect(rig.sum("other/a")).toBeUndefined();
  });

  it("forgets a span once `marks.retention` has passed since the next began", async () => {
    const rig = new Deployment();
    const counts = [];
    for (const [index, source] of [GOOD, MOVED, MOVED].entries()) {
      rig.click(1);
      await rig.through(source, { marks: { retention: "2h" } }, index + 1);
      counts.push(rig.spans().spans.length);
      await rig.clock.advance(2 * 3600_000 + 1);
    }
    expect(counts).toEqual([1, 2, 1]);
  });
});

describe("a changed group", () => {
  async function renamed(between = async (_) => undefined) {
    const rig = new Deployment();
    rig.click(100);
    const first = await rig.deploy(GOOD);
    await rig.caughtUp();
    await rig.kill(first, 40);
    await between(rig);
    rig.click(1);
    const process = await rig.deploy(MOVED, { name: "renamed" });
    await rig.until(() => process.source()?.state === "stopped");
    expect(process.source().stop).toMatchObject({
      cause: "another_group",
      message: expect.stringMatching(/--continue-from.*--new-generation/),
    });
    const sums = async () => (await rig.caughtUp("sluice-source-renamed"), [rig.sum(), rig.sum("other/a")]);
    return { rig, process, sums };
  }

  it("stops a renamed source, which continues from its old group and can be rolled back", async () => {
    const { rig, process, sums } = await renamed();
    expect(process.source().stop.message).toContain(GROUP);
    expect((await process.choose({})).message).toContain("--continue-from");
    expect((await process.choose({ continueFrom: "nobody" })).message).toContain("has not read");
    expect(await process.choose({ continueFrom: GROUP })).toMatchObject({ resumed: true, offset: 40 });
    expect(await sums()).toEqual([100, 1]);
    await rig.settle(process.log.stop());
    await rig.through(GOOD);
    expect(await sums()).toEqual([100, 1]);
  });

  it("stops a renamed source whose old group reads on while it looks", async () => {
    const rig = new Deployment();
    await rig.deploy(GOOD);
    rig.click(10);
    await rig.caughtUp();
    let look;
    const isEnrolment = (call) => call.kind === "writeRows" && call.writes[0].key.startsWith("#readers/");
    const process = await rig.deploy(GOOD, {
      name: "renamed",
      prepare: ({ node }) => (look = node.hold(isEnrolment)),
    });
    await rig.until(() => look.reached);
    rig.click(10);
    await rig.clock.advance(20_000);
    look.release();
    await rig.clock.advance(20_000);
    expect([process.source().stop?.cause, rig.sum()]).toEqual(["another_group", 20]);
  });

  it("applies the topic again when that is chosen", async () => {
    const { process, sums } = await renamed();
    must(await process.choose({ newGeneration: true }));
    expect(await sums()).toEqual([100, 101]);
  });

  it("knows a group that the release left, by its topic fingerprint", async () => {
    const { process } = await renamed(({ store: { rows } }) =>
      rows.write(
        "partitions",
        rows
          .peek("partitions")
          .filter(({ key }) => key.startsWith("#"))
          .map(({ key }) => ({ key, value: undefined, expect: "any" })),
      ),
    );
    expect(await process.choose({ continueFrom: GROUP })).toMatchObject({ resumed: true, offset: 40 });
  });

  it("does not stop a second source beside the first", async () => {
    const rig = new Deployment();
    rig.click(5);
    await rig.through(GOOD);
    await rig.deploy(GOOD, { others: { second: MOVED } });
    await rig.caughtUp("sluice-source-second");
    expect([rig.sum(), rig.sum("other/a")]).toEqual([5, 5]);
  });

  it("stops the Store's own Log too", async () => {
    const rig = new LogRig();
    const first = await rig.worker();
    rig.produce([adding("a", 1)]);
    await rig.drained();
    await rig.rewind(first);
    rig.logSettings = { ...rig.logSettings, group: "another" };
    const second = await rig.worker();
    await rig.until(() => second.partition()?.stop?.cause === "another_group");
    must(await second.resume({ continueFrom: "group" }));
    await rig.until(() => second.partition().committedOffset === 1);
    expect(rig.stored("a")).toMatchObject({ n: 1 });
  });
});

describe("a Log record that is delivered under two limits", () => {
  it.each([
    ["is applied, then too large", [1 << 20, 1000], 0],
    ["is too large, then fits", [1000, 1 << 20], 1],
  ])("takes effect once when it %s", async (_, limits, letters) => {
    const rig = new LogRig();
    rig.cluster.createTopic("writes", 1);
    rig.produce([
      foreign("a", { action: "merge", program: "add", document: { n: 1, pad: "x".repeat(2000) } }),
    ]);
    for (const maxBytes of limits) {
      const process = await rig.engine();
      process.node.actor.rules = { ...process.node.actor.rules, maxBytes };
      process.log.consume();
      await rig.drained();
      await rig.rewind(process);
    }
    const restored = await rig.worker();
    await rig.drained();
    expect(await restored.letters()).toHaveLength(letters);
    await restored.replay();
    await rig.drained();
    expect(rig.stored("a")).toMatchObject({ n: 1 });
  });
});
