import type { Address } from "../../src/model/address.js";
import type { Document } from "../../src/model/document.js";
import { type Failure, invalid } from "../../src/model/failure.js";
import { MemoryRows } from "../../src/storage/memory/memory-rows.js";
import { MemoryStore as PlainStore } from "../../src/storage/memory/memory-store.js";
import type { Row, Stored, StoreTraits, Table, Write } from "../../src/storage/store.js";
import { embeddedTraits, mongoTraits, searchTraits } from "../../src/storage/traits.js";

export const LIKE_MONGODB = mongoTraits("__sink");
export const LIKE_EMBEDDED = embeddedTraits("__sink");
/** It reserves none of the server's field names, so that one document serves a test under every Store's traits. */
export const LIKE_SEARCH: StoreTraits = { ...searchTraits("__sink"), reservedFields: ["__sink"] };

class UndoableRows extends MemoryRows {
  /** A failover to a copy that never had the latest write. */
  rollBack(table: Table, key: string, row: Row | undefined): void {
    if (row) this.table(table).set(key, { ...row, expiresAtMs: undefined });
    else this.table(table).delete(key);
  }
}

/** The Store in memory, with counts of its calls and the things that can happen to a real one. */
export class MemoryStore extends PlainStore {
  override readonly rows = new UndoableRows();
  /** Plays a validator: a write for which it gives a failure is rejected. */
  reject: ((document: Document, address: Address) => Failure | undefined) | undefined;
  /** How many calls were made, and how many items they held. */
  readonly counts = { loads: 0, loaded: 0, commits: 0, writes: 0 };

  constructor(traits: Partial<StoreTraits> = {}) {
    super({ ...LIKE_MONGODB, ...traits }, ({ segments }) =>
      segments.length === 0 ? invalid("the address has no path") : undefined,
    );
  }

  override load(addresses: readonly Address[], maxBytes?: number) {
    this.counts.loads++;
    this.counts.loaded += addresses.length;
    return super.load(addresses, maxBytes);
  }

  override commit(writes: readonly Write[], _visible?: boolean) {
    this.counts.commits++;
    this.counts.writes += writes.length;
    return super.commit(writes);
  }

  /** Every stored document, flagged ones included, by URI. */
  peekAll(): Map<string, Stored> {
    return new Map([...this.documents].map(([uri, entry]) => [uri, entry.stored]));
  }

  /** Another program's `$set`: the content changes and the metadata, revision included, stays. */
  outsideUpdate(address: Address, document: Document): void {
    this.put(address, document, this.peek(address)?.metadata);
  }

  /** Another program's insert or whole replacement, which leaves no metadata. */
  outsideReplace(address: Address, document: Document): void {
    this.put(address, document, undefined);
  }

  /** A failover to a copy that never had the latest write. */
  rollBack(address: Address, stored: Stored | undefined): void {
    if (stored) this.documents.set(this.slot(address), { address, stored });
    else this.outsideDelete(address);
  }

  outsideDelete(address: Address): void {
    this.documents.delete(this.slot(address));
  }

  /** From now on `path` is another name for `home`. */
  alias(path: string, home: string): void {
    this.homes.set(path, home);
  }

  protected override rejection(document: Document, address: Address): Failure | undefined {
    return this.reject?.(document, address);
  }
}
