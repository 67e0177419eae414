import { defineConfig } from "vitest/config";
import { quickTests } from "./test/support/quick-tests.js";

/** Properties and the simulator are most of what the quick tests would cost. */
const SHORT_SEARCHES = { FUZZ_RUNS: "200", SLUICE_TEST_QUICK: "1" };

// Tests wait on conditions, so a long timeout costs nothing until something is broken.
export default defineConfig(({ mode }) => ({
  test: {
    ...(mode === "quick"
      ? { include: quickTests(import.meta.dirname), env: SHORT_SEARCHES }
      : { include: ["test/**/*.test.ts"], globalSetup: "test/support/bundle-command.ts" }),
    setupFiles: ["test/support/no-bugs.ts"],
    pool: "forks",
    maxWorkers: 2,
    testTimeout: 120_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 60_000, interval: 25 } },
  },
}));
