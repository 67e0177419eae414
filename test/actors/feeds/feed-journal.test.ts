import { expect, it, vi } from "vitest";
import { FeedJournal } from "../../../src/actors/feeds/feed-journal.js";
import { takeBugs } from "../../support/environment.js";
import { LogRig } from "../log-rig.js";

it("reports a bug in closing rows, and leaves them open", async () => {
  const rig = new LogRig();
  const write = vi
    .fn()
    .mockResolvedValueOnce([{ kind: "committed" }])
    .mockRejectedValue(new Error("planted"));
  const journal = new FeedJournal({ write }, rig.environment);
  journal.add({
    settings: { path: "items" },
    filter: { keysOf: () => ["a"] },
    rows: { plan: (keys) => [{ key: "row", content: { keys } }] },
    backlog: { add() {} },
  });
  const close = await journal.open("items", []);
  close(true);
  await rig.settle(journal.settled());
  expect(takeBugs()).toMatchObject([{ fields: { actor: "feed", err: { message: "planted" } } }]);
});
