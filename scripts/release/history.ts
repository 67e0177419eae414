import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import kafkajs from "kafkajs";
import { stringify } from "yaml";
import { withAdmin } from "../../test/support/kafka.js";
import { type SluiceProcess, startSluice } from "../servers/sluice.js";
import { waitFor } from "../servers/wait-for.js";
import { Caller } from "./caller.js";
import { writeJson } from "./fixture-files.js";
import { appendRecords } from "./sites/kafka-topics.js";
import { CENTURY, type Site, STORE } from "./sites/site.js";

// What a release is put through before its site is saved. It runs four times, and leaves work in each state that an
// upgrade can find: begun, settled, applied with its offset uncommitted, and pending. Each run asserts that it did.
// A document's key tells its story, and the amounts are powers of ten, so a total shows what was doubled or lost.

/** The release runs on a clock this far behind, so the tests meet old data from their first day. */
const AGE_MS = 5 * 365 * 24 * 3600 * 1000;
const EARLIER_CLOCK = `data:text/javascript,const now = Date.now; Date.now = () => now() - ${AGE_MS};`;

export const LOG_TOPIC = `${STORE}-writes`;
export const SOURCE_TOPIC = "clicks";
export const FEED_TOPIC = "events";
export const BATCH_KEYS = ["batch-a", "batch-b", "batch-c", "batch-d", "batch-e", "batch-f"];

const TYPED_KEYS = ["s:caf%C3%A9", "i:-9007199254740993", "b:AP8"];
const TYPED_DOCUMENT = '{"z":9007199254740993,"a":1.0,"text":"é\\n","nested":{"list":[0.5,2.5],"none":null}}';

interface Exchange {
  readonly request: object;
  readonly answer: object;
}

/** What the release's callers hold when they meet a later version. */
export interface History {
  readonly receipts: Record<
    "applied" | "deadLettered" | "uncommitted" | "uncommittedFailure" | "pending",
    string
  >;
  readonly strict: Exchange;
  readonly finishedBatch: Exchange;
  readonly unfinishedBatch: { readonly epoch: number };
  /** The text that the release answered, by the path of the `GET`. */
  readonly documents: Record<string, string>;
}

interface Tuning {
  readonly log?: object;
  readonly feedDelay?: string;
  readonly bundle?: object;
}

function configOf({ paths, storage, log, brokers }: Site, { feedDelay = "50ms", ...tuning }: Tuning = {}) {
  const from = `sink://${STORE}/${paths.items}`;
  const clicks = { topic: SOURCE_TOPIC, uri: `${from}/s:{key}`, action: "merge", program: "count" };
  return {
    stores: { [STORE]: { storage, log: { ...log, ...tuning.log } } },
    marks: { retention: CENTURY },
    bundle: tuning.bundle,
    feeds: {
      copies: { from, to: `sink://${STORE}/${paths.copies}`, delay: feedDelay },
      ...(brokers && { events: { from, topic: FEED_TOPIC, delay: feedDelay, where: "doc.n ~= nil" } }),
    },
    ...(brokers && { programs: "programs", sources: { clicks } }),
  };
}

export const PROGRAM_FILES = {
  "programs/count.lua": "return function(c, i) return { n = (c and c.n or 0) + i.n } end",
};

class Recording {
  readonly #site: Site;
  readonly #sluice: SluiceProcess;
  readonly #caller: Caller;

  constructor(site: Site, sluice: SluiceProcess) {
    this.#site = site;
    this.#sluice = sluice;
    this.#caller = new Caller(sluice, site.paths);
  }

  /** The Log takes one partition's share of a writer's batch, and refuses the other's. */
  async beginBatch() {
    const caller = this.#caller;
    const { epoch } = await caller.post<{ epoch: number }>("/v1/writers", {
      writer_id: "stuck",
      store: STORE,
    });
    const operations: object[] = BATCH_KEYS.map((key) => caller.add(key, 1));
    operations[0] = { ...operations[0], document: { n: 1, padding: "x".repeat(2000) } };
    const batch = Caller.request(operations, { epoch, sequence: 0 });
    // Sluice has to know the topic before its limit falls, or it would refuse the whole batch itself.
    await caller.letters();
    await this.#limitKafkaBatches(1800);
    const answer = await this.#sluice.post("/v1/writers/stuck/records", batch);
    assert.match(answer.text, /The writer has failed/);
    await this.#limitKafkaBatches(1024 * 1024);
    return batch;
  }

