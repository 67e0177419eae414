import { createRequire } from "node:module";
import { expect, it } from "vitest";

it("sends encoded documents without changing the driver for its other users", async () => {
  const commands = createRequire(import.meta.url)("mongodb/lib/cmap/commands.js");
  const state = () =>
    [commands, commands.DocumentSequence.prototype, commands.OpMsgRequest.prototype].map((each) =>
      Object.getOwnPropertyNames(each).map((name) => [name, each[name]]),
    );
  const before = state();
  const { RawSequence } = await import("../../../src/storage/mongodb/raw-sequence.js");
  const sequence = new RawSequence("documents", Buffer.from([5, 0, 0, 0, 0]));
  sequence.toBin();
  expect(sequence.sent).toBe(true);
  expect(state()).toEqual(before);
});
