import { describe, expect, it } from "vitest";
import { Bundles } from "../../../src/actors/consumer/bundles.js";

const range = (count) => Array.from({ length: count }, (_, index) => index);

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
