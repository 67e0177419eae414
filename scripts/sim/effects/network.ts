import { Network } from "../../../src/actors/effects/network.js";
import { EventOutput } from "../../../src/actors/effects/output.js";
import { DEFAULT_EFFECT_LIMITS } from "../../../src/model/effects.js";
import type { Environment } from "../../../src/model/environment.js";
import type { Program } from "../../../src/model/operation.js";
import { STORE } from "../operations.js";
import { OUTPUT, PROGRAMS } from "./acts.js";

export function programNamed(name: string): Program | undefined {
  const source = PROGRAMS[name];
  return source === undefined ? undefined : { name, source };
}

/** What one node's effects can reach: its own Store, and one output on that Store's Log. */
export function effectNetwork(environment: Environment): Network {
  const output = new EventOutput({
    log: undefined,
    topic: { name: OUTPUT, partitions: 2, replicationFactor: 1 },
    format: { keyEncoding: "string", valueEncoding: "json" },
    maxRecordBytes: 10_000,
    environment,
  });
  return new Network({
    limits: DEFAULT_EFFECT_LIMITS,
    outputs: new Map([[OUTPUT, output]]),
    stores: [STORE],
    program: programNamed,
  });
}
