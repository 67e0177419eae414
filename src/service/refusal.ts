import { Failure, type FailureCode } from "../model/failure.js";
import { quote } from "../model/quote.js";

/** A failure that one field of the request is to blame for. */
export class BadField extends Failure {
  constructor(
    code: FailureCode,
    readonly field: string,
    message: string,
  ) {
    super(code, message);
  }
}

/** A failure with facts that a program can act on, such as the sequence that a writer expects. */
export class Refusal extends Failure {
  constructor(
    cause: Failure,
    readonly facts: Readonly<Record<string, unknown>>,
    message = cause.message,
  ) {
    super(cause.code, message, cause.retryable, cause.outcomeUnknown);
  }
}

/** The one of `all` that a route's `name` means. */
export function named<Item extends { readonly name: string }>(
  kind: string,
  name: string,
  all: readonly Item[],
): Item | Failure {
  const known = all.map((item) => item.name).join(", ") || "none";
  const message = `There is no ${kind} ${quote(name)} here. This process has: ${known}.`;
  return all.find((item) => item.name === name) ?? new BadField("NOT_FOUND", "name", message);
}

/** A request that may change something could have done so before it met the bug. */
export function bugFailure(writes: boolean): Failure {
  const message = "Sluice failed on a bug of its own. Its log has the details.";
  return new Failure("INTERNAL", message, false, writes);
}
