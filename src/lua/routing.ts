import type { Document, DocumentRules } from "../model/document.js";
import type { SpeltOperation } from "../model/effects.js";
import type { Failure } from "../model/failure.js";
import type { Program } from "../model/operation.js";

/** What a source runs on each record: a route, or a `where` expression that `whereProgram` has made a program of. */
export interface RecordScript {
  readonly kind: "route" | "where";
  readonly program: Program;
}

export interface ScriptInput {
  /** What the script sees as `record`. */
  readonly document: Document;
  readonly timeMs: number;
}

/** Where a route's operations go. An execution can be given up halfway, so they can be taken back. */
export interface RouteOutput {
  readonly count: number;
  /** No further record is begun. */
  readonly isFull: boolean;
  /** What follows is the next record's. Drops all operations but the first `count`. */
  beginAt(count: number): void;
  /** A failure ends the execution. */
  add(operation: SpeltOperation): Failure | undefined;
}

export interface RouteBatch {
  readonly script: RecordScript;
  /** Of the source's Store. */
  readonly rules: DocumentRules;
  /** Undefined for a record that the script is not run on. */
  readonly inputs: readonly (ScriptInput | undefined)[];
  readonly outbox: RouteOutput;
  /** Each execution has this many times the time limit. */
  readonly timeLimits: number;
  /** Called in each turn of the event loop in which Lua works on the batch. The watchdog may cut it short. */
  readonly onTurn?: (() => void) | undefined;
}

export interface RouteResults {
  /** For each record that was reached: the count of the outbox after it. */
  readonly ends: readonly number[];
  /** For each of those that was run: whether it passed `where`, or why it failed. A route that returns gives false. */
  readonly verdicts: readonly (boolean | Failure | undefined)[];
  /** The process was short of CPU for the next record, which says nothing about that record. */
  readonly starved: Failure | undefined;
}

/** Lua, as sources see it. */
export interface RouteRunner {
  readonly integerBits: 32 | 64;
  /** Never rejects. It takes turns with Merges, as a backlog. */
  route(batch: RouteBatch): Promise<RouteResults>;
}

export function whereProgram(expression: string): string {
  return `return function(record) local value = ${expression}\n return value end`;
}
