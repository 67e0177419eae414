import { randomBytes } from "node:crypto";
import { type Caller, closedLoop } from "./closed-loop.js";
import { idOf, type MakeDocument } from "./documents.js";
import type { Ledger } from "./ledger.js";
import { keysByCaller, type Shape } from "./traffic.js";
import type { Measurement, Settings } from "./workload.js";

/** Starts the name of all that this run makes on a server. */
export const RUN_NAME = `sluice-bench-${randomBytes(4).toString("hex")}`;
export const STORE = "bench";

/** A new collection or index, for one measurement. Disposing of it drops it. */
export interface Dataset extends AsyncDisposable {
  /** Its path in an address. */
  readonly path: string;
  /** The `storage` of a Store that reaches it. */
  readonly storage: object;
  readonly ledger: Ledger;
  /** Reads every document from the server itself, and throws unless they match the ledger. */
  check(): Promise<void>;
}

/** It starts with the keys below `documents`, each counting 0. */
export type OpenDataset<D extends Dataset = Dataset> = (documents: number, make?: MakeDocument) => Promise<D>;

export const uriOf = ({ path }: Dataset, key: number): string => `sink://${STORE}/${path}/s:${idOf(key)}`;

/** What an application does without Sluice. */
export interface Baseline<D extends Dataset> {
  readonly label: string;
  caller(dataset: D, keys: readonly number[]): Caller;
}

export async function measureBaseline<D extends Dataset>(
  settings: Settings,
  open: OpenDataset<D>,
  shape: Shape,
  baseline: Baseline<D>,
): Promise<Measurement> {
  await using dataset = await open(shape.documents);
  const callers = keysByCaller(shape).map((keys) => baseline.caller(dataset, keys));
  const measurement = await closedLoop(baseline.label, callers, settings);
  await dataset.check();
  return measurement;
}
