import { describe, it } from "vitest";
import { runningPid, type ServerName } from "../../scripts/servers/shared-servers.js";

export { servers } from "../../scripts/servers/shared-servers.js";

/** A suite that needs something of the machine. Without it the suite is skipped, or in CI fails. */
export function describeUnless(obstacle: string | undefined, title: string, body: () => void): void {
  if (obstacle === undefined) {
    describe(title, body);
  } else if (process.env.CI) {
    it(title, () => {
      throw new Error(`CI skips nothing, but ${obstacle}`);
    });
  } else {
    process.stderr.write(`Skipped "${title}": ${obstacle}\n`);
    it.skip(title);
  }
}

/** A suite on the shared servers, or on private instances of the same kinds. */
export function describeOn(names: readonly ServerName[], title: string, body: () => void): void {
  const missing = names.filter((name) => runningPid(name) === undefined);
  const obstacle = `it needs ${missing.join(" and ")} (npm run servers -- start ${missing.join(" ")})`;
  describeUnless(missing.length > 0 ? obstacle : undefined, title, body);
}
