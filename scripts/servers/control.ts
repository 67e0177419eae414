import { existsSync, rmSync } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import { constants } from "node:os";
import { launchKafka } from "./kafka.js";
import { launchMongo } from "./mongodb.js";
import { isFree } from "./ports.js";
import { launchElasticsearch, launchOpenSearch } from "./search.js";
import { type ServerProcess, type SharedPlace, signalGroup } from "./server-process.js";
import { folderOf, identityOf, pidFileOf, PORTS, runningPid, type ServerName } from "./shared-servers.js";
import { waitFor } from "./wait-for.js";

const LAUNCHERS: Record<ServerName, (shared: SharedPlace) => Promise<ServerProcess>> = {
  mongodb8: async (shared) => (await launchMongo({ version: "8.0", shared })).members[0]!.process,
  mongodb7: async (shared) => (await launchMongo({ version: "7.0", shared })).members[0]!.process,
  kafka: async (shared) => (await launchKafka({ shared })).nodes[0]!.process,
  opensearch: async (shared) => (await launchOpenSearch({ shared })).process,
  elasticsearch: async (shared) => (await launchElasticsearch({ shared })).process,
  elasticsearch9: async (shared) => (await launchElasticsearch({ major: 9, shared })).process,
};

/** A signal would end the process without its exit handlers, which kill the servers that it has started. */
export function exitOnSignals(): void {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.once(signal, () => process.exit(128 + constants.signals[signal]));
  }
}

/**
 * Starts, empty, those that do not run yet, and returns those that cannot run here.
 * With `untilExit`, the ones that it started stop when this process ends.
 */
export async function startShared(
  names: readonly ServerName[],
  { untilExit = false } = {},
): Promise<ServerName[]> {
  exitOnSignals();
  const failed: ServerName[] = [];
  const missing = names.filter((name) => runningPid(name) === undefined);
  await Promise.all(
    missing.map(async (name) => {
      try {
        await start(name);
        if (untilExit) process.once("exit", () => stopShared(name));
        console.error(`Started ${name} on port ${PORTS[name]}`);
      } catch (error) {
        failed.push(name);
        console.error(`Cannot run ${name} here: ${(error as Error).message}`);
      }
    }),
  );
  return failed;
}

async function start(name: ServerName): Promise<void> {
  const port = PORTS[name];
  await waitFor(`port ${port}, which another program holds`, () => isFree(port), { timeoutMs: 3000 });
  const folder = folderOf(name);
  if (existsSync(folder)) {
    await rm(`${folder}-died`, { recursive: true, force: true });
    await rename(folder, `${folder}-died`);
    console.error(`The last ${name} was never stopped. Its logs are now in ${folder}-died`);
  }
  const server = await LAUNCHERS[name]({ folder, port });
  await writeFile(pidFileOf(name), identityOf(server.pid!));
}

/** Its data is thrown away, so there is nothing to shut down in order. */
export function stopShared(name: ServerName): void {
  const pid = runningPid(name);
  if (pid === undefined) return;
  signalGroup(pid, "SIGKILL");
  rmSync(folderOf(name), { recursive: true, force: true, maxRetries: 5 });
  console.error(`Stopped ${name}`);
}
