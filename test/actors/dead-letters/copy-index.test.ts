import { expect, it } from "vitest";
import { CopyIndex } from "../../../src/actors/dead-letters/copy-index.js";

it("keeps the index of dead letters' copies within its capacity", () => {
  const index = new CopyIndex(0, 3);
  ["a", "b", "a", "c", "d", "e", "e"].forEach((id, offset) => index.add(offset, { id }));
  expect(["a", "b", "c", "e"].map((id) => index.get(id)?.count)).toEqual([undefined, undefined, 1, 2]);
  expect(index.forgottenBelow).toBe(2);
});
