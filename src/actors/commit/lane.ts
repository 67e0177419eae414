import { Backend, type BackendOptions } from "./backend.js";
import { DocumentCommitter } from "./document-committer.js";
import { DocumentLoader } from "./document-loader.js";
import { type SpentMarks, Tombstones } from "./tombstones.js";

/**
 * One way to a Store, with bulks and a window of its own. Callers have one and the backlog another, so that a caller's
 * write neither queues behind the backlog's calls nor rides in one of its bulks.
 */
export interface Lane {
  readonly backend: Backend;
  readonly loader: DocumentLoader;
  readonly committer: DocumentCommitter;
}

export type Lanes = Readonly<Record<"caller" | "backlog", Lane>>;

export function openLane(name: string, options: BackendOptions, rows: SpentMarks): Lane {
  const { environment, counters } = options;
  const { clock } = environment;
  const { markRetentionMs } = options.settings;
  const backend = new Backend(options);
  const tombstones = new Tombstones(name, backend, clock, markRetentionMs, rows);
  const shared = { backend, tombstones, counters, markRetentionMs };
  const loader = new DocumentLoader({ ...shared, clock });
  return { backend, loader, committer: new DocumentCommitter({ ...shared, loader, environment }) };
}
