import { expect, it } from "vitest";
import { checkTransfers } from "../../../scripts/chaos/checker/check-transfers.js";

const SOUND = {
  a: "debit 1 -5,debit 2 -7,debit 3 -1,refund 3 1,due 1 0,due 2 0,due 3 0,idle 3 0",
  b: "credit 1 5,credit 2 7",
};

function kindsIn(accounts = {}, alter = (events) => events, outcome = "acknowledged") {
  const lists = Object.entries({ ...SOUND, ...accounts }).map(
    ([key, text]) => [key, text.split(",")] as const,
  );
  const events = lists.flatMap(([key, entries]) =>
    entries.map((entry, place) => ({ key, entry, eventId: key + place, timeMs: 10, appendedMs: 10 })),
  );
  const transfers = ["1", "2", "3"].map((id) => ({ id, from: "a", to: "b", bounces: id === "3", outcome }));
  const history = { transfers, stored: Object.fromEntries(lists), events: alter(events) };
  return [...new Set(checkTransfers(history as never).map(({ kind }) => kind))];
}

it.each([
  ["a sound history", {}, []],
  ["a lost credit", { b: "credit 1 5" }, ["lost", "unbalanced"]],
  ["a doubled credit", { b: `${SOUND.b},credit 2 7` }, ["doubled", "unbalanced"]],
  ["credits out of order", { b: "credit 2 7,credit 1 5" }, ["reordered"]],
  ["a timer that fires twice", { a: `${SOUND.a},due 1 0` }, ["doubled"]],
  ["a replaced timer that fires", { a: `${SOUND.a},idle 2 0` }, ["unexpected"]],
  ["a timer that never fires", { a: SOUND.a.replace(",idle 3 0", "") }, ["lost"]],
])("judges the accounts of %s", (_, accounts, kinds) => {
  expect(kindsIn(accounts)).toEqual(kinds);
});

it.each([
  ["a copy", (events) => [...events, events[0]], []],
  ["a copy with an id of its own", (events) => [...events, { ...events[0], eventId: "x" }], ["wrong event"]],
  ["another under a used id", (events) => [...events, { ...events[0], entry: "x" }], ["wrong event"]],
  ["one missing", (events) => events.slice(1), ["wrong event"]],
  ["an early one", (events) => events.map((event) => ({ ...event, appendedMs: 9 })), ["early"]],
])("judges events with %s", (_, alter, kinds) => {
  expect(kindsIn({}, alter)).toEqual(kinds);
});

it("takes an unknown debit for done once it is there, and a refused one never", () => {
  expect([kindsIn({}, undefined, "unknown"), kindsIn({}, undefined, "refused")]).toEqual([
    [],
    ["unexpected"],
  ]);
});
