import { readdirSync, readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { checkHistory } from "../../../scripts/chaos/checker/check-history.js";
import { checkSource } from "../../../scripts/chaos/checker/check-source.js";
import { checkLinearizable } from "../../../scripts/chaos/checker/linearizability.js";
import { synchronousStep } from "../../../scripts/chaos/checker/step.js";

const KEY = "k";
let requests = 0;

function call(action, id, startMs, endMs, more = {}) {
  const request = ++requests;
  return {
    id,
    caller: "c",
    key: KEY,
    action,
    logged: false,
    request,
    startMs,
    endMs,
    outcome: "acknowledged",
    ...more,
  };
}
const append = (id, startMs, endMs, more?) => call("append", id, startMs, endMs, more);
const read = (seen, startMs, endMs) => call("read", `read-${startMs}`, startMs, endMs, { seen });
const logged = (action, id, startMs, endMs, more?) =>
  call(action, id, startMs, endMs, { logged: true, ...more });
const [UNKNOWN, REFUSED, UNMET] = ["unknown", "refused", "unmet"].map((outcome) => ({ outcome }));

/** In `log`, "-" is a Delete and "a/1" a record with a writer's tag. `letters` are offsets. */
function kindsIn(calls, final, { log = [], letters = [], events = undefined } = {}) {
  const violations = checkHistory({
    calls,
    log: log.map((entry, offset) => {
      const [id, writerTag] = entry.split("/");
      return { key: KEY, id: id === "-" ? undefined : id, writerTag, partition: 0, offset };
    }),
    deadLetters: letters.map((offset) => ({ partition: 0, offset })),
    events: (events ?? []).map((ids) => ({ key: KEY, ids })),
    fedKeys: events ? [KEY] : [],
    settledMs: 1000,
    stored: final ? { [KEY]: final } : {},
    source: { records: [], deadLetters: [], stored: {} },
    accounts: { transfers: [], events: [], stored: {} },
  });
  return [...new Set(violations.map(({ kind }) => kind))];
}

const [a, b] = [append("a", 0, 1), append("b", 2, 3)];
const [loggedA, loggedB] = [logged("append", "a", 0, 1), logged("append", "b", 2, 3)];
const poison = logged("poison", "p", 0, 1);
const oneRequest = { request: 0 };

describe("the checker of a fault run", () => {
  // prettier-ignore
  it.each([
    ["overlapping appends in either order", [append("a", 0, 5), b], ["b", "a"]],
    ["an unknown append that did not land", [append("a", 0, 1, UNKNOWN), b], ["b"]],
    ["an unknown append that landed late", [append("a", 0, 1, UNKNOWN), b], ["b", "a"]],
    ["an unknown Delete that landed late", [call("delete", "d", 0, 1, UNKNOWN), b], null],
    ["a Create that an unseen, unknown append made fail",
      [append("a", 0, 1, UNKNOWN), call("create", "c", 2, 3, UNMET), call("delete", "d", 4, 5)], null],
    ["a logged append that is applied after a later synchronous one", [loggedA, b], ["b", "a"], { log: ["a"] }],
    ["copies of a writer's record", [loggedA, loggedB], ["a", "b"], { log: ["a/1", "b/2", "a/1"] }],
    ["a repeated dead letter", [poison], null, { log: ["p"], letters: [0, 0] }],
    ["a logged Create that failed", [loggedA, logged("create", "c", 2, 3)], ["a"], { log: ["a", "c"], letters: [1] }],
    ["a feed that repeats and goes back for a while", [a, b], ["a", "b"], { events: [["a", "b"], ["a"], ["a", "b"]] }],
  ])("accepts %s", (_, calls, final, more?) => {
    expect(kindsIn(calls, final, more)).toEqual([]);
  });

  // prettier-ignore
  it.each([
    ["lost", "an acknowledged append", [a, b], ["b"]],
    ["lost", "an append after the last Delete", [call("delete", "d", 0, 1), b], null],
    ["lost", "an accepted record that is not in the Log", [loggedA], null],
    ["lost", "a record that is neither applied nor dead-lettered", [loggedA], null, { log: ["a"] }],
    ["lost", "an unknown record that reached the Log", [logged("append", "a", 0, 1, UNKNOWN)], null, { log: ["a"] }],
    ["lost", "a failed record with no dead letter", [poison], null, { log: ["p"] }],
    ["doubled", "an acknowledged append", [a], ["a", "a"]],
    ["doubled", "an unknown append", [append("a", 0, 1, UNKNOWN)], ["a", "a"]],
    ["doubled", "a record in the Log", [loggedA], ["a"], { log: ["a", "a"] }],
    ["doubled", "a writer's copy that took effect", [loggedA], ["a", "a"], { log: ["a/1", "a/1"] }],
    ["doubled", "an append in a list that was deleted later", [a, read(["a", "a"], 2, 3), call("delete", "d", 4, 5)], null],
    ["unexpected", "a refused append", [append("a", 0, 1, REFUSED)], ["a"]],
    ["unexpected", "an id that nobody sent", [], ["x"]],
    ["unexpected", "a refused record in the Log", [logged("append", "a", 0, 1, REFUSED)], ["a"], { log: ["a"] }],
    ["unexpected", "a Delete too many in the Log", [logged("delete", "d", 0, 1)], null, { log: ["-", "-"] }],
    ["unexpected", "a record that is applied and dead-lettered", [logged("create", "c", 0, 1)], ["c"], { log: ["c"], letters: [0] }],
    ["reordered", "appends that did not overlap", [a, b], ["b", "a"]],
    ["reordered", "appends of one request", [append("a", 0, 1, oneRequest), append("b", 0, 1, oneRequest)], ["b", "a"]],
    ["reordered", "records in the Log", [loggedA, loggedB], ["b", "a"], { log: ["b", "a"] }],
    ["reordered", "records applied against the Log's order", [loggedA, loggedB], ["b", "a"], { log: ["a", "b"] }],
    ["resurrected", "a deleted document", [a, call("delete", "d", 2, 3)], ["a"]],
    ["resurrected", "a record from before a logged Delete", [loggedA, logged("delete", "d", 2, 3)], ["a"], { log: ["a", "-"] }],
    ["non-linearizable", "a stale read", [a, b, read(["a"], 4, 5)], ["a", "b"]],
    ["non-linearizable", "a read that goes back", [append("a", 0, 9), read(["a"], 1, 2), read(null, 3, 4)], ["a"]],
    ["non-linearizable", "a read of the future", [read(["b"], 0, 1), b], ["b"]],
    ["lost", "one of two Creates that both succeed", [call("create", "a", 0, 3), call("create", "b", 1, 2)], ["b"]],
    ["non-linearizable", "a Create that fails for nothing", [call("create", "c", 0, 1, UNMET), b], ["b"]],
    ["non-linearizable", "a Replace of nothing", [call("replace", "r", 0, 1)], ["r"]],
    ["non-linearizable", "two answers that fork",
      [append("a", 0, 3, { seen: ["a"] }), append("b", 1, 2, { seen: ["b"] })], ["a", "b"]],
    ["non-linearizable", "a Delete that took effect twice",
      [a, call("delete", "d", 2, 3, UNKNOWN), read(null, 4, 5), append("c", 6, 7)], null],
    ["non-linearizable", "a redelivered record after a synchronous Delete",
      [loggedA, read(["a"], 2, 3), call("delete", "d", 4, 5)], ["a"], { log: ["a"] }],
    ["wrong dead letter", "a sound record", [loggedA], null, { log: ["a"], letters: [0] }],
    ["wrong dead letter", "no record", [], null, { letters: [7] }],
    ["stale feed", "an old last event", [a, b], ["a", "b"], { events: [["a", "b"], ["a"]] }],
    ["stale feed", "no event", [a], ["a"], { events: [] }],
    ["stale feed", "no null for a deleted document", [a, call("delete", "d", 2, 3)], null, { events: [["a"]] }],
  ])("refuses as %s: %s", (kind, _, calls, final, more?) => {
    expect(kindsIn(calls, final, more)).toEqual([kind]);
  });

  it("does not pass a history that it cannot decide", () => {
    const kinds = [];
    checkLinearizable([a, b].map(synchronousStep), (kind) => kinds.push(kind), 1);
    expect(kinds).toEqual(["undecided"]);
  });

  it("agrees with a search of every order", () => {
    const action = fc.constantFrom("append", "append", "upsert", "create", "replace", "delete", "read");
    const [time, flag] = [fc.nat(12), fc.boolean()];
    const draft = fc.record({
      action,
      before: time,
      after: time,
      shown: flag,
      lost: fc.nat(5),
      skip: fc.nat(5),
    });
    const verdicts = new Set();
    fc.assert(
      fc.property(fc.array(draft, { minLength: 2, maxLength: 6, size: "max" }), (drafts) => {
        const { calls, final } = act(drafts);
        const valid = hasOrder([...calls, read(final, 999, 999)], null);
        verdicts.add(valid);
        expect(kindsIn(calls, final).length === 0).toBe(valid);
      }),
      { numRuns: 3000 },
    );
    expect(verdicts.size).toBe(2);
  });

  it("imports nothing from outside its folder", () => {
    const folder = new URL("../../../scripts/chaos/checker/", import.meta.url);
    const texts = readdirSync(folder).map((name) => readFileSync(new URL(name, folder), "utf8"));
    const sources = texts.flatMap((text) => [...text.matchAll(/from "(.*)"/g)].map((match) => match[1]));
    expect(sources).toContain("./history.js");
    expect(sources.filter((source) => !/^\.\/[\w-]+\.js$/.test(source))).toEqual([]);
  });
});

/** The list after a call, or undefined where its precondition fails. */
function effect({ action, id }, list) {
  if ((action === "create" && list) || (action === "replace" && !list)) return undefined;
  if (action === "read") return list;
  if (action === "delete") return null;
  return action === "append" ? [...(list ?? []), id] : [id];
}

/** Runs the drafts on a list that now and then loses an answer, or forgets what it has done. */
function act(drafts) {
  let list = null;
  const calls = drafts.map(({ action, before, after, shown, lost, skip }, index) => {
    const made = call(action, `id${index}`, index * 5 - before, index * 5 + after);
    const next = effect(made, list);
    if (next !== undefined && skip > 0) list = next;
    if (lost === 0 && action !== "read") return { ...made, ...UNKNOWN };
    if (next === undefined) return { ...made, ...UNMET };
    return shown || action === "read" ? { ...made, seen: next } : made;
  });
  return { calls, final: list };
}

function hasOrder(calls, list) {
  const certain = calls.filter(({ outcome }) => outcome !== "unknown");
  const mayComeNext = (next) => {
    if (certain.some(({ endMs }) => endMs < next.startMs)) return false;
    const after = effect(next, list);
    if ((after === undefined) !== (next.outcome === "unmet")) return false;
    if ("seen" in next && JSON.stringify(next.seen) !== JSON.stringify(after)) return false;
    const rest = calls.filter((other) => other !== next);
    return hasOrder(rest, after === undefined ? list : after);
  };
  return certain.length === 0 || calls.some(mayComeNext);
}

it.each([
  ["applied", ["a"], [], { here: ["a"] }, []],
  ["dead-lettered twice", ["a"], [0, 0], {}, []],
  ["produced twice", ["a", "a"], [], { here: ["a"], there: ["a"] }, []],
  ["in no place", ["a"], [], {}, ["lost"]],
  ["in two documents", ["a"], [], { here: ["a"], there: ["a"] }, ["doubled"]],
  ["applied and dead-lettered", ["a"], [0], { here: ["a"] }, ["unexpected"]],
])("judges a source's record that is %s", (_, ids, letters, stored, kinds) => {
  const records = ids.map((id, offset) => ({ id, partition: 0, offset }));
  const deadLetters = letters.map((offset) => ({ partition: 0, offset }));
  expect(checkSource({ records, deadLetters, stored }).map(({ kind }) => kind)).toEqual(kinds);
});
