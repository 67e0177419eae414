import { afterAll, beforeAll, expect, test } from "vitest";
import { dropTopics } from "../../support/kafka.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";
import { isBulk } from "./http-proxy.js";
import { Cluster, describeOnBoth } from "./search-fixtures.js";
import { add, append, remove, serve, upsert, uri } from "./served.js";

const STRICT = { mappings: { dynamic: "strict", properties: { n: { type: "long" } } } };

/** Kills the process with records applied whose offsets cannot have been committed, and checks the redelivery. */
async function survivesACrash(cluster: Cluster, client: ReturnType<typeof serve>): Promise<void> {
  const { served, logged, applied, flush, read, deadLetters, heldBy } = client;
  const [index, blocked] = [await cluster.createIndex(), await cluster.createIndex()];
  const at = (id: string) => uri(index, id);
  const put = (...operations: object[]) =>
    expect.poll(() => applied(...operations)).toEqual(operations.map(() => ({ status: "APPLIED" })));
  await put(upsert(at("taken"), { n: 1 }));
  await cluster.configure(blocked, { "index.blocks.write": true });

  // There is one partition, so this record holds the offset for all that follow.
  await logged(add(uri(blocked, "first")));
  await logged(append(at("list"), "x"), add(at("revived")), add(at("deleted")));
  await expect.poll(() => read(at("deleted"))).toEqual({ n: 1 });
  await logged(remove(at("revived")), remove(at("deleted")), {
    ...upsert(at("taken"), { n: 2 }),
    action: "create",
  });
  await expect.poll(() => cluster.allIds(index)).toEqual(["list", "taken"]);
  await expect.poll(() => deadLetters(index)).toHaveLength(1);
  await put(upsert(at("revived"), { n: 50 }), remove(at("taken")));
  await heldBy(uri(blocked, "first"), /cluster_block_exception/);

  await served.sluice.kill();
  await cluster.configure(blocked, { "index.blocks.write": null });
  await served.sluice.start();
  await flush();
  expect(await cluster.allIds(index)).toEqual(["list", "revived"]);
  const documents = await Promise.all([at("list"), at("revived"), uri(blocked, "first")].map(read));
  expect(documents).toEqual([{ items: ["x"] }, { n: 50 }, { n: 1 }]);
  expect(await deadLetters(index)).toEqual([expect.stringContaining("PRECONDITION_FAILED")]);
}

