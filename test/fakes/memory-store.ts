import type { Address } from "../../src/model/address.js";
import type { Document } from "../../src/model/document.js";
import { type Failure, invalid } from "../../src/model/failure.js";
import { memoryListing } from "./memory-listing.js";
import {
  type CommitOutcome,
  type LoadOutcome,
  type Oversized,
  type Metadata,
  type Row,
  type Rows,
  type RowWrite,
  sameVersion,
  type ScanPage,
  type Store,
  type Stored,
  type StoreTraits,
  type Table,
  type Write,
} from "../../src/storage/store.js";

/** The version is the stored content itself, so a document that is changed and changed back has its old one. */
export const LIKE_MONGODB: StoreTraits = {
  dialect: "bson",
  reservedFields: ["__sink"],
  durableReads: true,
  overwriteKeepsMarks: true,
  delayedVisibility: false,
  aliases: false,
};

export const LIKE_EMBEDDED: StoreTraits = { ...LIKE_MONGODB, dialect: "json" };

/** Keeps metadata only where it has marks, `born` or `deleted`. */
export const LIKE_SEARCH: StoreTraits = {
  dialect: "json",
  reservedFields: ["__sink"],
  durableReads: false,
  overwriteKeepsMarks: false,
  delayedVisibility: true,
  aliases: true,
};

const CONFLICT: CommitOutcome = { kind: "conflict" };

