import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { BSON, MongoClient } from "mongodb";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { stringify } from "yaml";
import { spawnSluice } from "../../../scripts/servers/sluice.js";
import { hashOf, rendezvous } from "../../../src/http/gateway/rendezvous.js";
import { grpcClient, serveGrpc, writing } from "../../grpc/harness.js";
import { ADD } from "../../http/harness.js";
import { createCertificates } from "../../support/certificates.js";
import { dropTopics } from "../../support/kafka.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";
import { runSluice, startSluice } from "../../support/sluice-process.js";

/** Counts each id, so that a lost or doubled operation shows. */
const NOTE = "return function(c, i) c = c or {seen = {}} c.seen[i.id] = (c.seen[i.id] or 0) + 1 return c end";
const HEAVY = "return function(c, i) local n = 0 for k = 1, 50000 do n = n + k % 7 end return {n = n} end";
const [SYNC, LOGGED] = ["WAIT_UNTIL_APPLIED", "RETURN_AFTER_ACCEPTED"];
const PARTS = ["part-1", "part-2"];
const WRITER = { authorization: "Bearer writer" };
const tokens = [
  { token: "writer", scopes: ["read", "write", "admin"] },
  { token: "reader", scopes: ["read"] },
];

const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 100 });
const linesOf = (text) => text.match(/^\{.*\}$/gm).map((line) => JSON.parse(line));
const hashedPart = (uri) =>
  rendezvous(
    uri,
    PARTS.map((name) => ({ name, seed: hashOf(name) })),
  ).name;
/** A process that has exited stays listed until whoever inherited it reaps it. */
const running = (pids) =>
  execFileSync("ps", ["-A", "-o", "pid=,stat="], { encoding: "utf8" })
    .split("\n")
    .filter((line) => pids.includes(parseInt(line)) && !line.includes("Z"));

test("an embedded Store is refused at the start", async () => {
  const { code, stderr } = await runSluice(["serve", "--cores", "2", "--port", "0"]);
  expect([code, stderr]).toEqual([1, expect.stringContaining("--cores 2: stores.local.storage is embedded")]);
});

