import type { Environment } from "../../model/environment.js";
import { retry } from "../../model/retry.js";
import { Failure, overloaded } from "../../model/failure.js";
import { writeRows } from "../../storage/row-table.js";
import type { Rows, RowWrite } from "../../storage/store.js";
import type { Change, ChangeJournal } from "../ports/store-port.js";
import { reportBug } from "../supervision/supervised.js";
import type { ChangeFilter } from "./change-filter.js";
import type { FeedBacklog } from "./feed-backlog.js";
import { rowWrite, type ChangeRow, type FeedRows } from "./feed-rows.js";
import type { FeedSettings } from "./feed-settings.js";
import { IdleWatch } from "./idle-watch.js";

/** Rows wait this long to be closed, so that under load they travel with the next bulk's. */
const CLOSE_WITHIN_MS = 20;
const CLOSE_TRIES = 4;

export interface JournaledFeed {
  readonly settings: FeedSettings;
  readonly filter: ChangeFilter;
  readonly rows: FeedRows;
  readonly backlog: FeedBacklog;
}

/** The writing side of one Store's feeds. Every process that commits has one. */
export class FeedJournal implements ChangeJournal {
  readonly idle: IdleWatch;
  readonly #rows: Rows;
  readonly #environment: Environment;
  readonly #feeds = new Map<string, JournaledFeed[]>();
  #toClose: RowWrite[] = [];
  #cancelTimer: (() => void) | undefined;
  readonly #closing = new Set<Promise<unknown>>();

  constructor(rows: Rows, environment: Environment) {
    this.idle = new IdleWatch(rows, environment);
    this.#rows = rows;
    this.#environment = environment;
  }

  add(feed: JournaledFeed): void {
    const { path } = feed.settings;
    this.#feeds.set(path, [...(this.#feeds.get(path) ?? []), feed]);
  }

  follows(path: string): boolean {
    return this.#feeds.has(path);
  }

  needsBefore(path: string): boolean {
    return this.#feeds.get(path)?.some(({ filter }) => filter.needsBefore) ?? false;
  }

  heldBack(path: string): Failure | undefined {
    const full = this.#feeds
      .get(path)
      ?.find(({ backlog, settings }) => backlog.changes >= settings.maxOutstanding);
    if (!full) return undefined;
    const { name, maxOutstanding } = full.settings;
    return overloaded(
      `The feed ${name} has ${full.backlog.changes} changes to publish, and max_outstanding is ${maxOutstanding}.`,
    );
  }

  async open(path: string, changes: readonly Change[]): Promise<((certain: boolean) => void) | Failure> {
    const listed: { feed: JournaledFeed; rows: ChangeRow[]; count: number }[] = [];
    for (const feed of this.#feeds.get(path) ?? []) {
      const keys = await feed.filter.keysOf(changes);
      if (keys instanceof Failure) return keys;
      listed.push({ feed, rows: feed.rows.plan(keys, { open: true }), count: keys.length });
    }
    const opened = listed.flatMap(({ rows }) => rows);
    const failure = opened.length > 0 ? await this.#writeWithCloses(opened.map(rowWrite)) : undefined;
    if (failure) return failure;
    for (const { feed, count } of listed) feed.backlog.add(count);
    // The write is whole and unconditional: after a long freeze, the publisher may have given the row up.
    return (certain) =>
      this.#close(
        opened.map((row) =>
          rowWrite(certain ? { key: row.key, content: { path, keys: row.content.keys } } : row),
        ),
      );
  }

  /** Resolves once the rows of every bulk that has answered are closed, or could not be. */
  async settled(): Promise<void> {
    if (this.#toClose.length > 0) void this.#writeWithCloses([]);
    await Promise.all(this.#closing);
  }

  #close(writes: readonly RowWrite[]): void {
    if (this.#toClose.push(...writes) === 0) return;
    this.#cancelTimer ??= this.#environment.clock.after(
      CLOSE_WITHIN_MS,
      () => void this.#writeWithCloses([]),
    );
  }

  #writeWithCloses(opens: readonly RowWrite[]): Promise<Failure | undefined> {
    const closes = this.#toClose;
    this.#toClose = [];
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    const written = writeRows(this.#rows, "feeds", [...opens, ...closes]);
    if (closes.length > 0) {
      const identity = { kind: "feed", fields: {}, environment: this.#environment };
      const closing: Promise<unknown> = this.#retryCloses(closes, written)
        .catch((error) => reportBug(identity, error, "Closing the rows of feeds met a bug"))
        .then(() => this.#closing.delete(closing));
      this.#closing.add(closing);
    }
    return written;
  }

  /** It may give up, since a row that stays open is still published. */
  #retryCloses(closes: readonly RowWrite[], first: Promise<Failure | undefined>): Promise<unknown> {
    let tries = 0;
    const attempt = () => (tries++ === 0 ? first : writeRows(this.#rows, "feeds", closes));
    return retry(this.#environment, attempt, { firstMs: 100, onFailure: () => tries < CLOSE_TRIES });
  }
}
