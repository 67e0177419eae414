import kafkajs from "kafkajs";
import { afterAll, beforeAll, beforeEach, expect, it } from "vitest";
import { launchKafka } from "../../../scripts/servers/kafka.js";
import { DEFAULT_LOG_SETTINGS } from "../../../src/actors/ports/log-settings.js";
import { LogTopics } from "../../../src/actors/topics/log-topics.js";
import type { KafkaLogOptions } from "../../../src/mailboxes/kafka/kafka-options.js";
import { elapse } from "../../support/elapse.js";
import { createCertificates } from "../../support/certificates.js";
import { testEnvironment } from "../../support/environment.js";
import { withAdmin } from "../../support/kafka.js";
import { uniqueName } from "../../support/names.js";
import { describeOn } from "../../support/servers.js";
import { createTopic, openLog } from "./kafka-fixture.js";
import { startTokenEndpoint } from "./token-endpoint.js";
import { must, numbered, put, readAll, Reader, records, valuesOf } from "../log-probes.js";

const USER = { username: "sluice", password: "a-very-secret-word" };

describeOn(["kafka"], "the Kafka Log on a secured cluster of two", () => {
  let certificates: ReturnType<typeof createCertificates>;
  let kafka: Awaited<ReturnType<typeof launchKafka>>;
  let topic: string;

  beforeAll(async () => {
    certificates = createCertificates();
    const properties = {
      "auto.create.topics.enable": true,
      "default.replication.factor": 2,
      "log.cleanup.policy": "compact",
      "listener.name.ssl.ssl.client.auth": "required",
      "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
      "super.users": "User:ANONYMOUS",
      "allow.everyone.if.no.acl.found": true,
      "broker.heartbeat.interval.ms": 500,
      "broker.session.timeout.ms": 5000,
    };
    kafka = await launchKafka({ brokers: 2, tls: certificates, sasl: USER, properties });
  });
  afterAll(async () => {
    await kafka?.stop();
    certificates.remove();
  });
  beforeEach(() => void (topic = uniqueName("topic")));

  const scram = { mechanism: "scram-sha-256", ...USER } as const;
  const overTls = (sasl: KafkaLogOptions["sasl"]) => ({
    brokers: kafka.saslTlsBrokers,
    tls: { ca: certificates.ca },
    sasl,
  });

  it.each<[string, () => KafkaLogOptions]>([
    [
      "TLS with a client certificate",
      () => ({
        brokers: kafka.tlsBrokers,
        tls: { ca: certificates.ca, cert: certificates.cert, key: certificates.key },
      }),
    ],
    ["PLAIN over TLS", () => overTls({ ...USER, mechanism: "plain" })],
    ["SCRAM-SHA-512 over TLS", () => overTls({ ...USER, mechanism: "scram-sha-512" })],
    ["SCRAM-SHA-256", () => ({ brokers: kafka.saslBrokers, sasl: scram })],
  ])("creates, appends, consumes and commits with %s", async (_, options) => {
    const log = await openLog(options());
    await must(log.ensureTopic({ name: topic, partitions: 2, replicationFactor: 2 }));
    const reader = new Reader(log, topic, topic);
    for (const partition of [0, 1]) {
      const tap = (await reader.tap(partition)).start(0);
      await put(log, topic, partition, "a");
      await expect.poll(() => tap.values).toEqual(["a"]);
      await tap.assignment.commit(1);
    }
    expect(await log.committed(topic, topic)).toEqual([1, 1]);
  });

  it.each<[string, () => KafkaLogOptions, RegExp]>([
    [
      "a wrong PLAIN password",
      () => overTls({ ...USER, mechanism: "plain", password: "secret-2" }),
      /password/,
    ],
    ["a wrong SCRAM password", () => overTls({ ...scram, password: "secret-2" }), /password/],
    ["no SASL", () => ({ brokers: kafka.saslBrokers }), /need sasl/],
    ["SASL on a plain listener", () => ({ brokers: kafka.brokers, sasl: scram }), /does not use SASL/],
    ["no TLS", () => ({ brokers: kafka.tlsBrokers, requestTimeoutMs: 3000 }), /need tls/],
    ["TLS on a plain listener", () => ({ brokers: kafka.brokers, tls: {} }), /use TLS/],
    ["an unknown authority", () => ({ ...overTls(scram), tls: {} }), /certificate/],
    [
      "another host's name",
      () => ({ ...overTls(scram), tls: { ca: certificates.ca, servername: "x.test" } }),
      /x\.test/,
    ],
    [
      "no client certificate",
      () => ({ brokers: kafka.tlsBrokers, tls: { ca: certificates.ca } }),
      /certificate/,
    ],
  ])("names the cause of %s, and no secret", async (_, options, cause) => {
    const environment = testEnvironment();
    const failure = await (await openLog(options(), environment)).describe(topic);
    expect(failure).toMatchObject({
      code: "UNAVAILABLE",
      retryable: true,
      message: expect.stringMatching(cause),
    });
    expect(JSON.stringify([failure, environment.logged])).not.toContain("secret");
  });

  it("with OAUTHBEARER shares one token among its connections", async () => {
    const endpoint = await startTokenEndpoint();
    const log = await openLog(overTls(endpoint.sasl));
    await must(log.ensureTopic({ name: topic, partitions: 1, replicationFactor: 2 }));
    const tap = (await new Reader(log, topic, topic).tap()).start(0);
    await put(log, topic, 0, "a");
    await expect.poll(() => tap.values).toEqual(["a"]);
    expect(endpoint.issued).toBe(1);
  });

  it("renews an OAuth token on open connections", async () => {
    await createTopic(kafka.brokers, topic);
    // kafkajs authenticates again 10 s before a token ends, so these connections do so every 2 s.
    const endpoint = Object.assign(await startTokenEndpoint(), { lifeSeconds: 12, expiresIn: 2 });
    const log = await openLog({ brokers: kafka.saslBrokers, sasl: endpoint.sasl });
    const tap = (await new Reader(log, topic, topic).tap()).start(0);
    let count = 0;
    while (endpoint.issued < 3) {
      await put(log, topic, 0, String(count++));
      await elapse(100); // paces the appends
    }
    await expect.poll(() => tap.values).toEqual(numbered(count));
  });

  it.each([
    ["a wrong secret", { clientSecret: "secret-2" }, {}, /answered HTTP 401 \(invalid_client\)/],
    ["a wrong scope", { scope: "other" }, {}, /refused the OAuth token.*insufficient_scope/],
    ["an expired token", {}, { lifeSeconds: -1 }, /refused the OAuth token.*invalid_token/],
    ["an endpoint that is down", {}, { down: true }, /token endpoint .* answered HTTP 503/],
  ])("names %s as the cause each time, and recovers where it passes", async (_, wrong, trouble, cause) => {
    const endpoint = Object.assign(await startTokenEndpoint(), trouble);
    const environment = testEnvironment();
    const log = await openLog(
      { brokers: kafka.saslBrokers, sasl: { ...endpoint.sasl, ...wrong } },
      environment,
    );
    for (let attempt = 0; attempt < 3; attempt++) {
      const failure = await log.describe(topic);
      expect(failure).toMatchObject({ code: "UNAVAILABLE", message: expect.stringMatching(cause) });
      expect(JSON.stringify([failure, environment.logged])).not.toMatch(/secret[-:]|eyJ/);
    }
    if (Object.keys(trouble).length === 0) return;
    Object.assign(endpoint, { down: false, lifeSeconds: 3600 });
    await expect.poll(() => log.describe(topic)).toMatchObject({ code: "NOT_FOUND" });
  });

  it("creates a topic with the broker's count of replicas, but never with its compaction", async () => {
    const log = await openLog({ brokers: kafka.brokers });
    const spec = { name: topic, partitions: 1, replicationFactor: undefined, keepsEveryRecord: true };
    expect(await log.ensureTopic(spec)).toMatchObject({ retentionMs: 604_800_000 });
    expect(await put(log, topic, 0, "a")).toEqual([0]);
    const { topics } = await withAdmin(kafka.brokers, (admin) =>
      admin.fetchTopicMetadata({ topics: [topic] }),
    );
    expect(topics[0]!.partitions[0]!.replicas).toHaveLength(2);
  });

  it("warns once of a topic with fewer replicas than must be in sync", async () => {
    await createTopic(kafka.brokers, topic, { replicas: [0], config: { "min.insync.replicas": "2" } });
    const environment = testEnvironment();
    const log = await openLog({ brokers: kafka.brokers }, environment);
    for (let look = 0; look < 2; look++)
      await must(log.ensureTopic({ name: topic, partitions: 1, replicationFactor: undefined }));
    expect(JSON.stringify(environment.logged).match(/fewer replicas/g)).toHaveLength(1);
  });

  it("refuses a Log whose topic or dead-letter topic is compacted, until both are mended", async () => {
    const names = [topic, `${topic}.dlq`];
    const config = { "cleanup.policy": "compact,delete" };
    for (const name of names) await createTopic(kafka.brokers, name, { config });
    const log = await openLog({ brokers: kafka.brokers });
    const topics = new LogTopics(log, { ...DEFAULT_LOG_SETTINGS, topic, group: topic }, testEnvironment());
    await must(topics.open());
    for (const name of names) {
      const message = expect.stringContaining(`topic ${name} is compacted`);
      expect(topics.failure).toMatchObject({ message });
      expect(await log.append(name, 0, records("a"))).toMatchObject({
        offsets: [],
        uncertain: 0,
        failure: { retryable: true, message },
      });
      const configEntries = [{ name: "cleanup.policy", value: "delete" }];
      const resources = [{ type: kafkajs.ConfigResourceTypes.TOPIC, name, configEntries }];
      await withAdmin(kafka.brokers, (admin) => admin.alterConfigs({ validateOnly: false, resources }));
      await expect.poll(() => topics.refresh().then(() => log.refusal?.(name))).toBeUndefined();
      expect(await put(log, name, 0, "b")).toEqual([0]);
    }
    expect(topics.failure).toBeUndefined();
  });

  it("creates no topic by accident, though the broker would", async () => {
    const log = await openLog({ brokers: kafka.brokers });
    const reader = new Reader(log, "group", topic);
    await Promise.all([log.describe(topic), log.append(topic, 0, records("a")), log.read(topic, 0, 0, 1)]);
    await expect.poll(() => reader.membership.failure?.code).toBe("NOT_FOUND");
    await createTopic(kafka.brokers, `${topic}-later`);
    expect(await withAdmin(kafka.brokers, (admin) => admin.listTopics())).not.toContain(topic);
  });

  it("outlives an error that no retry mends, and consumes once it is put right", async () => {
    await createTopic(kafka.brokers, topic);
    const grant = (resourceType: kafkajs.AclResourceTypes, principal: string) => {
      const rule = {
        resourceType,
        principal,
        resourceName: topic,
        resourcePatternType: kafkajs.ResourcePatternTypes.LITERAL,
        host: "*",
        operation: kafkajs.AclOperationTypes.READ,
        permissionType: kafkajs.AclPermissionTypes.ALLOW,
      };
      return withAdmin(kafka.brokers, (admin) => admin.createAcls({ acl: [rule] }));
    };
    await grant(kafkajs.AclResourceTypes.GROUP, "User:other");
    await grant(kafkajs.AclResourceTypes.TOPIC, "User:sluice");
    const log = await openLog({ brokers: kafka.saslBrokers, sasl: scram });
    await expect
      .poll(() => log.append(topic, 0, records("a")))
      .toMatchObject({ uncertain: 0, failure: { retryable: true, message: expect.stringContaining("ACL") } });
    expect(await log.ensureTopic({ name: topic, partitions: 1, replicationFactor: 1 })).toMatchObject({
      partitions: 1,
    });

    const reader = new Reader(log, topic, topic);
    await expect.poll(() => reader.membership.failure?.message).toContain("ACL on the group");
    await grant(kafkajs.AclResourceTypes.GROUP, "User:sluice");
    await reader.tap();
    expect(reader.membership.failure).toBeUndefined();
  });

  /** Appends from several callers until `event` is over, and expects each record once, at its offset. */
  async function appendThrough(event: () => Promise<unknown>): Promise<void> {
    const log = await openLog({ brokers: kafka.brokers.toReversed() });
    const tap = (await new Reader(log, topic, topic).tap()).start(0);
    const acknowledged: string[] = [];
    let next = 0;
    let stopAt = Infinity;
    const callers = [1, 2, 3].map(async () => {
      while (next < stopAt) {
        const value = String(next++);
        acknowledged[(await put(log, topic, 0, value))[0]!] = value;
        await elapse(5); // paces the callers
      }
    });
    await expect.poll(() => acknowledged.length).toBeGreaterThan(10);
    await event();
    stopAt = next + 10;
    await Promise.all(callers);
    expect(acknowledged).toEqual(numbered(next));
    expect(valuesOf(await readAll(log, topic))).toEqual(acknowledged);
    await expect.poll(() => tap.values).toEqual(acknowledged);
  }

  it("loses and repeats nothing when a partition's leader moves", async () => {
    await createTopic(kafka.brokers, topic, { replicas: [0] });
    await appendThrough(() =>
      withAdmin(kafka.brokers, async (admin) => {
        await admin.alterPartitionReassignments({
          topics: [{ topic, partitionAssignment: [{ partition: 0, replicas: [1] }] }],
        });
        await expect
          .poll(
            async () =>
              (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0]!.partitions[0]!.leader,
          )
          .toBe(1);
      }),
    );
  });

  it("loses and repeats nothing when the leader is killed", async () => {
    await createTopic(kafka.brokers, topic, { replicas: [1, 0] });
    await appendThrough(() => kafka.nodes[1]!.process.kill());
  });
});
