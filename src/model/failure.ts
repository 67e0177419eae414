export const FAILURE_CODES = [
  "INVALID_ARGUMENT",
  "PRECONDITION_FAILED",
  "NOT_FOUND",
  "CONFLICT",
  "RESOURCE_EXHAUSTED",
  "UNAVAILABLE",
  "DEADLINE_EXCEEDED",
  "INTERNAL",
] as const;

export type FailureCode = (typeof FAILURE_CODES)[number];

/** What a program said when it refused an operation. `details` is any JSON value. */
export interface Grounds {
  readonly reason: string;
  readonly details?: unknown;
}

/** An expected failure. It is returned, never thrown, and its message never holds a secret. */
export class Failure {
  constructor(
    readonly code: FailureCode,
    readonly message: string,
    readonly retryable = false,
    /** The write may have landed, so sending it again may apply it twice. */
    readonly outcomeUnknown = false,
    readonly grounds?: Grounds,
  ) {}

  get reason(): string | undefined {
    return this.grounds?.reason;
  }

  get details(): unknown {
    return this.grounds?.details;
  }
}

export function invalid(message: string): Failure {
  return new Failure("INVALID_ARGUMENT", message);
}

export function unavailable(message: string): Failure {
  return new Failure("UNAVAILABLE", message, true);
}

/** A queue or backend is full for now. Windows shrink on this failure. */
export function overloaded(message: string): Failure {
  return new Failure("RESOURCE_EXHAUSTED", message, true);
}

/** The input itself is past a limit, so a retry cannot help. */
export function tooLarge(message: string): Failure {
  return new Failure("RESOURCE_EXHAUSTED", message);
}

const UNIQUE_INDEX = "A unique index refused the document: ";

export function uniqueIndexViolation(detail: string): Failure {
  return invalid(UNIQUE_INDEX + detail);
}

/** By its message, which is all that a failure keeps when it is stored in a mark or a row. */
export function violatesUniqueIndex({ message }: Failure): boolean {
  return message.startsWith(UNIQUE_INDEX);
}

/** The same cause, for a write that may have landed. A blind retry is not safe. */
export function withUnknownOutcome(cause: Failure): Failure {
  return new Failure(cause.code, cause.message, false, true);
}

/** The same cause, for work that is safe to try again. */
export function asRetryable(cause: Failure): Failure {
  return new Failure(cause.code, cause.message, true);
}
