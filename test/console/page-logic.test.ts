import fc from "fast-check";
import { expect, test } from "vitest";
import { indentJson, MAX_SHOWN_CHARS } from "../../src/console/json-text.js";
import { nodeRates, ratesBetween } from "../../src/console/rates.js";

test("any JSON value is laid out as JSON.stringify would, and what follows it is left out", () => {
  fc.assert(
    fc.property(fc.jsonValue({ stringUnit: fc.constantFrom(...'a"\\{}[],: \n😀') }), (value) => {
      const laidOut = { text: JSON.stringify(value, null, 2), cut: false };
      expect(indentJson(`${JSON.stringify(value)},"process":"x"}`)).toEqual(laidOut);
    }),
  );
});

test.each([
  ["one long string", `{"a":"${'\\"'.repeat(4_000_000)}"}`],
  ["many values", `[${"1,".repeat(MAX_SHOWN_CHARS / 3)}1]`],
  ["deep nesting", `${"[".repeat(5000)}${"]".repeat(5000)}`],
])("a document too large to show is cut, and says so: %s", (_, json) => {
  const { text, cut } = indentJson(json);
  expect([cut, text.length]).toEqual([true, MAX_SHOWN_CHARS]);
});

const at = (process, operations, commits) => ({ store: "s", process, operations, commits });
const STEADY = { operations: 100, commits: 10 };

test.each([
  ["sums processes", [at("a", 0, 0), at("b", 50, 5)], [at("b", 150, 15), at("a", 100, 10)], 2000, STEADY],
  ["skips one that joins", [at("a", 0, 0)], [at("a", 200, 20), at("b", 1e6, 1e5)], 2000, STEADY],
  ["skips one that leaves", [at("a", 0, 0), at("b", 1e6, 1e5)], [at("a", 200, 20)], 2000, STEADY],
  [
    "skips one that restarts",
    [at("a", 0, 0), at("b", 900, 90)],
    [at("a", 200, 20), at("b", 5, 1)],
    2000,
    STEADY,
  ],
  ["is unknown at first", [], [at("a", 200, 20)], 2000, undefined],
  ["is unknown after a long gap", [at("a", 0, 0)], [at("a", 200, 20)], 60_000, undefined],
])("the rate %s", (_, before, after, elapsedMs, rates) => {
  expect(ratesBetween(before, after, elapsedMs)).toEqual(rates);
});

const graph = (total, ...lost) => ({
  nodes: [{ id: "a", total }],
  unreachable: lost.map((process) => ({ process })),
});

test.each([
  ["is its total's rise", graph(10), graph(30), [["a", 10]]],
  ["is unknown after a restart", graph(30), graph(10), []],
  ["is unknown when a process is back", graph(10, "worker"), graph(9000), []],
  ["is unknown where nothing is counted", graph(null), graph(null), []],
])("a node's rate %s", (_, before, after, rates) => {
  expect([...nodeRates(before, after, 2000)]).toEqual(rates);
});
