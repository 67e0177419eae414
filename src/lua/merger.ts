import type { Key } from "../model/address.js";
import type { Document, DocumentRules } from "../model/document.js";
import type { Failure } from "../model/failure.js";
import type { Program } from "../model/operation.js";

export interface MergeStep {
  readonly program: Program;
  readonly incoming: Document;
  /** What `sink.v1.time.now()` answers. */
  readonly observedAtMs: number;
  /** The same time as text, where it is finer than a millisecond. */
  readonly observedAtText?: string;
}

/** Merges on one document. Each sees the last good result, exactly as if that had been stored and loaded. */
export interface MergeChain {
  readonly key: Key;
  readonly rules: DocumentRules;
  readonly current: Document | undefined;
  readonly steps: readonly MergeStep[];
}

export interface ChainResult {
  /** The last good result, ready to store; the chain's `current` when no step succeeded. */
  readonly document: Document | undefined;
  /** By the index of the step. Each is certain to happen again on the same input. */
  readonly failures?: ReadonlyMap<number, Failure>;
  /** The step that the clock stopped. The steps after it were not run. */
  readonly timeout?: {
    readonly index: number;
    readonly failure: Failure;
    /** The process was short of CPU, so the stop says nothing about the script. */
    readonly starved: boolean;
  };
}

/** Lua, as the actors see it. */
export interface Merger {
  /** Compiles a program, or finds it in the cache, and reports why it cannot run. */
  check(program: Program): Failure | undefined;
  /** Never rejects. Chains that arrive together are run together, in slices that leave the event loop free. */
  merge(chain: MergeChain, rank?: "caller" | "backlog"): Promise<ChainResult>;
}
