import { expect, test } from "vitest";
import { shareOf } from "../../../scripts/sim/share.js";

test.each([1, 4, 13, 30])("the shares of %i mutations are small, and hold each of them once", (count) => {
  const items = [...Array(count).keys()];
  const hashes = items.map((n) => (0xfe000000 + n).toString(16).padEnd(40, "c"));
  const shares = new Map(hashes.map((hash) => shareOf(items, hash)).map((share) => [share.join(), share]));
  expect([...shares.values()].flat().sort((a, b) => a - b)).toEqual(items);
  expect(Math.max(...[...shares.values()].map((share) => share.length))).toBeLessThanOrEqual(4);
});
