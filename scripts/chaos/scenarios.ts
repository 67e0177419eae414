import type { Backend } from "./servers/backend.js";
import { startMongoBackend } from "./servers/mongo-backend.js";
import { startSearchBackend } from "./servers/search-backend.js";

export interface Scenario {
  startBackend(): Promise<Backend>;
  readonly brokers: 1 | 3;
  /** How much of the usual load it takes, so that two cores have time left to start a server. */
  readonly loadShare: number;
}

/** Each replicates the one server that it kills. */
export const SCENARIOS = {
  mongodb: { startBackend: () => startMongoBackend(3), brokers: 1, loadShare: 1 },
  kafka: { startBackend: () => startMongoBackend(1), brokers: 3, loadShare: 1 },
  search: { startBackend: startSearchBackend, brokers: 1, loadShare: 0.5 },
} satisfies Record<string, Scenario>;

export type ScenarioName = keyof typeof SCENARIOS;
