import { availableParallelism } from "node:os";
import { ConfigError } from "../../config/config-error.js";
import type { Config } from "../../config/schema.js";
import type { Logger } from "../../model/environment.js";
import { type Duty, feedTargets, plannedStores } from "../../service/wiring/plan.js";

export interface Machine {
  readonly cores: number;
  /** Of the container, where it has one. */
  readonly memoryLimitBytes: number;
}

/** The default watermark of 288 MiB is meant for a process of 512 MiB. */
const LIMIT_PER_WATERMARK = 512 / 288;

export function thisMachine(): Machine {
  return { cores: availableParallelism(), memoryLimitBytes: process.constrainedMemory() || Infinity };
}

/** The memory that one process needs under this configuration. */
export function processLimitBytes({ memory }: Config): number {
  return Math.round(memory.high_watermark * LIMIT_PER_WATERMARK);
}

/** How many cores to use. A number that cannot be had is refused, while `auto` takes what can. */
export function partCount(
  cores: number | "auto",
  config: Config,
  duty: Duty,
  machine: Machine,
  logger: Logger,
): number {
  if (cores === 1) return 1;
  const reason = reasonForOne(config, duty);
  if (cores !== "auto") {
    if (reason !== undefined) throw new ConfigError(`--cores ${cores}: ${reason}`);
    return cores;
  }
  if (reason !== undefined) {
    logger.warn({ reason }, "Using one core");
    return 1;
  }
  const partsThatFit = Math.floor(machine.memoryLimitBytes / processLimitBytes(config)) - 1;
  const count = Math.max(1, Math.min(machine.cores, partsThatFit));
  if (count < machine.cores) logger.warn({ cores: count }, "The memory limit has no room for more cores");
  return count;
}

function reasonForOne(config: Config, duty: Duty): string | undefined {
  if (duty.role === "gateway")
    return "a gateway has no actors to spread over cores. Run several gateways behind a load balancer.";
  const served = plannedStores(config, duty);
  for (const { name, storage, log } of [...served, ...feedTargets(config, duty, served)]) {
    const key = storage.driver === "embedded" ? "storage" : log?.driver === "embedded" ? "log" : undefined;
    if (key === undefined) continue;
    return `stores.${name}.${key} is embedded, so it belongs to one process and cores cannot share it. Give it a server, or serve that Store apart with --store.`;
  }
  return undefined;
}
