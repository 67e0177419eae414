import type { Address, Key } from "../model/address.js";
import type { Document, DocumentRules } from "../model/document.js";
import type { Cause, Due, EffectRules, Outgoing, Timer } from "../model/effects.js";
import type { Failure } from "../model/failure.js";
import type { Program } from "../model/operation.js";

export interface MergeStep {
  readonly program: Program;
  readonly incoming: Document;
  /** What `sink.v1.time.now()` answers. */
  readonly observedAtMs: number;
  /** The same time as text, where it is finer than a millisecond. */
  readonly observedAtText?: string;
  readonly cause?: Cause | undefined;
}

/** Many Merges by one program, with no object for each. */
export interface MergeSeries {
  readonly program: Program;
  readonly length: number;
  incomingAt(index: number): Document;
  timeAt(index: number): number;
  /** It may cost a decoding. */
  causeAt(index: number): Cause | undefined;
}

/** A chain's executions are numbered from 0 through all its steps. That number is an execution's **position**. */
export function executionsIn(steps: MergeChain["steps"]): number {
  return steps.reduce((sum, step) => sum + ("length" in step ? step.length : 1), 0);
}

/** Merges on one document. Each sees the last good result, exactly as if that had been stored and loaded. */
export interface MergeChain {
  readonly key: Key;
  readonly rules: DocumentRules;
  readonly current: Document | undefined;
  readonly steps: readonly (MergeStep | MergeSeries)[];
  /** The position to start at, after a pause. */
  readonly from?: number;
  /** Without one, a program can have no effects. */
  readonly setting?: ChainSetting;
}

export interface ChainSetting {
  readonly address: Address;
  /** Or why these executions can have none. */
  readonly effects: EffectRules | Failure;
  readonly timers: readonly Timer[];
  /** The chain pauses once its messages and events have passed this size. */
  readonly roomBytes: number;
  /** It also pauses where timers must fire before a record. None does that is due later than this. */
  readonly firesUpToMs: number;
  /** -Infinity until it has first moved. The failure says that it must be read first. */
  readonly streamTime?: ((clock: string) => number | Failure) | undefined;
}

/** The effects of the executions that succeeded. */
export interface ChainOutput {
  readonly items: Outgoing[];
  readonly bytes: number;
  readonly timers: readonly Timer[];
}

/** The execution at `position`, and those after it, were not run: timers are due first, or else the room is used up. */
export interface ChainPause {
  readonly position: number;
  readonly due: Due | undefined;
}

export interface ChainResult {
  /** The last good result, ready to store; the chain's `current` when no step succeeded. */
  readonly document: Document | undefined;
  /** The program that made it left out `_id`. */
  readonly addedId?: true | undefined;
  readonly output?: ChainOutput | undefined;
  readonly pause?: ChainPause | undefined;
  /** By position. Each is certain to happen again on the same input. */
  readonly failures?: ReadonlyMap<number, Failure>;
  /** The execution that the clock stopped or that blocked, by its position. Those after it were not run. */
  readonly timeout?: {
    readonly index: number;
    readonly failure: Failure;
    /** It is to be run again, however often: the process was short of CPU, or the execution blocked. */
    readonly starved: boolean;
  };
}

/** Lua, as the actors see it. */
export interface Merger {
  /** Compiles a program, or finds it in the cache, and reports why it cannot run. */
  check(program: Program): Failure | undefined;
  /** Never rejects. Chains that arrive together are run together, in slices that leave the event loop free. */
  merge(chain: MergeChain, priority?: "caller" | "backlog"): Promise<ChainResult>;
}
