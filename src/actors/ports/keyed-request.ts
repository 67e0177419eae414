import type { Failure } from "../../model/failure.js";
import type { CompletionMode, Operation, Program, Result, Transaction } from "../../model/operation.js";

/** What a try knows of its key's row. */
export interface KeyProgress {
  /** Of the key's binding. */
  readonly name: string;
  /** Whether the operation at that place in the request has its answer, and so must not run. */
  isDone(index: number): boolean;
  /** Makes sure of a look at the row that began after the moment. Gives no promise when there has been one. */
  readAfter(moment: number): Promise<Failure | undefined> | undefined;
}

/** Goes with the operations of a keyed request that are still to run. */
export interface Keyed {
  readonly key: KeyProgress;
  /** Their places in the request. */
  readonly indexes: readonly number[];
}

/** One Store's part of a request that has an idempotency key. */
export interface KeyedRequest {
  readonly key: string;
  readonly mode: CompletionMode;
  readonly transaction: Transaction | undefined;
  readonly operations: readonly Operation[];
  readonly isConfigured: (program: Program) => boolean;
  /** Writes or accepts those that have no answer yet. */
  run(operations: readonly Operation[], keyed: Keyed): Promise<Result[]>;
}
