// What a fault run records. The checker knows nothing else: it imports no code of Sluice or of its simulator.

/** A document is a list of ids, or null when there is none. */
export type Ids = readonly string[] | null;

/**
 * `append` is a Merge that adds its id to the list. The three Puts store a list of their id alone. `poison` is a
 * Merge that always fails.
 */
export type Action = "append" | "upsert" | "create" | "replace" | "delete" | "poison" | "read";

/** `unmet` is a Create that found a document, or a Replace that found none. `refused` promises no effect. */
export type Outcome = "acknowledged" | "unmet" | "refused" | "unknown";

/** One operation, from its first try to its first final answer. All times are on one clock. */
export interface Call {
  readonly id: string;
  readonly caller: string;
  readonly key: string;
  readonly action: Action;
  /** Its answer says only whether it is in the Log. */
  readonly logged: boolean;
  /** Calls of one request take effect in the order in which the history lists them. */
  readonly request: number;
  readonly startMs: number;
  endMs: number;
  outcome: Outcome;
  /** What a read found, or what a write returned. */
  seen?: Ids;
}

export interface Position {
  readonly partition: number;
  readonly offset: number;
}

export interface LogRecord extends Position {
  readonly key: string;
  /** A Delete has no document, and so no id. */
  readonly id?: string | undefined;
  /** Copies of one record of a writer's batch share this. */
  readonly writerTag?: string | undefined;
}

export interface FeedEvent {
  readonly key: string;
  readonly ids: Ids;
}

export interface SourceHistory {
  readonly records: readonly (Position & { readonly id: string })[];
  /** The place in the source's topic of each dead letter's record. */
  readonly deadLetters: readonly Position[];
  readonly stored: History["stored"];
}

export interface Transfer {
  readonly id: string;
  readonly from: string;
  readonly to: string;
  /** Its payee refuses it. */
  readonly bounces: boolean;
  /** Of its debit. */
  outcome: Outcome;
}

export interface AccountEvent {
  readonly key: string;
  readonly eventId: string;
  readonly entry: string;
  /** Of the operation, which for a timer is when it was due. Both times are the machine's. */
  readonly timeMs: number;
  readonly appendedMs: number;
}

export interface TransferHistory {
  readonly transfers: readonly Transfer[];
  /** Each key's in the order of their topic. */
  readonly events: readonly AccountEvent[];
  readonly stored: History["stored"];
}

export interface History {
  /** In the order in which they started. */
  readonly calls: readonly Call[];
  /** Each partition in offset order. */
  readonly log: readonly LogRecord[];
  /** The place in the Log of each dead letter's record. */
  readonly deadLetters: readonly Position[];
  /** Each key's in the order of their topic. */
  readonly events: readonly FeedEvent[];
  readonly fedKeys: readonly string[];
  /** When the load had stopped, and a flush had answered. */
  readonly settledMs: number;
  /** What the server itself held after that. */
  readonly stored: Readonly<Record<string, readonly string[]>>;
  /** The source's records, letters and documents, which are in none of the above. */
  readonly source: SourceHistory;
  /** Nor are the accounts. */
  readonly accounts: TransferHistory;
}

export interface Violation {
  readonly kind:
    | "lost"
    | "doubled"
    | "unexpected"
    | "reordered"
    | "resurrected"
    | "non-linearizable"
    | "undecided"
    | "wrong dead letter"
    | "unbalanced"
    | "wrong event"
    | "early"
    | "stale feed";
  readonly key: string;
  readonly detail: string;
}

export function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}
