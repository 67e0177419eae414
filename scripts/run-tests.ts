import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { fileURLToPath } from "node:url";
import { startShared } from "./servers/control.js";
import { SERVER_NAMES } from "./servers/shared-servers.js";

const vitest = fileURLToPath(new URL("../node_modules/vitest/vitest.mjs", import.meta.url));

async function runVitest(): Promise<number> {
  const child = spawn(process.execPath, [vitest, "run", ...process.argv.slice(2)], {
    stdio: "inherit",
    env: { ...process.env, SLUICE_TEST_BUILT: "1" },
  });
  process.once("exit", () => child.kill());
  const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
  return code ?? 128 + constants.signals[signal];
}

const failed = await startShared(SERVER_NAMES, { untilExit: true });
if (failed.length > 0 && process.env.CI) {
  console.error(`CI skips nothing, and ${failed.join(", ")} could not start.`);
  process.exit(1);
}
process.exitCode = await runVitest();
if (failed.length > 0) {
  console.error(`The suites that need ${failed.join(", ")} were skipped. See docs/development.md.`);
}