/** A Store in memory. A call takes its whole effect at once, as it is made, and uses no timer or randomness. */
export class MemoryStore implements Store {
  readonly traits: StoreTraits;
  readonly rows = new MemoryRows();
  readonly listing = memoryListing(
    () => [...this.#documents].map(([uri, { stored }]) => ({ uri, stored })),
    (path) => this.#homes.get(path) ?? path,
  );
  /** Plays a validator: a write for which it gives a failure is rejected. */
  reject: ((document: Document, address: Address) => Failure | undefined) | undefined;
  /** How many calls were made, and how many items they held. */
  readonly counts = { loads: 0, loaded: 0, commits: 0, writes: 0 };
  readonly #documents = new Map<string, { readonly address: Address; readonly stored: Stored }>();
  readonly #homes = new Map<string, string>();
  #sequence = 0;

  constructor(traits: Partial<StoreTraits> = {}) {
    this.traits = { ...LIKE_MONGODB, ...traits };
  }

  check(address: Address): Failure | undefined {
    return address.segments.length === 0 ? invalid("the address has no path") : undefined;
  }

  load(addresses: readonly Address[], maxBytes = Infinity): Promise<(LoadOutcome | Oversized)[]> {
    let roomBytes = maxBytes;
    assertOneCall(addresses);
    this.counts.loads++;
    this.counts.loaded += addresses.length;
    return Promise.resolve(
      addresses.map((address) => {
        const bytes = this.peek(address)?.document.length ?? 0;
        if (bytes > roomBytes) return { kind: "oversized", bytes };
        roomBytes -= bytes;
        const home = this.#homes.get(address.path);
        return { kind: "loaded", stored: this.peek(address), ...(home !== undefined && { home }) };
      }),
    );
  }

  commit(writes: readonly Write[], _visible?: boolean): Promise<CommitOutcome[]> {
    assertOneCall(writes.map((write) => write.address));
    this.counts.commits++;
    this.counts.writes += writes.length;
    return Promise.resolve(writes.map((write) => this.#apply(write)));
  }

  scan(store: string, path: string, cursor: string | undefined, limit: number): Promise<ScanPage | Failure> {
    const prefix = `sink://${store}/${this.#homes.get(path) ?? path}/`;
    const uris = [...this.#documents.keys()]
      .filter((uri) => uri.startsWith(prefix) && !uri.includes("/", prefix.length))
      .filter((uri) => cursor === undefined || uri > cursor)
      .sort();
    const page = uris.slice(0, limit);
    const segments = path.split("/").map(decodeURIComponent);
    const addresses = page.map((uri) => ({
      uri: `sink://${store}/${path}/${uri.slice(prefix.length)}`,
      store,
      path,
      segments,
      key: this.#documents.get(uri)!.address.key,
    }));
    return Promise.resolve({ addresses, skipped: 0, cursor: uris.length > limit ? page.at(-1) : undefined });
  }

  ping(): Promise<Failure | undefined> {
    return Promise.resolve(undefined);
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  /** What a load would give now. */
  peek(address: Address): Stored | undefined {
    return this.#documents.get(this.#slot(address))?.stored;
  }

  /** Every stored document, flagged ones included, by URI. */
  peekAll(): Map<string, Stored> {
    return new Map([...this.#documents].map(([uri, entry]) => [uri, entry.stored]));
  }

  /** Another program's `$set`: the content changes and the metadata, revision included, stays. */
  outsideUpdate(address: Address, document: Document): void {
    this.#put(address, document, this.peek(address)?.metadata);
  }

  /** Another program's insert or whole replacement, which leaves no metadata. */
  outsideReplace(address: Address, document: Document): void {
    this.#put(address, document, undefined);
  }

  /** A failover to a copy that never had the latest write. */
  rollBack(address: Address, stored: Stored | undefined): void {
    if (stored) this.#documents.set(this.#slot(address), { address, stored });
    else this.outsideDelete(address);
  }

  outsideDelete(address: Address): void {
    this.#documents.delete(this.#slot(address));
  }

  /** From now on `path` is another name for `home`. */
  alias(path: string, home: string): void {
    this.#homes.set(path, home);
  }

  #apply(write: Write): CommitOutcome {
    const current = this.peek(write.address);
    if (write.kind === "replace" || write.kind === "remove") {
      if (!current || !sameVersion(current.version, write.version)) return CONFLICT;
    }
    if (write.kind === "remove") {
      this.#documents.delete(this.#slot(write.address));
      return { kind: "committed" };
    }
    if (write.kind === "insert" && current) return CONFLICT;
    const failure = this.reject?.(write.document, write.address);
    if (failure) return { kind: "rejected", failure };
    if (write.kind !== "overwrite") {
      const version = this.#put(write.address, write.document, this.#kept(write.metadata));
      return { kind: "committed", version };
    }
    const marks = this.traits.overwriteKeepsMarks ? current?.metadata?.marks : undefined;
    this.#put(write.address, write.document, this.#kept({ revision: write.metadata.revision, marks }));
    return { kind: "committed" };
  }

  #kept({ revision, marks, born, deleted }: Metadata): Metadata | undefined {
    const bare = marks === undefined && born === undefined && !deleted;
    if (bare && !this.traits.overwriteKeepsMarks) return undefined;
    return {
      revision,
      ...(marks !== undefined && { marks }),
      ...(born !== undefined && { born }),
      ...(deleted && { deleted }),
    };
  }

  #put(address: Address, document: Document, metadata: Metadata | undefined): Stored["version"] {
    const version =
      this.traits.dialect === "bson"
        ? Buffer.concat([document, Buffer.from(metadataText(metadata))])
        : String(++this.#sequence);
    this.#documents.set(this.#slot(address), { address, stored: { document, metadata, version } });
    return version;
  }

  #slot({ uri, store, path }: Address): string {
    const home = this.#homes.get(path);
    return home === undefined ? uri : `sink://${store}/${home}${uri.slice(uri.lastIndexOf("/"))}`;
  }
}

interface MemoryRow extends Row {
  readonly expiresAtMs: number | undefined;
}

export class MemoryRows implements Rows {
  readonly #tables = new Map<Table, Map<string, MemoryRow>>();
  #sequence = 0;

  get(table: Table, keys: readonly string[]): Promise<(Row | undefined)[] | Failure> {
    const rows = this.#table(table);
    return Promise.resolve(keys.map((key) => rows.get(key)).map((row) => row && publicRow(row)));
  }

  write(table: Table, writes: readonly RowWrite[]): Promise<CommitOutcome[]> {
    if (new Set(writes.map((write) => write.key)).size < writes.length) throw new Error("a row key repeats");
    const rows = this.#table(table);
    return Promise.resolve(
      writes.map(({ key, value, expect, expiresAtMs }): CommitOutcome => {
        if (!/^[ -~]{1,400}$/.test(key)) throw new Error(`not a row key: ${key}`);
        const current = rows.get(key);
        if (expect === "absent" && current) return CONFLICT;
        if (typeof expect === "object" && !(current && sameVersion(current.version, expect.version))) {
          return CONFLICT;
        }
        if (value === undefined) {
          rows.delete(key);
          return { kind: "committed" };
        }
        const version = String(++this.#sequence);
        rows.set(key, { key, value, version, expiresAtMs });
        return { kind: "committed", version };
      }),
    );
  }

  list(table: Table, prefix: string, after: string | undefined, limit: number): Promise<Row[] | Failure> {
    const rows = this.peek(table).filter(({ key }) => key.startsWith(prefix) && key > (after ?? ""));
    return Promise.resolve(rows.slice(0, limit));
  }

  expire(table: Table, nowMs: number, limit: number): Promise<number | Failure> {
    const rows = this.#table(table);
    const expired = [...rows.values()]
      .filter((row) => (row.expiresAtMs ?? Infinity) <= nowMs)
      .slice(0, limit);
    for (const { key } of expired) rows.delete(key);
    return Promise.resolve(expired.length);
  }

  /** The whole table, in key order. */
  peek(table: Table): Row[] {
    return [...this.#table(table).values()].map(publicRow).sort((a, b) => (a.key < b.key ? -1 : 1));
  }

  #table(table: Table): Map<string, MemoryRow> {
    const rows = this.#tables.get(table) ?? new Map<string, MemoryRow>();
    this.#tables.set(table, rows);
    return rows;
  }
}

function publicRow({ key, value, version }: MemoryRow): Row {
  return { key, value, version };
}

function metadataText(metadata: Metadata | undefined): string {
  if (!metadata) return "";
  return JSON.stringify([metadata.revision.toString("hex"), metadata.marks, metadata.born, metadata.deleted]);
}

/** The real adapters rely on this, so a caller that breaks it must fail here too. */
function assertOneCall(addresses: readonly Address[]): void {
  if (addresses.some(({ path }) => path !== addresses[0]?.path)) throw new Error("one call spans two paths");
  if (new Set(addresses.map(({ uri }) => uri)).size < addresses.length) throw new Error("a key repeats");
}