describeOnBoth("logged writes through the server", (cluster) => {
  const client = serve(cluster, (storage) => ({
    limits: { request_timeout: "2s" },
    stores: {
      search: { storage, log: { driver: "embedded", path: "log", partitions: 1 } },
      loose: {
        storage: { ...storage, namespace: cluster.name() },
        log: { driver: "embedded", path: "loose-log", partitions: 1 },
        exactly_once: false,
      },
    },
  }));
  const { served, logged, applied, flush, read, get, deadLetters, heldBy } = client;
  let index: string;
  beforeAll(
    async () =>
      void (index = await cluster.createIndex({ mappings: { properties: { n: { type: "long" } } } })),
  );

  test("a record that the mapping refuses is dead-lettered with the reason, and its neighbours are applied", async () => {
    const target = uri(index, "mixed");
    const receipts = await logged(
      add(target),
      upsert(target, { n: "text" }),
      upsert(uri(index, "new"), { n: "text" }),
      add(target),
    );
    await flush();
    const resolved = await Promise.all(
      receipts.map(async (receipt) => (await get(`/v1/receipts/${receipt}`)).status),
    );
    expect(resolved).toEqual(["APPLIED", "DEAD_LETTERED", "DEAD_LETTERED", "APPLIED"]);
    expect([await read(target), await cluster.source(index, "new")]).toEqual([{ n: 2 }, undefined]);
    expect(await deadLetters(index)).toEqual(
      Array(2).fill(expect.stringContaining("failed to parse field [n]")),
    );
  });

  test("a blocked index holds only its own writes, fails callers retryably, and catches up", async () => {
    const blocked = await cluster.createIndex({ settings: { "index.blocks.write": true } });
    const ids = Array.from({ length: 50 }, (_, n) => `k${n}`);
    await logged(...ids.map((id) => add(uri(blocked, id))), add(uri(blocked, "k0")), add(uri(index, "free")));
    await expect.poll(() => read(uri(index, "free"))).toEqual({ n: 1 });
    await expect
      .poll(() => applied(add(uri(blocked, "caller")), upsert(uri(index, "caller"), {})))
      .toMatchObject([
        {
          status: "FAILED",
          failure: { retryable: true, message: expect.stringContaining("cluster_block_exception") },
        },
        { status: "APPLIED" },
      ]);

    await cluster.configure(blocked, { "index.blocks.write": null });
    await flush();
    expect(await read(uri(blocked, "k0"))).toEqual({ n: 2 });
    expect(await cluster.allIds(blocked)).toEqual(expect.arrayContaining(ids));
    expect(await deadLetters(blocked)).toEqual([]);
  });

  test("a strict mapping holds records back with advice, and either remedy works", async () => {
    const strict = await cluster.createIndex(STRICT);
    await logged(add(uri(strict, "held")), add(uri(strict, "loose", "loose")));
    await heldBy(uri(strict, "held"), /PUT \S+_mapping .*"enabled":false.*exactly_once: false/);
    await expect
      .poll(async () => JSON.stringify(await get("/v1/actors/stores/search/partitions")))
      .toContain("exactly_once: false");
    await expect.poll(() => served.sluice.output).toContain("exactly_once: false");
    await flush("loose");
    expect(await cluster.source(strict, "loose")).toBe('{"n":1}');

    await cluster.must("PUT", `/${strict}/_mapping`, {
      properties: { __sink: { type: "object", enabled: false } },
    });
    await flush();
    expect([await read(uri(strict, "held")), await deadLetters(strict)]).toEqual([{ n: 1 }, []]);
  });

  test.each([
    ["refuses the credentials", () => ({ status: 401, text: "" }), /refused the credentials/],
    ["is lost", () => Promise.reject(new Error("cut")), /no reply from the search cluster/],
  ])("while the cluster %s, records wait and callers may retry", async (title, answer, cause) => {
    const fresh = await cluster.createIndex();
    served.proxy.intercept = answer;
    await logged(add(uri(fresh, "a")), add(uri(fresh, "a")));
    await expect
      .poll(async () => (await applied(add(uri(fresh, "b"))))[0]?.failure)
      .toEqual({ code: "UNAVAILABLE", retryable: true, message: expect.stringMatching(cause) });
    served.proxy.intercept = undefined;
    await flush();
    expect([await read(uri(fresh, "a")), await read(uri(fresh, "b"))], title).toEqual([
      { n: 2 },
      "NOT_FOUND",
    ]);
    expect(await deadLetters(fresh)).toEqual([]);
  });

  test("records are applied once although every third bulk loses its reply", async () => {
    const flaky = await cluster.createIndex();
    let bulks = 0;
    served.proxy.intercept = async (request, forward) => {
      const answer = await forward();
      if (isBulk(request) && ++bulks % 3 === 1) throw new Error("cut");
      return answer;
    };
    const targets = ["a", "b", "c", "d"].map((id) => uri(flaky, id));
    for (let round = 0; round < 5; round++) {
      await logged(...targets.map((target) => add(target)), ...(round === 2 ? [remove(targets[0]!)] : []));
      await flush();
    }
    served.proxy.intercept = undefined;
    expect(await Promise.all(targets.map(read))).toEqual([{ n: 2 }, { n: 5 }, { n: 5 }, { n: 5 }]);
  });

  test("after a crash nothing is doubled, revived or lost", () => survivesACrash(cluster, client));
});

describeOn(["opensearch", "kafka"], "logged writes from Kafka to a search Store", () => {
  const cluster = new Cluster("opensearch");
  const { brokers } = servers.kafka;
  const topic = uniqueName("search");
  afterAll(() => Promise.all([cluster.clean(), dropTopics(brokers, topic)]));
  const client = serve(cluster, (storage) => ({
    stores: {
      search: {
        storage,
        log: { driver: "kafka", brokers, topic, group: topic, partitions: 1, session_timeout: "6s" },
      },
    },
  }));

  test("after a crash nothing is doubled, revived or lost", () => survivesACrash(cluster, client));
});