describeOn(["mongodb8", "kafka"], "sluice serve --cores 2", () => {
  const name = uniqueName("cores");
  let sluice, mongo, storage;

  const uriOf = (key) => `sink://main/${name}/notes/s:${key}`;
  const merge = (key, id, program = "note") => ({
    uri: uriOf(key),
    action: "merge",
    program,
    document: { id },
  });
  const added = (key) => ({
    address: { uri: uriOf(key) },
    merge: {
      incomingDocument: { encoding: 2, payload: BSON.serialize({ n: 1 }) },
      luaProgram: { source: Buffer.from(ADD) },
    },
  });
  const get = async (path) => (await sluice.get(path, WRITER)).body;
  const post = (path, body, headers = {}) => sluice.post(path, body, { ...WRITER, ...headers });
  const write = async (completion_mode, operations, headers?) =>
    (await post("/v1/write", { completion_mode, operations }, headers)).body.results;
  const flush = () =>
    eventually(async () => expect((await post("/v1/flush", { store: "main" })).status).toBe(200));
  const seen = async (key) => (await mongo.db(name).collection("notes").findOne({ _id: key }))?.seen ?? {};
  const partsThatLogged = (message) =>
    linesOf(sluice.output).flatMap(({ msg, part }) => (msg === message && part) || []);
  const bothConsume = () =>
    eventually(async () => {
      const { partitions } = await get("/v1/actors/partitions");
      expect([...new Set(partitions.map(({ process }) => process))].sort()).toEqual(PARTS);
    });
  /** For each key, the parts whose actors folded the operations that `act` brought. */
  async function foldedIn(keys, act) {
    const list = async () => (await get("/v1/actors?limit=1000")).actors;
    const before = new Map((await list()).map((actor) => [actor.uri + actor.process, actor.operations]));
    await act();
    const worked = (await list()).filter((a) => a.operations > (before.get(a.uri + a.process) ?? 0));
    return keys.map((key) => worked.filter(({ uri }) => uri === uriOf(key)).map(({ process }) => process));
  }

  beforeAll(async () => {
    storage = { driver: "mongodb", uri: servers.mongodb8.uri, internal_database: `${name}_internal` };
    const log = {
      driver: "kafka",
      brokers: servers.kafka.brokers,
      topic: name,
      group: name,
      session_timeout: "3s",
    };
    mongo = await MongoClient.connect(servers.mongodb8.uri);
    sluice = await startSluice({
      args: ["--cores", "2"],
      config: {
        http: { tokens },
        grpc: { port: 0 },
        stores: { main: { storage, log } },
        programs: "programs",
        bundle: { max_time: "200ms" },
      },
      files: { "programs/note.lua": NOTE, "programs/heavy.lua": HEAVY },
    });
    await bothConsume();
  });

  afterAll(async () => {
    await sluice?.stop();
    await Promise.all([name, `${name}_internal`].map((database) => mongo.db(database).dropDatabase()));
    await Promise.all([mongo.close(), dropTopics(servers.kafka.brokers, name)]);
  });

  test("hot documents that all hash to one part are spread over both", async () => {
    const keys = Array.from({ length: 200 }, (_, index) => `heavy${index}`)
      .filter((key) => hashedPart(uriOf(key)) === "part-1")
      .slice(0, 16);
    const writeAll = () =>
      write(
        SYNC,
        keys.map((key) => merge(key, "x", "heavy")),
      );
    let stopped = false;
    // A part is relieved only while it is busy, so each commit must bring far more Lua than it takes a slow MongoDB.
    // Yet its queue must be done within three seconds, or a moved document is taken to have work there, and moves back.
    const load = Array.from({ length: 6 }, async () => {
      while (!stopped) await writeAll();
    });
    await eventually(async () => {
      const { text } = await sluice.get("/metrics", WRITER);
      expect(Number(/address_moves_total\{.*"balance".*\} (\d+)/.exec(text)[1])).toBeGreaterThan(5);
    }).finally(() => (stopped = true));
    await Promise.all(load);
    const parts = (await foldedIn(keys, writeAll)).flat();
    expect(parts).toHaveLength(16);
    for (const part of PARTS) expect(parts.filter((one) => one === part).length).toBeGreaterThan(4);
  });

  test("a hot document folds in one actor, through HTTP, gRPC and the Log at once", async () => {
    const keys = Array.from({ length: 12 }, (_, index) => `hot${index}`);
    const { call } = grpcClient(/gRPC is on (\S+)/.exec(sluice.output)[1]);
    const overGrpc = writing(...keys.map((key) => added(key)));
    const parts = await eventually(async () => {
      const found = await foldedIn(keys, async () => {
        await write(
          LOGGED,
          keys.map((key) => merge(key, "logged")),
        );
        await write(
          SYNC,
          keys.map((key) => merge(key, "sync")),
        );
        const { frames } = await call("Write", overGrpc, { headers: WRITER });
        expect(frames.flatMap(({ results }) => results.map(({ status }) => status))).toEqual(
          keys.map(() => "WRITE_STATUS_APPLIED"),
        );
        await flush();
      });
      expect(found.map(({ length }) => length)).toEqual(keys.map(() => 1));
      return found.flat();
    });
    expect(PARTS).toEqual(expect.arrayContaining(parts));
    const { process } = await get(`/v1/actors/address?uri=${uriOf(keys[0])}`);
    expect(PARTS).toContain(process);
  });

  test("one /metrics has every part, and counts each request once", async () => {
    const { text } = await sluice.get("/metrics", WRITER);
    const partsOf = (metric) => [
      ...new Set(
        [...text.matchAll(new RegExp(`^sluice_${metric}\\{.*part="([^"]+)"`, "gm"))].map(([, part]) => part),
      ),
    ];
    expect(partsOf("operations_per_commit_bucket")).toEqual(PARTS);
    expect(partsOf("memory_budget_bytes")).toEqual(["front", ...PARTS]);
    expect(partsOf("http_request_duration_seconds_count")).toEqual(["front"]);
    expect(text.match(/^# TYPE sluice_commits_total counter$/gm)).toHaveLength(1);
  });

  test("tokens hold at the front, and none of them opens a part", async () => {
    const body = { completion_mode: SYNC, operations: [merge("guarded", "x")] };
    expect((await sluice.post("/v1/write", body)).status).toBe(401);
    expect((await post("/v1/write", body, { authorization: "Bearer reader" })).status).toBe(403);
    const urls = linesOf(sluice.output).flatMap(({ msg, part, url }) =>
      msg === "Started" && part ? url : [],
    );
    expect(urls).toEqual(PARTS.map(() => expect.stringMatching(/^http:\/\/127\.0\.0\.1:/)));
    for (const url of urls) {
      for (const headers of [{}, WRITER])
        expect((await fetch(`${url}/v1/actors`, { headers })).status).toBe(401);
    }
  });

  test("keyed requests, writers and dead letters work as in one process", async () => {
    const keys = ["a", "b", "c", "d"];
    const keyed = () =>
      write(
        SYNC,
        keys.map((key) => merge(key, "keyed")),
        { "idempotency-key": "once" },
      );
    await keyed();
    await keyed();
    const { epoch, next_sequence } = (await post("/v1/writers", { writer_id: "w", store: "main" })).body;
    const batch = { epoch, sequence: next_sequence, operations: keys.map((key) => merge(key, "writer")) };
    await post("/v1/writers/w/records", batch);
    expect((await post("/v1/writers/w/records", batch)).body.duplicate).toBe(true);
    await write(LOGGED, [{ uri: uriOf("late"), action: "replace", document: { seen: { replayed: 1 } } }]);
    await flush();
    await write(SYNC, [merge("late", "first")]);
    expect((await post("/v1/dead-letters/main/replay", { all: true })).status).toBe(200);
    await flush();
    expect(await Promise.all(keys.map(seen))).toEqual(keys.map(() => ({ keyed: 1, writer: 1 })));
    expect(await seen("late")).toEqual({ replayed: 1 });
    expect((await post("/v1/partitions/resume", { store: "main", partition: 0 })).status).toBe(409);
  });

  test("SIGHUP reloads every part, and a part leaves SIGTERM to its front", async () => {
    const { parts } = sluice;
    process.kill(parts[0], "SIGTERM");
    sluice.signal("SIGHUP");
    await eventually(() => expect(partsThatLogged("Reloaded").sort()).toEqual(PARTS));
    const { programs } = await get("/v1/programs");
    expect(programs.filter(({ name }) => name === "note").map(({ process }) => process)).toEqual(PARTS);
    expect((await post("/v1/reload")).body).toEqual({ changed: [] });
    expect(sluice.parts).toEqual(parts);
  });

  test("a killed part is restarted and SIGTERM drains them all, with nothing lost or doubled", async () => {
    const keys = Array.from({ length: 8 }, (_, index) => `load${index}`);
    const told = new Map();
    let stopped = false;
    const load = [SYNC, LOGGED].map(async (mode) => {
      for (let round = 0; !stopped; round++) {
        const id = `${mode[0]}${round}`;
        const results = await write(
          mode,
          keys.map((key) => merge(key, id)),
        );
        keys.forEach((key, at) => told.set(`${key} ${id}`, results[at]));
        await new Promise((resolve) => setTimeout(resolve, 20));
      }
    });
    await eventually(() => expect(told.size).toBeGreaterThan(100));
    // The new life must not read this.
    writeFileSync(join(sluice.folder, "sluice.yaml"), "stores: [");
    process.kill(sluice.parts[0], "SIGKILL");
    await eventually(() => expect(partsThatLogged("Started")).toHaveLength(3));
    await bothConsume();
    stopped = true;
    await Promise.all(load);
    await flush();
    expect((await sluice.get("/metrics", WRITER)).text).toMatch(/^sluice_part_restarts_total\{.*\} 1$/m);

    const { parts } = sluice;
    const last = write(
      SYNC,
      Array.from({ length: 200 }, () => merge("last", "x", "heavy")),
    );
    await eventually(async () =>
      expect((await get(`/v1/actors/address?uri=${uriOf("last")}`)).state).not.toBe("passive"),
    );
    expect(await sluice.kill("SIGTERM")).toEqual({ code: 0, signal: null });
    expect(new Set((await last).map(({ status }) => status))).toEqual(new Set(["APPLIED"]));
    expect([partsThatLogged("Stopped").sort(), running(parts)]).toEqual([PARTS, []]);

    const stored = Object.fromEntries(await Promise.all(keys.map(async (key) => [key, await seen(key)])));
    const wrong = [...told].filter(([what, { failure }]) => {
      const [key, id] = what.split(" ");
      const allowed = failure?.outcome_unknown ? [0, 1] : [failure ? 0 : 1];
      return !allowed.includes(stored[key][id] ?? 0);
    });
    expect(wrong).toEqual([]);
  });

  test("an engine with TLS serves a gateway, which names its parts, and they die with it", async () => {
    const { caFile, certFile, keyFile, remove } = createCertificates();
    onTestFinished(remove);
    const file = join(dirname(caFile), "sluice.yaml");
    const http = { tokens, tls: { cert_file: certFile, key_file: keyFile } };
    writeFileSync(file, stringify({ http, stores: { main: { storage } } }));
    const args = ["serve", "--role", "engine", "--cores", "2", "--port", "0", "--config", file];
    const { child, printed, exited } = spawnSluice(args, {});
    onTestFinished(() => void child.kill("SIGKILL"));
    const url = await eventually(() => /listening on (https:\S+)/.exec(printed.stdout)[1]);
    const settings = {
      stores: { main: { engines: [url] } },
      gateway: { token: "writer", tls: { ca_file: caFile } },
    };
    const gateway = await serveGrpc(settings, { role: "gateway" });
    const ask = async (path) => (await fetch(gateway.url + path)).text();

    const uri = uriOf("relayed");
    const { frames } = await gateway.call("Write", writing(added("relayed")));
    expect(frames).toMatchObject([{ results: [{ status: "WRITE_STATUS_APPLIED" }] }]);
    const address = await ask(`/v1/actors/address?uri=${uri}&document=true`);
    const holder = `${url}/${hashedPart(uri)}`;
    expect(JSON.parse(address)).toMatchObject({ process: holder, live_in: [holder], document: { n: 1 } });
    expect(address.match(/"live_in"/g)).toHaveLength(1);
    const { processes } = JSON.parse(await ask("/v1/actors/stores/main"));
    expect(processes.map(({ process }) => process)).toEqual(PARTS.map((part) => `${url}/${part}`));

    const pids = linesOf(printed.stderr).flatMap(({ msg, part, pid }) =>
      msg === "Started" && part ? pid : [],
    );
    expect(running(pids)).toHaveLength(2);
    child.kill("SIGKILL");
    await exited;
    await eventually(() => expect(running(pids)).toEqual([]));
  });

  test("what keeps the parts from starting is said once", async () => {
    const options = { args: ["--cores", "2"], files: { "programs/broken.lua": "return (" } };
    const starting = startSluice({
      ...options,
      config: { stores: { main: { storage } }, programs: "programs" },
    });
    const { message } = await starting.catch((error) => error);
    expect(message.match(/^sluice: .*broken/gm)).toHaveLength(1);
  });
});
