// Clients that share no code with the server: the Go program in ./go, and grpcurl.

import { MongoClient } from "mongodb";
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { installGoClient, installGrpcurl } from "../../scripts/servers/grpc-clients.js";
import { run } from "../../scripts/servers/install.js";
import { EMBEDDED, serve, uriOf } from "../http/harness.js";
import { createCertificates } from "../support/certificates.js";
import { dropTopics, stockKafka, withAdmin } from "../support/kafka.js";
import { uniqueName } from "../support/names.js";
import { describeOn, servers } from "../support/servers.js";

const grpc = { port: 0 };
const tokens = [{ token: "secret", scopes: ["read", "write", "admin"] }];

describeOn(["mongodb8", "opensearch", "kafka"], "Sink's clients", () => {
  const name = uniqueName("grpc");
  const mongo = new MongoClient(servers.mongodb8.uri);
  const storage = {
    driver: "mongodb",
    uri: servers.mongodb8.uri,
    internal_database: `${name}-own`,
    timeout: "60s",
  };
  const limits = { max_answer_bytes: "6MiB", request_timeout: "60s" };
  const stores = {
    local: { ...EMBEDDED, log: { driver: "embedded" } },
    mongo: { storage },
    search: { storage: { driver: "opensearch", endpoints: [servers.opensearch.endpoint], namespace: name } },
  };
  const engineSettings = { grpc, stores, limits, lua: { max_time: "30s" } };
  let client, grpcurl, certificates;
  const go = (flags) =>
    run(
      client,
      Object.entries(flags).map(([flag, value]) => `-${flag}=${value}`),
    );
  const places = (tag) => ({
    local: `sink://local/${name}-${tag}`,
    mongo: `sink://mongo/${name}-${tag}`,
    search: `sink://search/${name}-${tag}`,
    "test.skip": "TestOverload|TestRecords",
    "test.timeout": "100s",
  });

  beforeAll(async () => {
    [client, grpcurl] = await Promise.all([installGoClient(), installGrpcurl()]);
    certificates = createCertificates();
  }, 900_000);

  afterAll(async () => {
    certificates?.remove();
    for (const tag of ["own", "engine", "gateway", "log"]) await mongo.db(`${name}-${tag}`).dropDatabase();
    await mongo.close();
    await fetch(`${servers.opensearch.endpoint}/*${name}*?expand_wildcards=all`, { method: "DELETE" });
    await dropTopics(servers.kafka.brokers, name);
  });

  it("get all that they demand from an engine", async () => {
    const { grpcAddress } = await serve(engineSettings);
    expect(await go({ target: grpcAddress, ...places("engine") })).toBe("PASS\n");
  });

  it("and from a gateway, over TLS and with a token", async () => {
    const { url } = await serve({ ...engineSettings, grpc: undefined, http: { tokens } });
    const tls = { cert_file: certificates.certFile, key_file: certificates.keyFile };
    const routes = Object.fromEntries(Object.keys(stores).map((store) => [store, { engines: [url] }]));
    const gateway = await serve({ grpc, limits, stores: routes, http: { tokens, tls } }, { role: "gateway" });
    const access = { target: gateway.grpcAddress, ca: certificates.caFile, token: "secret" };
    expect(await go({ ...access, ...places("gateway") })).toBe("PASS\n");
  });

  it("are told of a metadata field that Sluice did not write, which an Upsert mends", async () => {
    const sluice = await serve({ stores: { mongo: { storage } }, limits });
    await mongo.db(`${name}-log`).collection("foreign").insertOne({ _id: "a", __sink: "x" });
    const uri = `sink://mongo/${name}-log/foreign/s:a`;
    const merge = { uri, action: "merge", program: "add", document: { n: 1 } };
    const failure = { code: "INVALID_ARGUMENT", message: expect.stringContaining('"__sink"') };
    expect([...(await sluice.read(uri)), ...(await sluice.write([merge])).body.results]).toMatchObject([
      { failure },
      { failure },
    ]);
    await sluice.write([{ uri, action: "upsert", document: { n: 1 } }]);
    expect((await sluice.read(uri))[0].document).toEqual({ _id: "a", n: 1 });
  });

  it("are told to send a Scan again when memory is short", async () => {
    const { grpcAddress, services } = await serve({ grpc });
    vi.spyOn(services.admission.memory, "isShort").mockReturnValue(true);
    expect(await go({ target: grpcAddress, local: "sink://local/a", "test.run": "TestOverload" })).toBe(
      "PASS\n",
    );
  });

  it("need no schema: grpcurl finds it by reflection", async () => {
    const sluice = await serve({ grpc, http: { tokens } });
    const call = (flags, ...args) =>
      run(grpcurl, [
        "-plaintext",
        "-H",
        "authorization: Bearer secret",
        ...flags,
        sluice.grpcAddress,
        ...args,
      ]);
    const invoke = async (method, request) => JSON.parse(await call(["-d", JSON.stringify(request)], method));
    expect(await call([], "list")).toMatch(/grpc.health.v1.Health\nsink.v1.Sink/);
    await expect(run(grpcurl, ["-plaintext", sluice.grpcAddress, "list"])).rejects.toThrow("Unauthenticated");
    const address = { uri: uriOf("a") };
    const document = { encoding: "DOCUMENT_ENCODING_JSON", payload: btoa('{"n":1.10}') };
    const operations = [{ address, put: { mode: "WRITE_MODE_CREATE", document } }];
    expect(await invoke("sink.v1.Sink/Write", { completion_mode: 1, operations })).toEqual({
      results: [{ status: "WRITE_STATUS_APPLIED" }],
    });
    expect(await invoke("sink.v1.Sink/Read", { operations: [{ address }] })).toEqual({
      results: [{ status: "READ_STATUS_FOUND", document }],
    });
    expect(await invoke("grpc.health.v1.Health/Check", {})).toEqual({ status: "SERVING" });
  });

  it("leave records and dead letters on Sink's topics, which take effect once each", async () => {
    const { brokers } = servers.kafka;
    const printed = await go({
      target: "127.0.0.1:1",
      mongo: `sink://mongo/${name}-log`,
      "test.run": "TestRecords",
    });
    const [upsert, add, create, dead, remove] = [...printed.matchAll(/^record (\S+) (\S+)$/gm)].map(
      ([, key, value]) => ({
        key,
        value: Buffer.from(value, "base64"),
      }),
    );
    const headers = {
      "sink-source-topic": name,
      "sink-source-partition": "0",
      "sink-source-offset": "0",
      "sink-error": "no luck",
    };
    const producer = stockKafka(brokers).producer();
    onTestFinished(() => producer.disconnect());
    await withAdmin(brokers, (admin) =>
      admin.createTopics({ topics: [name, `${name}.dlq`].map((topic) => ({ topic, numPartitions: 1 })) }),
    );
    await producer.connect();
    await producer.send({ topic: name, messages: [dead, upsert, add, add, create, remove] });
    await producer.send({
      topic: `${name}.dlq`,
      messages: [dead, dead].map((each) => ({ ...each, headers })),
    });
    // Sink's workers have been through the first record.
    const setOffset = () =>
      withAdmin(brokers, (admin) =>
        admin.setOffsets({ groupId: name, topic: name, partitions: [{ partition: 0, offset: "1" }] }),
      );
    await setOffset();
    const settings = {
      limits,
      stores: {
        mongo: { storage, log: { driver: "kafka", brokers, topic: name, group: name, partitions: 1 } },
      },
    };
    const stored = async (sluice) => {
      expect((await sluice.post("/v1/flush", { store: "mongo" })).status).toBe(200);
      return mongo
        .db(`${name}-log`)
        .collection("c")
        .find({}, { projection: { __sink: 0 }, sort: "_id" })
        .toArray();
    };
    const first = await serve(settings);
    expect(await stored(first)).toEqual([{ _id: "a", n: 12 }]);

    const letters = "/v1/dead-letters/mongo";
    expect((await first.get(letters)).body).toMatchObject({
      unreadable: 0,
      dead_letters: [
        { uri: dead.key, topic: name, offset: 0, copies: 2, failure: { message: "Sink: no luck" } },
      ],
    });
    const replay = () => first.post(`${letters}/replay`, { positions: ["0:0", "0:1"] });
    expect([(await replay()).status, (await replay()).status]).toEqual([200, 200]);
    const all = [
      { _id: "a", n: 12 },
      { _id: "dead", n: 5 },
    ];
    expect(await stored(first)).toEqual(all);

    await first.stop();
    await setOffset();
    expect(await stored(await serve(settings))).toEqual(all);
  });
});
