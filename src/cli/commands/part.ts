import type { Command } from "commander";
import { tuneCollector } from "../../service/system-memory.js";
import { CommandError } from "../command-error.js";

/** What `sluice serve --cores` runs for each core. The argument only names it in a list of processes. */
export function addPartCommand(program: Command): void {
  program.command("serve-part <name>", { hidden: true }).action(async () => {
    if (!process.connected) throw new CommandError("Only `sluice serve --cores` starts a part.");
    // Without its front nobody can reach or stop it, so it ends as if it had been killed too.
    process.on("disconnect", () => process.exit(1));
    // A terminal or a service manager signals every process at once, and it is the front that orders a drain or a reload.
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => undefined);
    tuneCollector();
    await (await import("../cores/part.js")).runPart();
  });
}
