import type { Call } from "./history.js";

/** A call as it bears on its document: it takes effect at one moment between its two times, if at all. */
export interface Step extends Readonly<
  Pick<Call, "id" | "action" | "startMs" | "endMs" | "outcome" | "seen">
> {
  /** Steps of one line, which is a request or the Log, take effect in the order of their places. */
  readonly line: number | "log";
  readonly place: number;
}

export function synchronousStep(call: Call, place: number): Step {
  // Nothing bounds how late a write may land whose answer never came.
  return { ...call, endMs: call.outcome === "unknown" ? Infinity : call.endMs, line: call.request, place };
}

export function precedes(a: Step, b: Step): boolean {
  if (a.outcome === "unknown") return false;
  return a.endMs < b.startMs || (a.line === b.line && a.place < b.place && b.outcome !== "unknown");
}

export function mayHaveApplied({ outcome }: Step): boolean {
  return outcome === "acknowledged" || outcome === "unknown";
}

export function leavesId({ action }: Step): boolean {
  return action === "append" || action === "upsert" || action === "create" || action === "replace";
}

/** It drops the ids that were there before. */
export function erases({ action }: Step): boolean {
  return action === "upsert" || action === "replace" || action === "delete";
}