  async settle() {
    await this.#restart("all");
    const caller = this.#caller;
    await caller.apply(
      ...["deleted", "recreated", "backlog"].map((key) => caller.put(key, 1)),
      ...["opaque", "opaque-left-out"].map((key) => caller.put(key, 50)),
    );
    const applied = await caller.log(caller.add("counter", 1));
    const deadLettered = await caller.log(caller.add("unreplayed", 10, "add_to_existing"));
    await caller.log(caller.add("replayed", 10, "add_to_existing"));
    for (const operation of [caller.add("reborn", 1), caller.remove("reborn"), caller.add("reborn", 10)]) {
      await caller.log(operation);
      await caller.flush();
    }
    await caller.apply(caller.put("replayed", 1));
    await caller.replay("replayed");

    const { epoch } = await caller.post<{ epoch: number }>("/v1/writers", {
      writer_id: "steady",
      store: STORE,
    });
    const batch = Caller.request([caller.add("published", 1)], { epoch, sequence: 0 });
    const finishedBatch = {
      request: batch,
      answer: await caller.post<object>("/v1/writers/steady/records", batch),
    };
    const strict = await this.#transact();
    const documents = await this.#putTypedDocuments();
    await this.#click("not JSON");
    await this.#click('{"n":1}', 1);
    await caller.flush();
    await caller.post("/v1/feeds/copies/backfill", {});

    const landed = (await Promise.all(BATCH_KEYS.map((key) => caller.n(key)))).filter(Boolean).length;
    assert(landed > 0 && landed < BATCH_KEYS.length, `${landed} operations of the unfinished batch landed`);
    await waitFor("the feeds to catch up", async () => {
      const { feeds } = await caller.get<{ feeds: { backlog: number }[] }>("/v1/actors/feeds");
      return feeds.every(({ backlog }) => backlog === 0) && (await caller.n("published", "copies")) === 1;
    });
    return { applied, deadLettered, finishedBatch, strict, documents };
  }

  /** Each record here takes effect, and will be delivered again. What follows it makes a second effect show. */
  async applyWithoutCommitting() {
    await this.#restart("all", { bundle: { max_time: "1h" }, feedDelay: "1h" });
    const caller = this.#caller;
    const uncommitted = await caller.log(caller.add("counter", 10));
    await this.#until("counter", 11);

    await caller.log(caller.add("deleted", 10));
    await this.#until("deleted", 11);
    await caller.apply(caller.remove("deleted"));

    await caller.log(caller.remove("recreated"));
    await this.#until("recreated", undefined);
    await caller.apply(caller.put("recreated", 10));

    const uncommittedFailure = await caller.log(caller.add("failed", 10, "add_to_existing"));
    await waitFor("a dead letter", async () =>
      (await caller.letters()).some(({ uri }) => uri === caller.uri("failed")),
    );
    await caller.apply(caller.put("failed", 1));

    await this.#click('{"n":10}', 11);
    await this.#sluice.kill("SIGKILL");
    return { uncommitted, uncommittedFailure };
  }

  /** An engine accepts and applies, but neither consumes nor publishes. */
  async leavePending(uncommitted: readonly string[]) {
    await this.#restart("engine");
    const caller = this.#caller;
    const pending = await caller.log(caller.add("counter", 100));
    await caller.log(caller.add("reborn", 100));
    await caller.apply(caller.put("backlog", 10));
    await this.#click('{"n":100}');

    for (const receipt of [...uncommitted, pending])
      assert.equal(await caller.receiptStatus(receipt), "PENDING");
    for (const key of ["backlog", "deleted"]) assert.equal(await caller.n(key, "copies"), 1);
    await this.#sluice.kill("SIGTERM");
    return pending;
  }

