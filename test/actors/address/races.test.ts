// The races of docs/architecture.md, under the same names and in the same steps. `a` and `b` are two workers on one
// Store. `hold` stops a worker's next matching call on its way there, as a freeze or a slow network would.
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { LIKE_MONGODB, LIKE_SEARCH } from "../../fakes/memory-store.js";
import { Rig, add, create, isCommit, isTombstoneWrite, remove, replace, upsert } from "../rig.js";

const KEY = "k";
const isTombstoneRead = (call) => call.kind === "getRows";
const isMarksWrite = (call) => isTombstoneWrite(call) && !call.writes[0].value.includes("intent");
const staleInserts = (worker) => worker.actor.report().counters.ghosts;

/** Starts `work`, and lets it run until `worker` makes the call. `wake` lets it go on, and gives its results. */
async function frozenAt(worker, call, work) {
  const held = worker.hold(call);
  const results = work();
  await worker.rig.until(() => held.reached);
  return { release: held.release, wake: () => (held.release(), worker.rig.settle(results)) };
}

const RACES = {
  async "Two workers change one document"(a, b, rig) {
    await b.write([add(KEY, 100)]);
    const late = await frozenAt(a, isCommit(), () => a.send([add(KEY, 1)]));
    await b.write([add(KEY, 10)]);
    expect(await late.wake()).toMatchObject([{ status: "APPLIED" }]);
    expect([rig.stored(KEY), a.count(isCommit())]).toEqual([{ n: 111 }, 2]);
  },

  async "An acknowledgement is lost while another worker writes"(a, b, rig) {
    await b.write([add(KEY, 100)]);
    a.cutReply(isCommit(), () => b.send([add(KEY, 10)]));
    const [{ failure }] = await rig.settle(a.send([add(KEY, 1)]));
    expect(failure).toMatchObject({ outcomeUnknown: true, retryable: false });
    expect(rig.stored(KEY)).toEqual({ n: 111 });
  },

  async "A worker dies between its commit and its offset"(a, b, rig) {
    await a.consume(7, [add(KEY, 1)]);
    expect(await b.consume(7, [add(KEY, 1), add(KEY, 10)])).toEqual(["applied", "applied"]);
    expect(rig.stored(KEY)).toEqual({ n: 11 });
  },

  async "A frozen worker commits after its successor"(a, b, rig) {
    await b.write([add(KEY, 100)]);
    const late = await frozenAt(a, isCommit(), () => a.deliver(7, [add(KEY, 1)]));
    await b.consume(7, [add(KEY, 1), add(KEY, 10)]);
    expect(await late.wake()).toEqual(["applied"]);
    expect(rig.stored(KEY)).toEqual({ n: 111 });
  },

  async "A failed record comes again when it would succeed"(a, b, rig) {
    await b.write([upsert(KEY, { n: 1 })]);
    expect(await a.consume(7, [create(KEY, { n: 5 })])).toEqual(["PRECONDITION_FAILED"]);
    await b.write([remove(KEY)]);
    expect(await b.consume(7, [create(KEY, { n: 5 })])).toEqual(["PRECONDITION_FAILED"]);
    expect(rig.stored(KEY)).toBeUndefined();
  },

  async "A record comes again after its document was deleted"(a, b, rig) {
    await a.consume(7, [add(KEY, 1)]);
    await a.write([remove(KEY)]);
    expect(await b.consume(7, [add(KEY, 1)])).toEqual(["applied"]);
    expect(rig.stored(KEY)).toBeUndefined();
  },

  async "A delete stops half way"(a, b, rig) {
    await a.consume(7, [add(KEY, 1)]);
    const late = await frozenAt(a, isTombstoneWrite, () => a.deliver(8, [remove(KEY)]));
    expect(rig.stored(KEY)).toEqual({ n: 1 });
    expect([await b.read(KEY), rig.stored(KEY)]).toEqual([[undefined], undefined]);
    await b.consume(7, [add(KEY, 1), remove(KEY), add(KEY, 5)]);
    await late.wake();
    expect(await b.read(KEY)).toEqual([{ n: 5 }]);
  },

  async "A frozen worker inserts after a delete"(a, b, rig) {
    const late = await frozenAt(a, isCommit("insert"), () => a.deliver(7, [add(KEY, 1)]));
    await b.consume(7, [add(KEY, 1)]);
    await b.consume(8, [remove(KEY)]);
    expect(await late.wake()).toEqual(["applied"]);
    expect([rig.stored(KEY), staleInserts(a)]).toEqual([undefined, 1]);
  },

  async "The maker of a stale insert dies"(a, b, rig) {
    const late = await frozenAt(a, isCommit("insert"), () => a.deliver(7, [add(KEY, 1)]));
    await b.consume(7, [add(KEY, 1), remove(KEY)]);
    a.hold(isTombstoneRead);
    late.release();
    await rig.until(() => rig.stored(KEY));
    expect([await b.read(KEY), rig.stored(KEY)]).toEqual([[undefined], undefined]);
  },

  async "A frozen worker fails a record that its successor applied"(a, b, rig) {
    const late = await frozenAt(a, isTombstoneWrite, () => a.deliver(7, [replace(KEY, { n: 5 })]));
    await b.write([add(KEY, 1)]);
    expect(await b.consume(7, [replace(KEY, { n: 5 })])).toEqual(["applied"]);
    expect([await late.wake(), rig.stored(KEY)]).toEqual([["applied"], { n: 5 }]);
  },

  async "A create lands during a Delete of nothing"(a, b, rig) {
    const from = { name: "another partition", revoked: false, committedOffset: 0 };
    const creating = await frozenAt(b, isCommit("insert"), () => b.deliver(0, [add(KEY, 1, { from })]));
    const deleting = await frozenAt(a, isMarksWrite, () => a.deliver(7, [remove(KEY)]));
    expect(await creating.wake()).toEqual(["applied"]);
    // Otherwise it would load again and delete the document in earnest, which would hide what its late write did.
    a.source.revoked = true;
    deleting.release();
    await rig.until(() => a.actor.report().queue.logged === 0);
    expect(await rig.node().read(KEY)).toEqual([{ n: 1 }]);
  },
};

describe.each([
  ["MongoDB", LIKE_MONGODB],
  ["search", LIKE_SEARCH],
])("on a Store like %s", (_, traits) => {
  test.each(Object.entries(RACES))("%s", (_, race) => {
    const rig = new Rig(traits);
    return race(rig.node(), rig.node(), rig);
  });
});

test("the manual has a timeline for each of these races, and no other", () => {
  const [, section] = /^## Races\n([^]*?)(?=^## |$(?![^]))/m.exec(
    readFileSync("docs/architecture.md", "utf8"),
  );
  expect([...section.matchAll(/^### (.+)/gm)].map(([, name]) => name)).toEqual(Object.keys(RACES));
});
