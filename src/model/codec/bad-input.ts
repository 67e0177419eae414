import { type Failure, invalid, tooLarge } from "../failure.js";
import { quote } from "../quote.js";

/** The most levels that any setting can allow. It keeps the recursive codecs well within the stack. */
export const DEPTH_CEILING = 1000;

/** Unwinds a recursive codec. It never leaves one: the entry point returns it as a Failure. */
export class BadInput extends Error {
  readonly #path: string[] = [];

  constructor(
    reason: string,
    readonly kind: "value" | "syntax" | "limit" = "value",
  ) {
    super(reason);
  }

  /** Notes, on the way out, a field that the fault lies within. */
  static within(error: unknown, name: string): unknown {
    if (error instanceof BadInput) error.#path.push(name);
    return error;
  }

  /** Any other error is a bug, and is thrown on. */
  static failure(error: unknown): Failure {
    if (!(error instanceof BadInput)) throw error;
    if (error.kind === "limit") return tooLarge(`The document ${error.message}`);
    if (error.kind === "syntax") return invalid(error.message);
    const subject =
      error.#path.length === 0 ? "The document" : `Field ${quote(error.#path.toReversed().join("."), 200)}`;
    return invalid(`${subject} ${error.message}`);
  }
}

export function tooDeep(maxDepth: number): BadInput {
  return new BadInput(`is nested more than ${maxDepth} levels deep`, "limit");
}

export function tooBig(maxBytes: number): BadInput {
  return new BadInput(`is larger than the limit of ${maxBytes} bytes, measured as BSON`, "limit");
}