  async #transact(): Promise<Exchange> {
    const caller = this.#caller;
    const of = (mode: string, operations: object[]) =>
      Caller.request(operations, {
        completion_mode: "WAIT_UNTIL_APPLIED",
        transaction: { source: `${mode}-job`, txid: 7, mode },
      });
    await caller.write(of("opaque", [caller.add("opaque", 50), caller.add("opaque-left-out", 50)]));
    assert.equal(await caller.n("opaque-left-out"), 100);
    const request = of("strict", [caller.add("strict", 1), caller.put("strict", 10, "create")]);
    return { request, answer: await caller.write(request) };
  }

  async #putTypedDocuments(): Promise<History["documents"]> {
    const documents: History["documents"] = {};
    for (const key of TYPED_KEYS) {
      const path = `/v1/documents/${STORE}/${this.#site.paths.items}/${key}`;
      const headers = { "content-type": "application/json" };
      const reply = await fetch(this.#sluice.url + path, { method: "PUT", headers, body: TYPED_DOCUMENT });
      assert.equal(reply.status, 200, await reply.text());
      documents[path] = (await this.#sluice.get(path)).text;
    }
    return documents;
  }

  /** Sends a record to the source, where there is one, and waits for the `total` that it should make. */
  async #click(value: string, total?: number): Promise<void> {
    if (!this.#site.brokers) return;
    const record = { key: "clicked", value, timestamp: String(Date.now() - AGE_MS) };
    await appendRecords(this.#site.brokers, SOURCE_TOPIC, [[record]]);
    if (total !== undefined) await this.#until("clicked", total);
  }

  async #limitKafkaBatches(bytes: number): Promise<void> {
    if (!this.#site.brokers) return;
    const topic = { type: kafkajs.ConfigResourceTypes.TOPIC, name: LOG_TOPIC };
    const limit = { name: "max.message.bytes", value: String(bytes) };
    await withAdmin(this.#site.brokers, async (admin) => {
      await admin.alterConfigs({ validateOnly: false, resources: [{ ...topic, configEntries: [limit] }] });
      await waitFor("the topic's new limit", async () => {
        const asked = { includeSynonyms: false, resources: [{ ...topic, configNames: [limit.name] }] };
        return (
          (await admin.describeConfigs(asked)).resources[0]?.configEntries[0]?.configValue === limit.value
        );
      });
    });
  }

  #until(key: string, n: number | undefined) {
    return waitFor(`${key} to be ${n}`, async () => (await this.#caller.n(key)) === n);
  }

  async #restart(role: string, tuning?: Tuning): Promise<void> {
    await this.#sluice.kill("SIGTERM");
    await this.#sluice.start({ args: ["--role", role], config: configOf(this.#site, tuning) });
  }
}

/** Fills an empty site by running the build that `$SLUICE_DIST` names, and saves it in the folder `fixture`. */
export async function recordHistory(site: Site, fixture: string): Promise<void> {
  if (site.brokers) {
    await withAdmin(site.brokers, (admin) =>
      admin.createTopics({ topics: [{ topic: SOURCE_TOPIC, numPartitions: 1 }] }),
    );
  }
  const sluice = await startSluice({
    built: true,
    nodeArgs: ["--import", EARLIER_CLOCK],
    env: site.env,
    files: PROGRAM_FILES,
    args: ["--role", "engine"],
    // An embedded Log that is empty takes one append of any size.
    config: configOf(site, site.brokers ? {} : { log: { max_topic_bytes: 1 } }),
  });
  try {
    const recording = new Recording(site, sluice);
    const unfinishedBatch = await recording.beginBatch();
    const { applied, deadLettered, ...settled } = await recording.settle();
    const uncommitted = await recording.applyWithoutCommitting();
    const pending = await recording.leavePending(Object.values(uncommitted));
    const receipts = { applied, deadLettered, ...uncommitted, pending };
    await writeJson(fixture, "history.json", { receipts, unfinishedBatch, ...settled } satisfies History);
    await writeFile(join(fixture, "sluice.yaml"), stringify(configOf(site)));
    await site.save(fixture);
  } catch (cause) {
    throw new Error(`The release did not go through its history. It printed:\n${sluice.output}`, { cause });
  } finally {
    await sluice.stop();
  }
}
