import type { Failure } from "../../model/failure.js";

/** One record of the input: the text of a JSON object, or why there is none. */
export interface Row {
  /** Where it starts, from 1. */
  readonly line: number;
  readonly json: Buffer | Failure;
}

/** Takes UTF-8 in chunks of any size, and gives the rows that each completes. */
export interface RowParser {
  push(chunk: Buffer): Row[];
  end(): Row[];
}

/** No more of one row is held. It leaves room for a document of 16 MiB whose text is longer than its BSON. */
export const MAX_ROW_BYTES = 32 * 1024 * 1024;
