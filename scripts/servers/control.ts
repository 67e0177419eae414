import { rm, writeFile } from "node:fs/promises";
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
};

/** Starts, empty, those that do not run yet. One that cannot start is reported, and holds up no other. */
export async function startShared(
  names: readonly ServerName[],
): Promise<{ started: ServerName[]; failed: ServerName[] }> {
  const started: ServerName[] = [];
  const failed: ServerName[] = [];
  const missing = names.filter((name) => runningPid(name) === undefined);
  await Promise.all(
    missing.map(async (name) => {
      try {
        await start(name);
        started.push(name);
        console.error(`Started ${name} on port ${PORTS[name]}`);
      } catch (error) {
        failed.push(name);
        console.error(`Cannot run ${name} here: ${(error as Error).message}`);
      }
    }),
  );
  return { started, failed };
}

async function start(name: ServerName): Promise<void> {
  const port = PORTS[name];
  if (!(await isFree(port))) throw new Error(`another program holds port ${port}`);
  const folder = folderOf(name);
  await rm(folder, { recursive: true, force: true });
  const server = await LAUNCHERS[name]({ folder, port });
  await writeFile(pidFileOf(name), identityOf(server.pid!));
}

/** Their data is thrown away, so there is nothing to shut down in order. */
export async function stopShared(names: readonly ServerName[]): Promise<void> {
  for (const name of names) {
    const pid = runningPid(name);
    if (pid === undefined) continue;
    signalGroup(pid, "SIGKILL");
    await waitFor(`${name} to stop`, () => isFree(PORTS[name]));
    await rm(folderOf(name), { recursive: true, force: true, maxRetries: 5 });
    console.error(`Stopped ${name}`);
  }
}
