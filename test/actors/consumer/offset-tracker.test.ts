import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { IngestWindow, WindowShare } from "../../../src/actors/consumer/ingest-window.js";
import { OffsetTracker } from "../../../src/actors/consumer/offset-tracker.js";
import { Page } from "../../../src/actors/consumer/page.js";
import { PackedRecords } from "../../../src/mailboxes/packed-records.js";
import { fuzz } from "../../model/arbitraries.js";
import { serialize } from "bson";

const HOLDER = { waitsFor: "store", uri: undefined, takenAtMs: 0, heldBy: undefined };
const documentAt = (offset) => Buffer.from(serialize({ offset }));
const recordAt = (offset, value = `v${offset}`) => ({
  offset,
  timestampMs: 0,
  key: null,
  value: Buffer.from(value),
  headers: {},
});

function setUp(start) {
  const window = new IngestWindow();
  const tracker = new OffsetTracker(start, new WindowShare(window));
  const take = (records) => {
    const page = new Page(PackedRecords.of(records));
    return records.map(({ offset }, index) => ({
      page,
      offset,
      entry: tracker.add(page, index, HOLDER, offset * 2, documentAt(offset)),
    }));
  };
  return { window, tracker, take };
}

describe("the offset tracker", () => {
  it("always gives the lowest unresolved offset, and its pages keep what is open however they are thinned", () => {
    const step = fc.record({
      kind: fc.constantFrom("take", "resolve", "resolve", "resolve", "resolve", "resolve", "skip", "thin"),
      n: fc.nat(50),
    });
    fc.assert(
      fc.property(fc.nat(), fc.array(step, { maxLength: 200, size: "max" }), (start, steps) => {
        const { window, tracker, take } = setUp(start);
        const open = [];
        let next = start;
        for (const { kind, n } of steps) {
          if (kind === "skip") tracker.skipTo((next += n));
          if (kind === "thin") tracker.thin(undefined);
          if (kind === "take")
            open.push(
              ...take(Array.from({ length: 1 + (n % 9) }, () => recordAt((next += 1 + (n % 3)) - 1))),
            );
          if (kind === "resolve" && open.length > 0) {
            const [{ page, entry }] = open.splice(n % open.length, 1);
            tracker.resolve(page, entry);
          }
          expect([tracker.prefix, window.records]).toEqual([open[0]?.offset ?? next, open.length]);
        }
        expect(
          open.map(({ page, entry }) => [
            String(page.recordOf(entry).value),
            page.timeOf(entry),
            page.documentOf(entry),
          ]),
        ).toEqual(open.map(({ offset }) => [`v${offset}`, offset * 2, documentAt(offset)]));
        for (const { page, entry } of open) tracker.resolve(page, entry);
        expect(window).toMatchObject({ records: 0, bytes: 0 });
      }),
      { ...fuzz, numRuns: 100 },
    );
  });

  it("lets go of the resolved records around a stuck one", () => {
    const { window, tracker, take } = setUp(0);
    const [stuck, ...others] = take(
      Array.from({ length: 100 }, (_, offset) => recordAt(offset, "x".repeat(10_000))),
    );
    for (const { page, entry } of others) tracker.resolve(page, entry);
    expect(window.bytes).toBeGreaterThan(1_000_000);
    tracker.thin(undefined);
    expect(window.bytes).toBeLessThan(11_000);
    expect(stuck.page.recordOf(stuck.entry).value.buffer.byteLength).toBeLessThan(11_000);
  });

  it("counts and thins a page whose earlier records were all resolved before a stuck one was taken", () => {
    const { window, tracker } = setUp(0);
    const records = Array.from({ length: 100 }, (_, offset) => recordAt(offset, "x".repeat(10_000)));
    const page = new Page(PackedRecords.of(records));
    for (let index = 0; index < 99; index++) tracker.resolve(page, tracker.add(page, index, HOLDER, 0));
    expect(window.bytes).toBe(0);
    tracker.add(page, 99, HOLDER, 0);
    expect(window.bytes).toBeGreaterThan(1_000_000);
    tracker.thin(undefined);
    expect(window.bytes).toBeLessThan(11_000);
  });

  it("takes an offset out of order, or resolved twice, for a bug", () => {
    const { tracker, take } = setUp(5);
    const [{ page, entry }] = take([recordAt(5)]);
    tracker.resolve(page, entry);
    expect(() => tracker.resolve(page, entry)).toThrow("settles once");
    expect(() => take([recordAt(5)])).toThrow("in the order of their offsets");
  });
});
