import type { Clock } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { sameVersion, type RowWrite, type Version } from "../../storage/store.js";
import {
  segmentOf,
  type FeedRows,
  type ListedKey,
  type RowContent,
  type StoredChangeRow,
} from "./feed-rows.js";

/** An open row younger than this belongs to a commit in flight. It is left for the next period. */
const YOUNG_MS = 1000;
/** What one pass holds in memory. A longer backlog takes several. */
const MAX_KEYS = 100_000;
const MAX_KEY_BYTES = 16 * 1024 * 1024;
const MAX_ROWS = 50_000;

export interface KeyNotes {
  formerKeys: Set<string> | undefined;
  quiet: boolean;
}

/** What a partition's rows held when they were listed. */
export interface Listing {
  /** By segment. */
  readonly keys: Map<string, KeyNotes>;
  /** The rows that may go once these keys are published, and how many changes they list. */
  readonly removals: RowWrite[];
  changes: number;
  /** The limit at which the listing stopped, short of the rows that were there when the period began. */
  cutBy: "keys" | "rows" | undefined;
  sawYoung: boolean;
  /** There was no row at all. */
  empty: boolean;
  /** A row that this version cannot read, or one of another path. It stays. */
  unreadable: Failure | undefined;
  /** Call it once the keys are published. */
  done(): void;
}

interface OpenRow {
  readonly version: Version;
  readonly seenAtMs: number;
  published: boolean;
}

export function listedKeys(segment: string, { formerKeys }: KeyNotes): ListedKey[] {
  return formerKeys ? [...formerKeys].map((former) => [segment, former]) : [segment];
}

/** Lists a feed's rows. One that stays open is published once, and once more when its grace has passed. */
export class PendingChanges {
  readonly #rows: FeedRows;
  readonly #clock: Clock;
  readonly #graceMs: number;
  readonly #maxRows: number;
  /** By partition, then by row. The grace is timed by this process's clock, which no skew can shorten. */
  readonly #open = new Map<number, Map<string, OpenRow>>();

  constructor(rows: FeedRows, clock: Clock, graceMs: number, maxRows = MAX_ROWS) {
    this.#rows = rows;
    this.#clock = clock;
    this.#graceMs = graceMs;
    this.#maxRows = maxRows;
  }

  async list(partition: number, beganAtMs: number): Promise<Listing | Failure> {
    const before = this.#open.get(partition);
    const open = new Map<string, OpenRow>();
    const publishing: OpenRow[] = [];
    const done = (): void => publishing.forEach((row) => (row.published = true));
    const listing: Listing = {
      keys: new Map(),
      removals: [],
      changes: 0,
      cutBy: undefined,
      sawYoung: false,
      empty: true,
      unreadable: undefined,
      done,
    };
    let keyBytes = 0;

    const take = ({ key, version, content, writtenAtMs }: StoredChangeRow): void => {
      if (content instanceof Failure) return void (listing.unreadable = content);
      if (content.open) {
        const nowMs = this.#clock.elapsedMs();
        const known = before?.get(key);
        const row =
          known && sameVersion(known.version, version)
            ? known
            : { version, seenAtMs: nowMs, published: false };
        open.set(key, row);
        if (nowMs - row.seenAtMs < this.#graceMs) {
          const young = Math.max(nowMs - row.seenAtMs, this.#clock.nowMs() - writtenAtMs) < YOUNG_MS;
          listing.sawYoung ||= young;
          if (young || row.published) return;
          publishing.push(row);
          return void (keyBytes += addKeys(listing.keys, content));
        }
      }
      keyBytes += addKeys(listing.keys, content);
      listing.removals.push({ key, value: undefined, expect: content.open ? { version } : "any" });
      listing.changes += content.keys.length;
    };

    for await (const page of this.#rows.of(partition)) {
      if (page instanceof Failure) return page;
      page.forEach(take);
      listing.empty &&= page.length === 0;
      const manyKeys = listing.keys.size >= MAX_KEYS || keyBytes >= MAX_KEY_BYTES;
      if (!manyKeys && listing.removals.length < this.#maxRows) continue;
      // Later rows are the next period's, or busy writers could keep this one from ending.
      if ((page.at(-1)?.writtenAtMs ?? 0) <= beganAtMs) listing.cutBy = manyKeys ? "keys" : "rows";
      break;
    }
    this.#open.set(partition, open);
    return listing;
  }
}

/** Gives the bytes that the keys added. */
function addKeys(keys: Map<string, KeyNotes>, content: RowContent): number {
  let bytes = 0;
  for (const listed of content.keys) {
    const segment = segmentOf(listed);
    let notes = keys.get(segment);
    if (!notes) {
      keys.set(segment, (notes = { formerKeys: undefined, quiet: true }));
      bytes += segment.length;
    }
    notes.quiet &&= content.quiet === true;
    if (typeof listed === "string") continue;
    (notes.formerKeys ??= new Set()).add(listed[1]);
    bytes += listed[1].length;
  }
  return bytes;
}
