import { readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { Caller } from "../../scripts/release/caller.js";
import { FIXTURES, readJson } from "../../scripts/release/fixture-files.js";
import { BATCH_KEYS, type History, PROGRAM_FILES } from "../../scripts/release/history.js";
import { type Site, STORE } from "../../scripts/release/sites/site.js";
import { type SluiceProcess, startSluice } from "../../scripts/servers/sluice.js";

// Today's code is started on what a release left behind, under that release's own configuration file.
// scripts/release/history.ts says how each document came to be. The tests share one process, and run in order.

export const RELEASES = readdirSync(FIXTURES);

/** The totals once every record has taken effect exactly once. */
const TOTALS = {
  counter: 111,
  reborn: 110,
  deleted: undefined,
  recreated: 10,
  failed: 1,
  backlog: 10,
  replayed: 11,
  unreplayed: undefined,
  published: 1,
  strict: 1,
  opaque: 100,
  "opaque-left-out": 100,
};

/** Defines the tests that hold on every site, and gives what they run on, for a site's own tests. */
export function carriesOn(release: string, name: string, restore: (fixture: string) => Promise<Site>) {
  const fixture = join(FIXTURES, release, name);
  let site: Site;
  let sluice: SluiceProcess;
  let caller: Caller;
  let history: History;

  beforeAll(async () => {
    history = await readJson(fixture, "history.json");
    site = await restore(fixture);
    const config = await readFile(join(fixture, "sluice.yaml"), "utf8");
    sluice = await startSluice({ config, env: site.env, files: PROGRAM_FILES });
    caller = new Caller(sluice, site.paths);
    await caller.flush();
  });

  afterAll(async () => {
    await sluice?.stop();
    await site?.stop();
  });

  const totals = async (place?: "copies") =>
    Object.fromEntries(
      await Promise.all(Object.keys(TOTALS).map(async (key) => [key, await caller.n(key, place)])),
    );

  it("applies the pending records, and none that is delivered again", async () => {
    expect(await totals()).toStrictEqual(TOTALS);
  });

  it("publishes a feed's backlog", async () => {
    await expect.poll(() => totals("copies")).toStrictEqual(TOTALS);
  });

  it("gives typed keys and values back as the release did", async () => {
    expect(Object.keys(history.documents)).not.toEqual([]);
    for (const [path, text] of Object.entries(history.documents))
      expect((await sluice.get(path)).text).toBe(text);
  });

  it.each([
    ["applied", "APPLIED"],
    ["deadLettered", "DEAD_LETTERED"],
    ["uncommitted", "APPLIED"],
    ["uncommittedFailure", "DEAD_LETTERED"],
    ["pending", "APPLIED"],
  ] as const)("answers the receipt of the %s record with %s", async (record, status) => {
    expect(await caller.receiptStatus(history.receipts[record])).toBe(status);
  });

  it("lists each dead letter once", async () => {
    const ofTheLog = (await caller.letters()).filter(({ origin }) => origin === "log");
    expect(ofTheLog.map(({ uri }) => uri).sort()).toEqual(
      ["failed", "replayed", "unreplayed"].map((key) => caller.uri(key)),
    );
  });

  it("replays a dead letter once, whichever version replayed it first", async () => {
    await caller.apply(caller.put("unreplayed", 1));
    for (const key of ["replayed", "unreplayed", "unreplayed"]) await caller.replay(key);
    expect([await caller.n("replayed"), await caller.n("unreplayed")]).toEqual([11, 11]);
  });

  it("answers a repeated strict txid as its first try ended, and refuses an earlier one", async () => {
    expect(await caller.write(history.strict.request)).toMatchObject([
      { status: "APPLIED", duplicate: true },
      { status: "PRECONDITION_FAILED" },
    ]);
    const transaction = { source: "strict-job", txid: 6, mode: "strict" };
    const stale = { status: "PRECONDITION_FAILED" };
    expect(await caller.write({ ...history.strict.request, transaction })).toMatchObject([stale, stale]);
    expect(await caller.n("strict")).toBe(1);
  });

  it("recomputes a repeated opaque txid, and restores the document that it leaves out", async () => {
    const transaction = { source: "opaque-job", txid: 7, mode: "opaque" };
    await caller.write(
      Caller.request([caller.add("opaque", 123)], { completion_mode: "WAIT_UNTIL_APPLIED", transaction }),
    );
    expect([await caller.n("opaque"), await caller.n("opaque-left-out")]).toEqual([173, 50]);
  });

  it("knows a writer's finished batch, and takes the next in the same epoch", async () => {
    const { request, answer } = history.finishedBatch;
    const publish = (batch: object) => caller.post("/v1/writers/steady/records", batch);
    expect(await publish(request)).toMatchObject({ ...answer, duplicate: true });
    await publish({ ...request, sequence: 1, operations: [caller.add("published", 10)] });
    await caller.flush();
    expect(await caller.n("published")).toBe(11);
  });

  it("finishes a writer's batch of which a part has been applied", async () => {
    const epoch = history.unfinishedBatch.epoch + 1;
    expect(await caller.post("/v1/writers", { writer_id: "stuck", store: STORE })).toMatchObject({
      epoch,
      next_sequence: 0,
      unfinished: true,
    });
    await caller.post("/v1/writers/stuck/records", { ...history.unfinishedBatch, epoch });
    await caller.flush();
    expect(await Promise.all(BATCH_KEYS.map((key) => caller.n(key)))).toEqual(BATCH_KEYS.map(() => 1));
  });

  it("deletes and creates again a document that the release created after a delete", async () => {
    await caller.log(caller.remove("reborn"));
    await caller.flush();
    expect(await caller.n("reborn")).toBeUndefined();
    await caller.log(caller.add("reborn", 1));
    await caller.log(caller.add("deleted", 1));
    await caller.flush();
    expect([await caller.n("reborn"), await caller.n("deleted")]).toEqual([1, 1]);
  });

  return () => ({ site, caller, fixture });
}
