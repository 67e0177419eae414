import { expect, it, vi } from "vitest";
import { Failure } from "../../../src/model/failure.js";
import { takeBugs } from "../../support/environment.js";
import { LogRig } from "../log-rig.js";

it("reports a bug in a look that nothing awaits, and looks afresh the next time", async () => {
  const rig = new LogRig();
  const { log, driver } = await rig.engine();
  vi.spyOn(driver, "ensureTopic").mockRejectedValueOnce(new Error("planted"));
  expect(log.topics.outage(new Failure("NOT_FOUND", "no such topic")).code).toBe("UNAVAILABLE");
  await rig.clock.advance(1);
  expect(takeBugs()).toMatchObject([{ fields: { actor: "topic", err: { message: "planted" } } }]);
  expect(await rig.settle(log.topics.refresh())).toHaveProperty("digest");
});
