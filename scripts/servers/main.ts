import { Argument, program } from "commander";
import { startShared, stopShared } from "./control.js";
import { folderOf, PORTS, runningPid, SERVER_NAMES, type ServerName } from "./shared-servers.js";

function command(name: string, description: string, action: (names: ServerName[]) => unknown): void {
  program
    .command(name)
    .description(description)
    .addArgument(new Argument("[servers...]").choices(SERVER_NAMES).default(SERVER_NAMES, "all"))
    .action(async (names: ServerName[]) => void (await action(names)));
}

program.name("npm run servers --").description("The real servers that tests and benchmarks share");

command("start", "fetch and start them, and leave them running", async (names) => {
  if ((await startShared(names)).failed.length > 0) process.exitCode = 1;
});

command("stop", "stop them and remove their data", stopShared);

command("status", "say which of them run", (names) => {
  for (const name of names) {
    const pid = runningPid(name);
    const state = pid ? `running on port ${PORTS[name]}, pid ${pid}, in ${folderOf(name)}` : "stopped";
    console.log(`${name.padEnd(14)}${state}`);
  }
});

await program.parseAsync();
