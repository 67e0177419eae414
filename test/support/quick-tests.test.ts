import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { quickTests } from "./quick-tests.js";

const quick = quickTests(process.cwd());

test.each([
  ["runs on fakes", "test/actors/address/marks.test.ts", true],
  ["needs a server", "test/storage/mongodb/contract.test.ts", false],
  ["needs one through its fixture", "test/storage/search/contract.test.ts", false],
  ["starts the command", "test/cli/commands.test.ts", false],
])("whether a test is quick when it %s", (_, file, expected) => {
  expect(file).toSatisfy(existsSync);
  expect(quick.includes(file)).toBe(expected);
});
