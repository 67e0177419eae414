import { expect, it, vi } from "vitest";
import { FeedActor } from "../../../src/actors/feeds/feed-actor.js";
import { takeBugs } from "../../support/environment.js";
import { LogRig } from "../log-rig.js";

it("restarts a feed after a bug, and still forwards the marker that it had", async () => {
  const rig = new LogRig();
  const settled = vi.fn().mockRejectedValueOnce(new Error("planted"));
  const forwardMarkers = vi.fn();
  const actor = new FeedActor({
    settings: { name: "out", delayMs: 3600_000, markers: true },
    environment: rig.environment,
    journal: { settled, idle: { remove() {} } },
    markersTo: { forwardMarkers },
    partitions: () => 1,
  });
  actor.start();
  actor.marker({ partition: 0, hops: 2 });
  await rig.until(() => actor.state === "restarting");
  expect(takeBugs()).toMatchObject([{ fields: { actor: "feed", feed: "out" } }]);
  await rig.until(() => actor.state === "passive" && forwardMarkers.mock.calls.length > 0);
  expect(forwardMarkers.mock.calls).toEqual([[[0], 1, 3]]);
  await actor.stop();
  expect(actor.state).toBe("stopped");
});
