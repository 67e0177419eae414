import type { Logger } from "../model/environment.js";

/** After a bug no state in memory can be trusted, and a restart is safe. Node's own report would print every property. */
export function exitOnBugs(logger: Logger): void {
  process.on("uncaughtException", (error) => {
    logger.error({ err: error }, "Stopping on a bug");
    process.exit(70);
  });
  // A log collector that goes away must not take the server with it.
  process.stderr.on("error", () => undefined);
}
