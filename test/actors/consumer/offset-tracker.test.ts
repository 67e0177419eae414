import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { OffsetTracker } from "../../../src/actors/consumer/offset-tracker.js";
import { fuzz } from "../../model/arbitraries.js";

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
    expect(() => tracker.add({ ...entry })).toThrow("in the order of their offsets");
    tracker.resolve(entry);
    expect(() => tracker.resolve(entry)).toThrow("settles once");
  });
});
