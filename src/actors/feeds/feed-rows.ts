// A feed's backlog is rows that list changed keys. A row is written "open" before the commit that it speaks of, and
// closed after it, so a crash between the two loses no change. The publisher sends each listed key's latest state
// and only then removes the row. An open row is kept until its grace has passed, since its commit may yet land.

import { z } from "zod";
import { SCHEME } from "../../model/address.js";
import type { Environment } from "../../model/environment.js";
import { Failure, invalid, unavailable } from "../../model/failure.js";
import { partitionOf } from "../../model/records/partitioner.js";
import { encodeRow, removeRows, type RowFormat, RowTable, writeRows } from "../../storage/row-table.js";
import type { Row, Rows, RowWrite } from "../../storage/store.js";

const CHANGES = "changes/";
const PARTITION_DIGITS = 6;
const ROWS_PER_PAGE = 250;
const KEYS_PER_ROW = 500;

const contentSchema = z.object({
  /** The path that the keys are of. A row without one is of the feed's present path. */
  path: z.string().optional(),
  /** The commit that it was written for may still be on its way. */
  open: z.literal(true).optional(),
  /** From a backfill: a document that does not match gives no event. */
  quiet: z.literal(true).optional(),
  keys: z.array(z.union([z.string(), z.tuple([z.string(), z.string()])])),
});

export type RowContent = z.infer<typeof contentSchema>;

/** The format of each kind of row that a feed keeps. */
export function feedFormat<State>(schema: z.ZodType<State>): RowFormat<State> {
  return { table: "feeds", name: "The feed's row", schemas: { 1: schema } };
}

const FORMAT = feedFormat(contentSchema);

/** A key's segment of its URI. Where events take their key from fields, also the one that it had, in base64. */
export type ListedKey = RowContent["keys"][number];

export interface ChangeRow {
  readonly key: string;
  readonly content: RowContent;
}

export interface StoredChangeRow extends Pick<Row, "key" | "version"> {
  readonly content: RowContent | Failure;
  readonly writtenAtMs: number;
}

type Flags = Omit<RowContent, "keys" | "path">;
type Pages = AsyncGenerator<StoredChangeRow[] | Failure, void, void>;

export function segmentOf(listed: ListedKey): string {
  return typeof listed === "string" ? listed : listed[0];
}

/** Unconditional, since a row's name is random and only its maker writes it. */
export function rowWrite({ key, content }: ChangeRow): RowWrite {
  return { key, value: encodeRow(FORMAT, content), expect: "any" };
}

/** Removes the backlog of a feed that nothing runs any longer. Its epochs stay, for a later one of that name and topic. */
export async function forgetFeed(rows: Rows, name: string): Promise<Failure | undefined> {
  for (let full = true; full;) {
    const page = await rows.list("feeds", `${CHANGES}${name}/`, undefined, ROWS_PER_PAGE);
    if (page instanceof Failure) return page;
    const failure = await removeRows(
      rows,
      "feeds",
      page.map(({ key }) => key),
    );
    if (failure) return failure;
    full = page.length === ROWS_PER_PAGE;
  }
  return removeRows(rows, "feeds", [`backfills/${name}`]);
}

/** The names of the feeds that have rows. It takes a call for each of them, and one more. */
export async function feedsWithChanges(rows: Rows): Promise<Set<string> | Failure> {
  const names = new Set<string>();
  for (let after: string | undefined; ;) {
    const page = await rows.list("feeds", CHANGES, after, 1);
    if (page instanceof Failure) return page;
    const name = page[0]?.key.split("/")[1];
    if (name === undefined) return names;
    names.add(name);
    // What follows a feed's name is digits, so this sorts after all its rows.
    after = `${CHANGES}${name}/~`;
  }
}

interface FollowedPath {
  readonly name: string;
  readonly store: string;
  readonly path: string;
}

/** What the oldest of a feed's rows in one Store are of, as URIs. A row that names no path is of `path`. */
export async function pathsWithChanges(
  rows: Rows,
  { name, store, path }: FollowedPath,
): Promise<string[] | Failure> {
  const { value: page = [] } = await new RowTable(rows, FORMAT)
    .list(`${CHANGES}${name}/`, ROWS_PER_PAGE)
    .next();
  if (page instanceof Failure) return page;
  return page.flatMap(({ state }) =>
    state instanceof Failure ? [] : `${SCHEME}${store}/${state.path ?? path}`,
  );
}

