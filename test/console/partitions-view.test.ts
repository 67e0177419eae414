import { expect, test } from "vitest";
import { partitionsView } from "../../src/console/partitions-view.js";

test("a partition of a paused source says what holds it back", () => {
  const partition = { store: "local", source: "orders", topic: "orders", partition: 0, state: "suspended" };
  expect(JSON.stringify(partitionsView([partition], []))).toContain("Its source is paused");
});
