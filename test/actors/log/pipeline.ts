import { MongoClient } from "mongodb";
import type { TestContext } from "vitest";
import { waitFor } from "../../../scripts/servers/wait-for.js";
import type { LetterJson } from "../../../src/service/dead-letters.js";
import type { PartitionJson } from "../../../src/service/partitions.js";
import { openKafkaLog } from "../../support/drivers.js";
import type { Log } from "../../../src/mailboxes/log.js";
import { must } from "../../mailboxes/log-probes.js";
import { testEnvironment } from "../../support/environment.js";
import { dropTopics } from "../../support/kafka.js";
import { uniqueName } from "../../support/names.js";
import { servers } from "../../support/servers.js";
import { type SluiceProcess, startSluice } from "../../support/sluice-process.js";

const PROGRAMS = {
  add: "return function(c, i) c = c or {} c.n = (c.n or 0) + i.n return c end",
  push: "return function(c, i) c = c or {} c.list = c.list or json.array() table.insert(c.list, i.item) return c end",
  slow: "return function(c, i) for _ = 1, 100000 do end c = c or {} c.n = (c.n or 0) + i.n return c end",
};

export interface Result {
  readonly status: string;
  readonly receipt?: string;
  readonly failure?: {
    readonly code: string;
    readonly retryable: boolean;
    readonly outcome_unknown?: boolean;
  };
}

export interface Route {
  readonly mongoPort?: number;
  readonly brokers?: readonly string[];
  readonly log?: object;
}

export interface WorkerOptions extends Route {
  /** It commits no offset after its first, so a kill falls between the Store's commit and the offset's. */
  readonly holdsOffsets?: boolean;
}

/** What the tests of one file share: a database, an engine that takes their writes, and clients to look with. */
export class Site {
  readonly name = uniqueName("faults");
  readonly mongo = new MongoClient(servers.mongodb8.uri);
  log!: Log;
  engine!: SluiceProcess;

  /** Each test has a Store of its own, so that they can overlap. */
  async start(stores: readonly string[]): Promise<void> {
    this.log = await must(openKafkaLog({ ...servers.kafka, requestTimeoutMs: 60_000 }, testEnvironment()));
    const config = { stores: Object.fromEntries(stores.map((store) => [store, this.storeConfig(store)])) };
    this.engine = await startSluice({ config, args: ["--role", "engine"] });
  }

  storeConfig(
    store: string,
    { mongoPort = servers.mongodb8.port, brokers = servers.kafka.brokers, log }: Route = {},
  ) {
    const topic = `${this.name}-${store}`;
    return {
      storage: {
        driver: "mongodb",
        uri: `mongodb://127.0.0.1:${mongoPort}/?directConnection=true`,
        internal_database: `${this.name}-internal`,
      },
      log: { driver: "kafka", brokers, topic, group: topic, partitions: 1, request_timeout: "60s", ...log },
    };
  }

  async stop(): Promise<void> {
    await Promise.all([this.engine?.stop(), this.log?.close()]);
    await dropTopics(servers.kafka.brokers, this.name);
    for (const database of [this.name, `${this.name}-internal`]) await this.mongo.db(database).dropDatabase();
    await this.mongo.close();
  }
}

/** One Store with its Log, its collection and its workers. */
export class Pipeline {
  readonly topic: string;
  /** Takes the writes. */
  front: SluiceProcess;
  readonly #site: Site;
  readonly #context: TestContext;

  constructor(
    site: Site,
    readonly store: string,
    context: TestContext,
  ) {
    this.#site = site;
    this.#context = context;
    this.topic = `${site.name}-${store}`;
    this.front = site.engine;
  }

  uri(key: string): string {
    return `sink://${this.store}/${this.#site.name}/${this.store}/s:${key}`;
  }

  operation(action: string, key: string, document?: object): object {
    return { uri: this.uri(key), action, document };
  }

  merge(program: keyof typeof PROGRAMS, key: string, document: object): object {
    return { ...this.operation("merge", key, document), program };
  }

  async send(mode: string, operations: readonly object[]): Promise<Result[]> {
    const answer = await this.front.post("/v1/write", {
      completion_mode: mode,
      programs: PROGRAMS,
      operations,
    });
    this.#context.expect(answer.status, answer.text).toBe(200);
    return (answer.body as { results: Result[] }).results;
  }

  accept(...operations: object[]): Promise<Result[]> {
    return this.#expectAll("ACCEPTED", "RETURN_AFTER_ACCEPTED", operations);
  }

  apply(...operations: object[]): Promise<Result[]> {
    return this.#expectAll("APPLIED", "WAIT_UNTIL_APPLIED", operations);
  }

  /** As the collection holds it, without its key and metadata. */
  stored(key: string) {
    const collection = this.#site.mongo.db(this.#site.name).collection<{ _id: string }>(this.store);
    return collection.findOne<Record<string, unknown>>({ _id: key }, { projection: { _id: 0, __sink: 0 } });
  }

  async committed(): Promise<number | undefined> {
    return (await must(this.#site.log.committed(this.topic, this.topic)))[0];
  }

  /** Waits until the committed offset is at the end. It writes no marker, so the end stays as the test left it. */
  async drained(): Promise<void> {
    await waitFor(`${this.topic} to drain`, async () => (await this.partition(this.front)).lag === 0);
  }

  async deadLetters(): Promise<LetterJson[]> {
    const { body } = await this.front.get(`/v1/dead-letters/${this.store}`);
    return (body as { dead_letters: LetterJson[] }).dead_letters;
  }

  async partition(seenBy: SluiceProcess): Promise<PartitionJson> {
    const { body } = await seenBy.get(`/v1/actors/stores/${this.store}/partitions`);
    return (body as { partitions: PartitionJson[] }).partitions[0]!;
  }

  /** Resolves once it runs. It may not hold the partition yet. */
  async serve(role: string, { holdsOffsets, ...route }: WorkerOptions = {}): Promise<SluiceProcess> {
    const log = { session_timeout: "5s", ...route.log };
    const config = {
      bundle: { max_time: holdsOffsets ? "1h" : "100ms" },
      stores: { [this.store]: this.#site.storeConfig(this.store, { ...route, log }) },
    };
    const process = await startSluice({ config, args: ["--role", role], readyPath: "/livez" });
    this.#context.onTestFinished(() => process.stop());
    return process;
  }

  /** Resolves once it consumes the partition. */
  async worker(options?: WorkerOptions): Promise<SluiceProcess> {
    const worker = await this.serve("worker", options);
    await waitFor("a worker to consume", async () => (await this.partition(worker)).state === "running");
    return worker;
  }

  async #expectAll(status: string, mode: string, operations: readonly object[]): Promise<Result[]> {
    const results = await this.send(mode, operations);
    this.#context.expect(results.filter((result) => result.status !== status)).toEqual([]);
    return results;
  }
}
