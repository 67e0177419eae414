/**
 * A document is its BSON bytes, whatever Store it is for, and is never changed in place.
 *
 * Documents of the `json` dialect hold only what JSON can say, with two additions that never leave the process:
 * the element type `JSON_NUMBER`, and the bytes C0 80 for a U+0000 in a field name.
 */
export type Document = Buffer;

/** `bson`: every BSON type, `_id` first, text is Extended JSON. `json`: plain JSON, the key is not a field. */
export type Dialect = "bson" | "json";

/** A number that an int32, int64 or double would spell differently (`1.10`, `1e3`). Laid out as a BSON string. */
export const JSON_NUMBER = 0x20;

export const DEFAULT_METADATA_FIELD = "__sink";

/** What a Store asks of every document, from a caller or from Lua. */
export interface DocumentRules {
  readonly dialect: Dialect;
  /** Top-level names that callers and Lua cannot set. The metadata field is one. */
  readonly reservedFields: readonly string[];
  readonly maxBytes: number;
  readonly maxDepth: number;
}
