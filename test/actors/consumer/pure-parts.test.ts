import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Bundles } from "../../../src/actors/consumer/bundles.js";
import { OffsetTracker } from "../../../src/actors/consumer/offset-tracker.js";
import { CopyIndex } from "../../../src/actors/dead-letters/copy-index.js";
import { parseNote } from "../../../src/model/records/dead-letter.js";
import { Failure } from "../../../src/model/failure.js";
import {
  markerHops,
  markerRecord,
  markerTargets,
  MAX_MARKER_HOPS,
} from "../../../src/model/records/marker.js";
import { parseReceipt, receiptPrefix } from "../../../src/model/records/receipt.js";
import { fuzz, good, messageOf } from "../../model/arbitraries.js";

const range = (count) => Array.from({ length: count }, (_, index) => index);

describe("the offset tracker", () => {
  it("always gives the lowest unresolved offset, and holds only the unresolved", () => {
    const step = fc.record({
      kind: fc.constantFrom("add", "add", "resolve", "resolve", "skip"),
      n: fc.nat(50),
    });
    fc.assert(
      fc.property(fc.nat(), fc.array(step, { maxLength: 200, size: "max" }), (start, steps) => {
        const tracker = new OffsetTracker(start);
        const unresolved = [];
        let next = start;
        for (const { kind, n } of steps) {
          if (kind === "skip") tracker.skipTo((next += n));
          if (kind === "add") {
            unresolved.push({ offset: next + (n % 3), earlier: undefined, later: undefined });
            tracker.add(unresolved.at(-1));
            next += (n % 3) + 1;
          }
          if (kind === "resolve" && unresolved.length > 0)
            tracker.resolve(unresolved.splice(n % unresolved.length, 1)[0]);
          expect([tracker.prefix, tracker.size]).toEqual([unresolved[0]?.offset ?? next, unresolved.length]);
        }
        expect([...tracker].map(({ offset }) => offset)).toEqual(unresolved.map(({ offset }) => offset));
      }),
      { ...fuzz, numRuns: 100 },
    );
  });

  it("takes an offset out of order, or resolved twice, for a bug", () => {
    const tracker = new OffsetTracker(5);
    const entry = { offset: 5, earlier: undefined, later: undefined };
    tracker.add(entry);
    expect(() => tracker.add({ ...entry })).toThrow("came after");
    tracker.resolve(entry);
    expect(() => tracker.resolve(entry)).toThrow("not in flight");
  });
});

describe("bundles", () => {
  it("are resolved only when the prefix has passed their last record", () => {
    const bundles = new Bundles(2);
    for (const offset of [0, 4, 5]) bundles.add(offset);
    expect([4, 5, 6].map((prefix) => bundles.resolve(prefix))).toEqual([false, true, false]);
  });

  it("keep their last end when a great many close behind a stuck record", () => {
    const bundles = new Bundles(1);
    for (const offset of range(1000)) bundles.add(offset);
    expect([999, 999, 1000].map((prefix) => bundles.resolve(prefix))).toEqual([true, false, true]);
  });
});

describe("the tiling of markers", () => {
  const count = fc.integer({ min: 1, max: 300 });

  it.each([
    ["fan-out", fc.tuple(count, count).map(([a, b]) => [a, a + b])],
    ["fan-in", fc.tuple(count, count).map(([a, b]) => [a + b, a])],
    ["equal counts", count.map((a) => [a, a])],
  ])("gives each downstream partition exactly one: %s", (_, counts) => {
    fc.assert(
      fc.property(counts, ([upstream, downstream]) => {
        const targets = range(upstream).flatMap((partition) =>
          good(markerTargets(partition, upstream, downstream)),
        );
        expect(targets.join()).toBe(range(downstream).join());
      }),
      { ...fuzz, numRuns: 100 },
    );
  });

  it("refuses a partition out of range, and a count that is none", () => {
    fc.assert(
      fc.property(count, count, fc.nat(), (upstream, downstream, beyond) => {
        for (const partition of [upstream + beyond, -1 - beyond, 0.5]) {
          expect(messageOf(markerTargets(partition, upstream, downstream))).toContain(
            `no partition ${partition}`,
          );
        }
      }),
      { ...fuzz, numRuns: 100 },
    );
    expect(markerTargets(0, 1, 0)).toBeInstanceOf(Failure);
  });

  it.each([
    [markerRecord(3), 3],
    [markerRecord(10 ** 9), MAX_MARKER_HOPS],
    [{ key: null, value: null, headers: { "sluice-flush": undefined } }, 0],
    [{ ...markerRecord(0), headers: { "sluice-flush": Buffer.from("yes") } }, 0],
    [{ ...markerRecord(0), headers: {} }, undefined],
    [{ ...markerRecord(0), key: Buffer.from("k") }, undefined],
    [{ ...markerRecord(0), value: Buffer.from("v") }, undefined],
  ])("counts the hops of record %#", (record, hops) => expect(markerHops(record)).toBe(hops));
});

describe("stored formats", () => {
  it("reads a receipt back, and refuses a later one", () => {
    const receipt = { store: "a.b-c", log: "x_-9zZ", partition: 3, acceptedAtMs: 1.9e12, lettersFrom: 7 };
    const text = `${receiptPrefix(receipt)}${2 ** 40}`;
    expect(encodeURIComponent(text)).toBe(text);
    expect(parseReceipt(text)).toEqual({ ...receipt, offset: 2 ** 40 });
    expect(messageOf(parseReceipt(`2${text.slice(1)}`))).toContain("format version 2");
  });

  it.each([
    ['{"version":2}', "format version 2"],
    ['{"version":1,"id":"a"}', "damaged at `origin`"],
    ["[]", "no format version"],
    ["{", "not JSON"],
  ])("refuses the dead letter's header %s", (text, cause) => {
    expect(messageOf(parseNote(Buffer.from(text)))).toContain(cause);
  });
});

it("keeps the index of dead letters' copies within its capacity", () => {
  const index = new CopyIndex(0, 3);
  ["a", "b", "a", "c", "d", "e", "e"].forEach((id, offset) => index.add(offset, { id }));
  expect(["a", "b", "c", "e"].map((id) => index.get(id)?.count)).toEqual([undefined, undefined, 1, 2]);
  expect(index.forgottenBelow).toBe(2);
});
