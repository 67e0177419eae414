import type { Failure, FailureCode } from "../model/failure.js";
import type { ReadResult, WriteResult } from "./results.js";

interface ErrorDetails {
  readonly status?: number | undefined;
  readonly problem?: Readonly<Record<string, unknown>> | undefined;
  readonly cause?: unknown;
}

/** One operation or one request has failed. */
export class SluiceError extends Error implements Failure {
  override readonly name = "SluiceError";
  readonly code: FailureCode;
  readonly retryable: boolean;
  /** The write may have landed, so sending it again may apply it twice. */
  readonly outcomeUnknown: boolean;
  /** What a program gave to `ctx.refuse`. */
  readonly reason: string | undefined;
  readonly details: unknown;
  /** The HTTP status and the problem document, where the whole request was refused. */
  readonly status: number | undefined;
  readonly problem: Readonly<Record<string, unknown>> | undefined;

  constructor(failure: Failure, { status, problem, cause }: ErrorDetails = {}) {
    super(failure.message, cause === undefined ? undefined : { cause });
    this.code = failure.code;
    this.retryable = failure.retryable;
    this.outcomeUnknown = failure.outcomeUnknown;
    this.reason = failure.reason;
    this.details = failure.details;
    this.status = status;
    this.problem = problem;
  }
}

/** Some of a call's operations have failed. `cause` is set when a whole request failed, which ends the call. */
export class BatchError<
  Result extends WriteResult<unknown> | ReadResult<unknown> = WriteResult<unknown>,
> extends Error {
  override readonly name = "BatchError";
  declare readonly cause?: SluiceError;
  readonly failures: readonly { readonly index: number; readonly failure: Failure }[];

  constructor(
    /** One for each operation, in the order of the input, successes included. */
    readonly results: readonly Result[],
    cause?: SluiceError,
  ) {
    const failures = results.flatMap((result, index) =>
      "failure" in result ? [{ index, failure: result.failure }] : [],
    );
    const first = failures[0] && ` The first, at index ${failures[0].index}: ${failures[0].failure.message}`;
    super(`${failures.length} of ${results.length} operations failed.${first ?? ""}`, cause && { cause });
    this.failures = failures;
  }
}

/** The results of a call, unless any is a failure. */
export function allOrThrow<Result extends WriteResult<unknown> | ReadResult<unknown>>(
  results: Result[],
  cause: SluiceError | undefined,
): Result[] {
  if (results.some((result) => "failure" in result)) throw new BatchError(results, cause);
  return results;
}

/** The one result of a call for a single key, whose failure needs no batch around it. */
export async function single<Result>(call: Promise<Result[]>): Promise<Result> {
  try {
    return (await call)[0] as Result;
  } catch (error) {
    if (!(error instanceof BatchError) || error.failures[0] === undefined) throw error;
    throw new SluiceError(error.failures[0].failure, error.cause);
  }
}
