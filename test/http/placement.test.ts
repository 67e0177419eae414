import { expect, test } from "vitest";
import { Placement } from "../../src/http/gateway/placement.js";
import { hashOf, rendezvous } from "../../src/http/gateway/rendezvous.js";

function rig(count = 2) {
  const parts = Array.from({ length: count }, (_, index) => ({ seed: hashOf(`part-${index + 1}`) }));
  let nowMs = 0;
  const placement = new Placement(parts, { elapsedMs: () => nowMs });
  const partOf = (uri) => placement.partOf(uri) ?? rendezvous(uri, parts);
  /** `steered` addresses get operations where the front sends them, and `logged` ones in the part that is named. */
  function rounds(times, { steered = [], logged = [], busyShare = 1, away = undefined }) {
    for (let round = 0; round < times; round++) {
      nowMs += 500;
      const work = [...steered.map((uri) => [uri, partOf(uri)]), ...logged];
      const activityOf = (part) => ({
        busyShare,
        operations: work.filter(([, at]) => at === part).map(([uri]) => [uri, 10]),
      });
      placement.observe(
        new Map(parts.filter((part) => part !== away).map((part) => [part, activityOf(part)])),
      );
    }
  }
  const hashedTo = (part, wanted) =>
    Array.from({ length: 500 }, (_, index) => `sink://main/db/c/s:${index}`)
      .filter((uri) => rendezvous(uri, parts) === part)
      .slice(0, wanted);
  const spread = (uris) => parts.map((part) => uris.filter((uri) => partOf(uri) === part).length);
  return { parts, placement, partOf, rounds, hashedTo, spread };
}

test.each([[[16, 0]], [[11, 5]], [[7, 9]], [[8, 8]], [[9, 1, 6, 0]]])(
  "16 hot documents that hash as %j are even after one round, by the fewest moves",
  (hashed) => {
    const { parts, placement, rounds, hashedTo, spread } = rig(hashed.length);
    const steered = hashed.flatMap((count, index) => hashedTo(parts[index], count));
    const share = 16 / hashed.length;
    rounds(1, { steered });
    expect(spread(steered)).toEqual(hashed.map(() => share));
    rounds(200, { steered });
    const surplus = hashed.reduce((sum, count) => sum + Math.max(0, count - share), 0);
    expect(placement.moves).toEqual({ follow: 0, balance: surplus });
  },
);

test.each([
  ["from a part that has time to spare", 16, 0.3],
  ["one document, which would only load another part", 1, 1],
])("it does not move %s", (_, count, busyShare) => {
  const { parts, placement, rounds, hashedTo } = rig();
  rounds(20, { steered: hashedTo(parts[0], count), busyShare });
  expect(placement.moves).toEqual({ follow: 0, balance: 0 });
});

test("addresses follow their records, and others make room for them", () => {
  const { parts, partOf, rounds, hashedTo, spread } = rig();
  const [followers, others] = [hashedTo(parts[0], 2), hashedTo(parts[1], 4)];
  rounds(40, { steered: [...followers, ...others], logged: followers.map((uri) => [uri, parts[1]]) });
  expect(followers.map(partOf)).toEqual([parts[1], parts[1]]);
  expect(spread(others)).toEqual([4, 0]);
});

test("an address follows its partition to another part, and goes back to its hash when it is quiet", () => {
  const { parts, placement, partOf, rounds, hashedTo } = rig(3);
  const [uri] = hashedTo(parts[0], 1);
  for (const holder of [parts[1], parts[2]]) {
    rounds(8, { steered: [uri], logged: [[uri, holder]] });
    expect(partOf(uri)).toBe(holder);
  }
  rounds(30, {});
  expect(placement.partOf(uri)).toBeUndefined();
});

test("an address does not follow the part that stands in for its own", () => {
  const { parts, partOf, rounds, hashedTo } = rig();
  const [uri] = hashedTo(parts[0], 1);
  rounds(10, { logged: [[uri, parts[1]]], away: parts[0] });
  rounds(1, { logged: [[uri, parts[1]]] });
  expect(partOf(uri)).toBe(parts[0]);
});
