import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type SluiceProcess, startSluice } from "../servers/sluice.js";
import { summariseProfile } from "./cpu-profile.js";
import { type Dataset, STORE } from "./dataset.js";
import type { Settings } from "./workload.js";

export const PROGRAMS = fileURLToPath(new URL("programs", import.meta.url));

export interface Setup {
  readonly role?: "all" | "gateway" | "engine" | "worker";
  /** For `--cores`. */
  readonly cores?: number;
  /** More keys for the Store's entry, and for the top of the config. What neither sets is at its default. */
  readonly store?: object;
  readonly config?: object;
  /** It leaves its groups at the end, so that a successor need not wait for its session to time out. */
  readonly orderly?: boolean;
  /** To put beside the config. */
  readonly files?: Record<string, string> | undefined;
}

export type BenchSluice = SluiceProcess & AsyncDisposable & { readonly pid: number };

let profiles = 0;

/** The built command, serving one Store. A gateway has no dataset. */
export async function launchSluice(
  { name, profileFolder, onLaunch }: Settings,
  dataset: Dataset | undefined,
  { role = "all", cores, store, config, orderly, files }: Setup = {},
): Promise<BenchSluice> {
  // Parts inherit Node's flags, so each launch has a folder, in which Node names a file for each process.
  const folder = profileFolder && resolve(profileFolder, `${name}-${++profiles}-${role}-${process.pid}`);
  const spawnedMs = performance.now();
  const sluice = await startSluice({
    built: true,
    args: ["--role", role, ...(cores === undefined ? [] : ["--cores", String(cores)])],
    config: { programs: PROGRAMS, stores: { [STORE]: { storage: dataset?.storage, ...store } }, ...config },
    ...(files && { files }),
    nodeArgs: folder ? ["--cpu-prof", `--cpu-prof-dir=${folder}`] : [],
  });
  const startUpMs = performance.now() - spawnedMs;
  onLaunch?.(sluice.pid!);
  return Object.assign(sluice as BenchSluice, {
    async [Symbol.asyncDispose]() {
      const died = !sluice.running;
      // Only an orderly exit writes the profile.
      if (orderly || folder) await sluice.kill("SIGTERM");
      await sluice.stop();
      if (died) console.error(`Sluice exited by itself. It printed:\n${sluice.output.slice(-4000)}`);
      else if (folder)
        for (const file of await readdir(folder))
          console.error(await summariseProfile(join(folder, file), startUpMs));
    },
  });
}
