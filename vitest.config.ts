import { defineConfig } from "vitest/config";
import { quickTests } from "./test/support/quick-tests.js";

// Tests wait on conditions, so a long timeout costs nothing until something is broken.
export default defineConfig(({ mode }) => ({
  test: {
    ...(mode === "quick"
      ? { include: quickTests(import.meta.dirname) }
      : { include: ["test/**/*.test.ts"], globalSetup: "test/support/bundle-command.ts" }),
    setupFiles: ["test/support/no-bugs.ts"],
    pool: "forks",
    maxWorkers: 2,
    testTimeout: 120_000,
    hookTimeout: 300_000,
    expect: { poll: { timeout: 60_000, interval: 25 } },
  },
}));
