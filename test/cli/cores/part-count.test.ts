import { expect, test } from "vitest";
import { stringify } from "yaml";
import { partCount } from "../../../src/cli/cores/part-count.js";
import { parseConfig } from "../../../src/config/load.js";
import { testLogger } from "../../support/environment.js";

const storage = { driver: "mongodb", uri: "mongodb://127.0.0.1" };
const stores = {
  shared: { storage },
  files: { storage: { driver: "embedded" } },
  logged: { storage, log: { driver: "embedded" } },
};
const count = (cores, store, { role = "all", memoryLimitBytes = Infinity, logged = [] } = {}) =>
  partCount(
    cores,
    parseConfig(stringify({ stores }), "test"),
    { role, stores: [store] },
    { cores: 8, memoryLimitBytes },
    testLogger(logged),
  );

test.each([
  ["files", "all", "stores.files.storage is embedded"],
  ["logged", "worker", "stores.logged.log is embedded"],
  ["shared", "gateway", "a gateway has no actors"],
])("for %s in the role %s a number is refused, and auto takes one core and says why", (store, role, why) => {
  expect(() => count(2, store, { role })).toThrow(`--cores 2: ${why}`);
  const logged = [];
  expect([count(1, store, { role, logged }), count("auto", store, { role, logged })]).toEqual([1, 1]);
  expect(logged).toMatchObject([{ level: "warn", fields: { reason: expect.stringContaining(why) } }]);
});

test.each([
  [Infinity, 8],
  [2048, 3],
  [512, 1],
])("auto within %d MiB takes %d cores, and leaves room for the front", (mebibytes, cores) => {
  expect(count("auto", "shared", { memoryLimitBytes: mebibytes * 2 ** 20 })).toBe(cores);
});
