import { Failure, type FailureCode } from "../model/failure.js";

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
