import { Network, type Output } from "../../actors/effects/network.js";
import { EventOutput } from "../../actors/effects/output.js";
import { DEFAULT_LOG_SETTINGS } from "../../actors/ports/log-settings.js";
import type { Config } from "../../config/schema.js";
import type { EffectLimits } from "../../model/effects.js";
import type { Environment } from "../../model/environment.js";
import type { Program } from "../../model/operation.js";
import type { Backends } from "./backends.js";
import { prepareBrokers } from "./drivers.js";

export function effectLimits({ limits }: Config): EffectLimits {
  return {
    maxEffects: limits.max_effects,
    maxTimers: limits.max_timers,
    maxMessageHops: limits.max_message_hops,
    maxPendingEffects: limits.max_pending_effects,
  };
}

/** Connects the outputs. Each Store with a Log then joins by itself. */
export async function openNetwork(
  config: Config,
  program: (name: string) => Program | undefined,
  backends: Backends,
  environment: Environment,
): Promise<Network> {
  const outputs = new Map<string, Output>();
  for (const [name, output] of Object.entries(config.outputs)) {
    const key = `outputs.${name}`;
    const openBrokers = prepareBrokers(config, key, output);
    const { partitions = DEFAULT_LOG_SETTINGS.partitions, replication_factor: replicationFactor } = output;
    const { key_encoding: keyEncoding = "string", value_encoding: valueEncoding = "json" } = output;
    const opened = new EventOutput({
      log: openBrokers && (await backends.connect(openBrokers, key)),
      topic: { name: output.topic, partitions, replicationFactor },
      format: { keyEncoding, valueEncoding },
      maxRecordBytes: config.limits.max_record_bytes,
      environment,
    });
    outputs.set(name, opened);
  }
  return new Network({ limits: effectLimits(config), outputs, stores: Object.keys(config.stores), program });
}
