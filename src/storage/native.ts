import type { Failure } from "../model/failure.js";
import type { Oversized } from "./listing.js";

export interface Header {
  readonly name: string;
  readonly values: readonly string[];
}

/** A request in the backend's own language. What a backend has no use for must be empty. */
export interface NativeCommand {
  /** Of the command's URI, after the Store and unescaped: a database and perhaps a collection, or perhaps an index. */
  readonly segments: readonly string[];
  readonly method: string;
  readonly path: string;
  /** A query string, without its `?`. */
  readonly query: string;
  readonly headers: readonly Header[];
  readonly contentType: string;
  readonly payload: Buffer;
}

export interface SortField {
  readonly field: string;
  readonly descending: boolean;
}

/** With no fields, it keeps them all. */
export interface Projection {
  readonly fields: readonly string[];
  readonly exclude: boolean;
}

export interface QueryOptions {
  readonly offset: number;
  readonly size: number;
  /** Unless empty, it replaces the command's own. */
  readonly sort: readonly SortField[];
  /** If given, it replaces the command's own. */
  readonly projection: Projection | undefined;
  readonly maxBytes: number;
}

export interface SeekOptions {
  /** The `position` of the page before. It has been in a caller's hands, so it may be anything. */
  readonly after: Buffer | undefined;
  readonly size: number;
  readonly projection: Projection | undefined;
  readonly maxBytes: number;
}

export interface NativeCount {
  readonly count: number;
  readonly estimated: boolean;
}

/** The backend's own answer, which may be its error. */
export interface NativeReply {
  readonly success: boolean;
  readonly contentType: string;
  readonly payload: Buffer;
  /** Of HTTP. Zero for a backend that does not speak it. */
  readonly statusCode: number;
  readonly headers: readonly Header[];
}

/**
 * A backend's own queries and commands, kept to the paths that an address can name. Documents are BSON from a Store of
 * the `bson` dialect, and otherwise JSON text. None shows the metadata field, and none is flagged. No call rejects.
 */
export interface Native {
  query(
    command: NativeCommand,
    options: QueryOptions,
  ): Promise<{ readonly documents: Buffer[]; readonly hasMore: boolean } | Oversized | Failure>;
  count(command: NativeCommand): Promise<NativeCount | Failure>;
  /** Shortens its page to fit, and is oversized only if the first document does not. The last has no `position`. */
  scan(
    command: NativeCommand,
    options: SeekOptions,
  ): Promise<{ readonly documents: Buffer[]; readonly position: Buffer | undefined } | Oversized | Failure>;
  execute(command: NativeCommand, maxBytes: number): Promise<NativeReply | Failure>;
}
