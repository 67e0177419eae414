import { MongoClient } from "mongodb";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { elapse } from "../support/elapse.js";
import { dropTopics } from "../support/kafka.js";
import { uniqueName } from "../support/names.js";
import { describeOn, servers } from "../support/servers.js";
import { startSluice } from "../support/sluice-process.js";

/** Counts each id, so that a lost or doubled operation shows. */
const NOTE = "return function(c, i) c = c or {seen = {}} c.seen[i.id] = (c.seen[i.id] or 0) + 1 return c end";
const TRANSIENT = ["UNAVAILABLE", "DEADLINE_EXCEEDED", "CONFLICT", "RESOURCE_EXHAUSTED"];

describeOn(["mongodb8", "kafka"], "a gateway, two engines and two workers", () => {
  const name = uniqueName("cluster");
  const started = [];
  let gateway, engines, workers;

  const uriOf = (key) => `sink://main/${name}/notes/s:${key}`;
  const note = (key, id) => ({ uri: uriOf(key), action: "merge", program: "note", document: { id } });
  const write = (completion_mode, operations) => gateway.post("/v1/write", { completion_mode, operations });
  const flush = () =>
    expect.poll(async () => (await gateway.post("/v1/flush", { store: "main" })).status).toBe(200);
  const partitions = async () => (await gateway.get("/v1/actors/stores/main/partitions")).body.partitions;
  const holders = async () => [...new Set((await partitions()).map(({ process }) => process))].sort();
  const urls = (processes) => processes.map(({ url }) => url).sort();

  async function start(role, main, more = {}) {
    const config = { stores: { main }, programs: "programs", bundle: { max_time: "200ms" }, ...more };
    const sluice = await startSluice({
      config,
      args: ["--role", role],
      files: { "programs/note.lua": NOTE },
    });
    started.push(sluice);
    return sluice;
  }

  beforeAll(async () => {
    const main = {
      storage: { driver: "mongodb", uri: servers.mongodb8.uri, internal_database: `${name}_internal` },
      log: {
        driver: "kafka",
        brokers: servers.kafka.brokers,
        topic: name,
        group: name,
        session_timeout: "3s",
      },
    };
    [engines, workers] = await Promise.all([
      Promise.all([1, 2].map(() => start("engine", main, { shutdown: { delay: "1s" } }))),
      Promise.all([1, 2].map(() => start("worker", main))),
    ]);
    gateway = await start(
      "gateway",
      { engines: urls(engines), workers: urls(workers) },
      { gateway: { probe_interval: "100ms" } },
    );
    await vi.waitFor(async () => expect(await holders()).toEqual(urls(workers)), {
      timeout: 60_000,
      interval: 200,
    });
  });

  afterAll(async () => {
    await Promise.all(started.map((sluice) => sluice.stop()));
    const client = await MongoClient.connect(servers.mongodb8.uri);
    await Promise.all([name, `${name}_internal`].map((database) => client.db(database).dropDatabase()));
    await Promise.all([client.close(), dropTopics(servers.kafka.brokers, name)]);
  });

  /** Callers in both modes that never resend, and note what they were told of each id. */
  function startLoad(prefix) {
    const told = new Map();
    const keys = Array.from({ length: 32 }, (_, index) => `${prefix}${index}`);
    const acknowledged = { APPLIED: 0, ACCEPTED: 0 };
    const codes = new Set();
    let running = true;
    async function call(mode) {
      while (running) {
        const ids = Array.from({ length: 5 }, (_, index) => told.size + index);
        for (const id of ids) told.set(`id${id}`, "unknown");
        const answer = await write(
          mode,
          ids.map((id) => note(keys[id % keys.length], `id${id}`)),
        ).catch(() => undefined);
        for (const [index, id] of answer ? ids.entries() : []) {
          const { status, failure } = answer.body.results?.[index] ?? { failure: answer.body };
          if (failure) codes.add(failure.code);
          else acknowledged[status]++;
          told.set(`id${id}`, !failure ? "done" : failure.outcome_unknown ? "unknown" : "refused");
        }
        // Paces the callers, which also keeps the documents small.
        await elapse(answer ? 25 : 200);
      }
    }
    const callers = ["WAIT_UNTIL_APPLIED", "RETURN_AFTER_ACCEPTED"].flatMap((mode) => [
      call(mode),
      call(mode),
      call(mode),
    ]);
    return {
      async progress() {
        const before = { ...acknowledged };
        await expect
          .poll(() =>
            Math.min(acknowledged.APPLIED - before.APPLIED, acknowledged.ACCEPTED - before.ACCEPTED),
          )
          .toBeGreaterThan(50);
      },
      async check() {
        running = false;
        await Promise.all(callers);
        await flush();
        const { results } = (await gateway.post("/v1/read", { uris: keys.map(uriOf) })).body;
        const seen = Object.assign({}, ...results.map(({ document }) => document.seen));
        const allowed = { done: [1], refused: [0], unknown: [0, 1] };
        expect([...told].filter(([id, outcome]) => !allowed[outcome].includes(seen[id] ?? 0))).toEqual([]);
        expect(TRANSIENT).toEqual(expect.arrayContaining([...codes]));
        return [...told.values()];
      },
    };
  }

  test("receipts, flush, writers, dead letters and inspection work through the gateway", async () => {
    const missing = { uri: uriOf("missing"), action: "replace", document: {} };
    const { results } = (await write("RETURN_AFTER_ACCEPTED", [note("one", "a"), missing])).body;
    const { epoch, next_sequence: sequence } = (
      await gateway.post("/v1/writers", { writer_id: "w", store: "main" })
    ).body;
    const publish = () =>
      gateway.post("/v1/writers/w/records", { epoch, sequence, operations: [note("one", "b")] });
    const { offsets } = (await publish()).body;
    expect((await publish()).body).toEqual({ offsets, duplicate: true });
    expect((await gateway.post("/v1/writers/w/close", { epoch })).status).toBe(200);
    await flush();

    const receipts = await Promise.all(results.map(({ receipt }) => gateway.get(`/v1/receipts/${receipt}`)));
    expect(receipts.map(({ body }) => body.status)).toEqual(["APPLIED", "DEAD_LETTERED"]);
    expect((await gateway.get(`/v1/documents/main/${name}/notes/s:one`)).body.seen).toEqual({ a: 1, b: 1 });
    expect(urls(workers)).toContain(
      (await gateway.get(`/v1/actors/address?uri=${uriOf("one")}`)).body.process,
    );
    expect((await gateway.get("/v1/actors?kind=partition")).body.actors).toHaveLength(4);
    const scraped = (await Promise.all(workers.map((worker) => worker.get("/metrics"))))
      .map(({ text }) => text)
      .join("");
    expect(scraped.match(/^sluice_partition_lag\{.*\} 0$/gm)).toHaveLength(4);

    expect((await gateway.get("/v1/dead-letters/main")).body.dead_letters).toHaveLength(1);
    await write("WAIT_UNTIL_APPLIED", [{ ...missing, action: "create", document: { old: true } }]);
    expect((await gateway.post("/v1/dead-letters/main/replay", { all: true })).body.replayed).toBe(1);
    await flush();
    expect((await gateway.get(`/v1/documents/main/${name}/notes/s:missing`)).body).toEqual({
      _id: "missing",
    });
  });

  test("SIGTERM under load costs no operation, and each exits 0", async () => {
    const load = startLoad("drained");
    await load.progress();
    const exits = await Promise.all([engines[0], workers[0]].map((sluice) => sluice.kill("SIGTERM")));
    expect(exits.map(({ code }) => code)).toEqual([0, 0]);
    await load.progress();
    expect(await load.check()).not.toContain("unknown");
    expect(await holders()).toEqual([workers[1].url]);
    await Promise.all([engines[0].start(), workers[0].start()]);
  });

  test("each is killed under load, and nothing is lost or doubled", { timeout: 300_000 }, async () => {
    const load = startLoad("killed");
    for (const victims of [
      [engines[0], workers[1]],
      [engines[1], workers[0]],
    ]) {
      await load.progress();
      await Promise.all(victims.map((sluice) => sluice.kill()));
      await load.progress();
      await Promise.all(victims.map((sluice) => sluice.start()));
      await expect.poll(holders).toEqual(urls(workers));
    }
    await gateway.kill();
    await gateway.start();
    await load.progress();
    expect(await load.check()).toContain("unknown");
  });
});
