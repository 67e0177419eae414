import { expect, test } from "vitest";
import { StreamTimes } from "../../../src/actors/timers/stream-times.js";
import { Rig } from "../rig.js";

test("programs that ask for the stream time share one read, which begins outside them", async () => {
  const rig = new Rig();
  const node = rig.node();
  const { rows } = node.actor.store;
  await rig.settle(new StreamTimes(rows, rig.clock).raise("in", 5000));
  const times = new StreamTimes(rows, rig.clock);
  const before = node.calls.length;

  expect([times.recent("in"), times.recent("in")]).toMatchObject([{ retryable: true }, { retryable: true }]);
  expect(node.calls).toHaveLength(before);
  await rig.clock.advance(10);
  expect(times.recent("in")).toBe(5000);
  expect(node.calls).toHaveLength(before + 1);
});
