import type { Address, StorePath } from "../model/address.js";
import type { Dialect, Document } from "../model/document.js";
import type { Failure } from "../model/failure.js";
import type { Listing, Oversized } from "./listing.js";
import type { Native } from "./native.js";

export type { Oversized };

/** What Sluice keeps with a document, in the metadata field. */
export interface Metadata {
  /** 16 random bytes, fresh on each write. Finding our own proves that our commit landed. */
  readonly revision: Buffer;
  /** The document's marks, as text that states its own format version. Adapters do not look inside. */
  readonly marks?: string | undefined;
  /** Set by a marked create: the edition of the tombstone that it read. */
  readonly born?: number | undefined;
  /** The document is deleted, and waits only for its marks to reach the tombstone. */
  readonly deleted?: true | undefined;
}

/** Names one stored state. Only the adapter reads it; two are the same state when their contents are equal. */
export type Version = Buffer | string;

export function sameVersion(a: Version, b: Version): boolean {
  return typeof a === "string" || typeof b === "string" ? a === b : a.equals(b);
}

export interface Stored {
  /** Without the metadata field. It is cached, so it must not keep a much larger buffer alive. */
  readonly document: Document;
  readonly metadata: Metadata | undefined;
  readonly version: Version;
}

export type LoadOutcome =
  /** `stored` is undefined when there is no document. `home` is the real path, when the address names an alias. */
  | { readonly kind: "loaded"; readonly stored: Stored | undefined; readonly home?: string | undefined }
  /** Permanent for this address, such as a name that the backend can never take. */
  | { readonly kind: "rejected"; readonly failure: Failure }
  | { readonly kind: "unavailable"; readonly failure: Failure };

interface Content {
  readonly address: Address;
  readonly document: Document;
  readonly metadata: Metadata;
}

export type Write =
  /** Only where there is no document. */
  | (Content & { readonly kind: "insert" })
  /** Only over that version. */
  | (Content & { readonly kind: "replace"; readonly version: Version })
  /** Over whatever is there. It clears `born` and `deleted`; see `overwriteKeepsMarks`. */
  | (Content & { readonly kind: "overwrite" })
  /** Only that version. */
  | { readonly kind: "remove"; readonly address: Address; readonly version: Version };

export type CommitOutcome =
  /** Durable. `version` is what a load would now give; a remove, an overwrite or a write that the backend alters need not have one. */
  | { readonly kind: "committed"; readonly version?: Version | undefined }
  /** The condition did not hold, and nothing was written. */
  | { readonly kind: "conflict" }
  /** Nothing was written, for a cause that provably lies in this document or its name. */
  | { readonly kind: "rejected"; readonly failure: Failure }
  /** Nothing was written, and a later try may work. The code RESOURCE_EXHAUSTED shrinks the window. */
  | { readonly kind: "unavailable"; readonly failure: Failure }
  /** It may have been written, or may yet be. */
  | { readonly kind: "unknown"; readonly failure: Failure };

export const CONFLICT = { kind: "conflict" } as const;

export interface StoreTraits {
  readonly dialect: Dialect;
  /** The metadata field, and whatever else the backend forbids at the top of a document. */
  readonly reservedFields: readonly string[];
  /** No failover can undo what a load shows. Otherwise only an acknowledged rewrite confirms it. */
  readonly durableReads: boolean;
  /** An overwrite leaves the stored marks in place. */
  readonly overwriteKeepsMarks: boolean;
  /** A commit is searchable only later, so waiting for that is a different and slower call. */
  readonly delayedVisibility: boolean;
  /** Two paths can name one document. */
  readonly aliases: boolean;
}

export interface ScanPage {
  /** Every document, flagged ones included. Those whose key no address can spell are counted in `skipped`. */
  readonly addresses: readonly Address[];
  readonly skipped: number;
  /** Where to go on, also after a restart. Undefined at the end. */
  readonly cursor: string | undefined;
}

/** An `opaque` object is kept, and never indexed. */
export type FieldType = "integer" | "float" | "boolean" | "date" | "opaque";

/**
 * A document store. No call rejects, each ends within the adapter's own time limit, and none is ever resent by
 * the adapter or its driver. The items of one call share a path, differ in key, and each get an outcome, in order.
 */
export interface Store {
  readonly traits: StoreTraits;
  readonly rows: Rows;
  readonly listing: Listing;
  /** Where the backend has a query language of its own. */
  readonly native?: Native | undefined;
  /** Why this Store can never hold the address. No I/O. */
  check(address: Address): Failure | undefined;
  /** Sees every commit that was acknowledged before the call. The documents come to about `maxBytes` at most. */
  load(addresses: readonly Address[], maxBytes?: number): Promise<(LoadOutcome | Oversized)[]>;
  /** With `visible`, answers once a search would find the writes. */
  commit(writes: readonly Write[], visible: boolean): Promise<CommitOutcome[]>;
  /** Pages through the keys of `sink://<store>/<path>`. */
  scan(store: string, path: string, cursor: string | undefined, limit: number): Promise<ScanPage | Failure>;
  /** Under `delayedVisibility`: waits until no search finds a version of the document that has been removed. */
  untilUnsearchable?(address: Address): Promise<Failure | undefined>;
  /** Where fields have types: makes a missing path with these. Its other text is never taken for a date. */
  declarePath?(path: StorePath, fields: ReadonlyMap<string, FieldType>): Promise<Failure | undefined>;
  /** Where an empty path is a thing of its own. Its documents' marks go with it, so delete those first. */
  removePath?(path: StorePath): Promise<Failure | undefined>;
  ping(): Promise<Failure | undefined>;
  close(): Promise<void>;
}

export type Table =
  "sides" | "partitions" | "transactions" | "writers" | "feeds" | "keys" | "letters" | "sql" | "effects";

export interface Row {
  readonly key: string;
  readonly value: string;
  /** Never the same for two writes of a key, even with a removal between them. */
  readonly version: Version;
}

export interface RowWrite {
  /** Printable ASCII, at most 400 characters. */
  readonly key: string;
  /** Undefined removes the row. */
  readonly value: string | undefined;
  readonly expect: { readonly version: Version } | "absent" | "any";
  /** From then on `expire` removes the row. */
  readonly expiresAtMs?: number | undefined;
}

/** Sluice's own records, where no address can reach them. As durable as documents, and under the same rules. */
export interface Rows {
  get(table: Table, keys: readonly string[]): Promise<(Row | undefined)[] | Failure>;
  /** A committed value always has a version. */
  write(table: Table, writes: readonly RowWrite[]): Promise<CommitOutcome[]>;
  /** In key order, from after `after`. Sees every write that was acknowledged before the call. */
  list(table: Table, prefix: string, after: string | undefined, limit: number): Promise<Row[] | Failure>;
  /** Removes up to `limit` expired rows, never one that was rewritten meanwhile, and counts them. */
  expire(table: Table, nowMs: number, limit: number): Promise<number | Failure>;
}
