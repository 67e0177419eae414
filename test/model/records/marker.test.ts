import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Failure } from "../../../src/model/failure.js";
import {
  markerHops,
  markerRecord,
  markerTargets,
  MAX_MARKER_HOPS,
} from "../../../src/model/records/marker.js";
import { fuzz, good, messageOf } from "../arbitraries.js";

const range = (count) => Array.from({ length: count }, (_, index) => index);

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