export function formerPathAdvice(uri: string): string {
  return (
    `Changes of ${uri} still wait to be published. Put \`from\` back until they are, ` +
    "or give the feed another name to leave them behind."
  );
}

/** One feed's pending changes: rows in the Store that list keys, by the Log partition that the keys hash to. */
export class FeedRows {
  readonly rows: Rows;
  readonly #feed: FollowedPath;
  readonly #prefix: string;
  readonly #uriPrefix: string;
  readonly #partitions: () => number;
  readonly #environment: Environment;

  constructor(rows: Rows, feed: FollowedPath, partitions: () => number, environment: Environment) {
    this.rows = rows;
    this.#feed = feed;
    this.#prefix = `${CHANGES}${feed.name}/`;
    this.#uriPrefix = `${SCHEME}${feed.store}/${feed.path}/`;
    this.#partitions = partitions;
    this.#environment = environment;
  }

  uriOf(segment: string): string {
    return this.#uriPrefix + segment;
  }

  partitionOf(segment: string): number {
    return partitionOf(this.uriOf(segment), this.#partitions());
  }

  /** New rows that list the keys. Rows are listed in the order of `atMs`. */
  plan(keys: readonly ListedKey[], flags: Flags = {}, atMs = this.#environment.clock.nowMs()): ChangeRow[] {
    const { random } = this.#environment;
    const filling = new Map<number, ListedKey[]>();
    const planned: ChangeRow[] = [];
    for (const listed of keys) {
      const partition = this.partitionOf(segmentOf(listed));
      let row = filling.get(partition);
      if (!row || row.length >= KEYS_PER_ROW) {
        filling.set(partition, (row = []));
        const name = `${atMs.toString(36).padStart(9, "0")}.${random.bytes(9).toString("base64url")}`;
        const content = { ...flags, path: this.#feed.path, keys: row };
        planned.push({ key: this.#partitionPrefix(partition) + name, content });
      }
      row.push(listed);
    }
    return planned;
  }

  /** Has the keys published in their next period. */
  add(keys: readonly ListedKey[], flags?: Flags): Promise<Failure | undefined> {
    return this.replace([], this.plan(keys, flags));
  }

  /** Removes nothing until the new rows are stored, so a key that is still owed is always listed. */
  async replace(removals: readonly RowWrite[], planned: readonly ChangeRow[]): Promise<Failure | undefined> {
    return (
      (await writeRows(this.rows, "feeds", planned.map(rowWrite))) ?? writeRows(this.rows, "feeds", removals)
    );
  }

  all(): Pages {
    return this.#pages(this.#prefix, undefined);
  }

  /** Partition 0 also gets the rows of partitions that the Log lacks: a process that never reached it wrote them. */
  async *of(partition: number): Pages {
    yield* this.#pages(this.#partitionPrefix(partition), undefined);
    if (partition === 0) yield* this.#pages(this.#prefix, this.#partitionPrefix(this.#partitions()));
  }

  async *#pages(prefix: string, from: string | undefined): Pages {
    for await (const page of new RowTable(this.rows, FORMAT).list(prefix, ROWS_PER_PAGE, from)) {
      if (page instanceof Failure) return yield unavailable(page.message);
      yield page.map(({ key, version, state }) => {
        const content = state instanceof Failure ? state : this.#ofOwnPath(state);
        return { key, version, content, writtenAtMs: parseInt(key.slice(key.lastIndexOf("/") + 1), 36) };
      });
    }
  }

  /** Under another `from`, the keys would be looked up in the wrong place and published as deleted. */
  #ofOwnPath(content: RowContent): RowContent | Failure {
    const { store, path } = this.#feed;
    return (content.path ?? path) === path
      ? content
      : invalid(formerPathAdvice(`${SCHEME}${store}/${content.path}`));
  }

  #partitionPrefix(partition: number): string {
    return `${this.#prefix}${String(partition).padStart(PARTITION_DIGITS, "0")}/`;
  }
}
