import { type Call, groupBy, type LogRecord, type Position, type Violation } from "./history.js";
import type { Step } from "./step.js";

export type Report = (kind: Violation["kind"], detail: string) => void;

export const placeOf = ({ partition, offset }: Position): string => `${partition}:${offset}`;

export interface LoggedKey {
  readonly calls: readonly Call[];
  readonly records: readonly LogRecord[];
  /** The places of all records that have a dead letter. */
  readonly lettered: ReadonlySet<string>;
  readonly settledMs: number;
}

/** Holds one key's logged calls against the Log and the dead letters, and says what each record must have done. */
export function checkLog({ calls, records, lettered, settledMs }: LoggedKey, report: Report): Step[] {
  if (new Set(records.map(({ partition }) => partition)).size > 1)
    report("reordered", "its records are on several partitions");

  const found = matchRecords(calls, records, report);
  for (const call of calls) {
    if (call.outcome === "acknowledged" && !found.has(call))
      report("lost", `${call.id} was accepted, and is not in the Log`);
    if (call.outcome === "refused" && found.has(call))
      report("unexpected", `${call.id} was refused, and is in the Log`);
  }

  const inLog = [...found.keys()];
  inLog.forEach((call, place) => {
    const overtaker = inLog.slice(0, place).find((other) => wasAcceptedBefore(call, other, calls));
    if (overtaker)
      report("reordered", `${call.id} was accepted before ${overtaker.id}, and follows it in the Log`);
  });

  return [...found].map(([call, copies], place): Step => {
    const { id, action, startMs } = call;
    const dead = copies.some((copy) => lettered.has(placeOf(copy)));
    const conditional = action === "create" || action === "replace";
    if (action === "poison" && !dead) report("lost", `${id} cannot be applied, and has no dead letter`);
    if (dead && !conditional && action !== "poison")
      report("wrong dead letter", `nothing is wrong with ${id}`);
    const failure = conditional ? "unmet" : "refused";
    const outcome = dead || action === "poison" ? failure : "acknowledged";
    return { id, action, startMs, endMs: settledMs, outcome, line: "log", place };
  });
}

/** Each call that is in the Log, with its copies, in the order of the first. */
function matchRecords(
  calls: readonly Call[],
  records: readonly LogRecord[],
  report: Report,
): Map<Call, LogRecord[]> {
  const byId = new Map(calls.map((call) => [call.id, call]));
  // The load never has two logged Deletes of a key in doubt, so they are in the Log in the order of their calls.
  const deletes = calls.filter(({ action, outcome }) => action === "delete" && outcome !== "refused");
  const found = new Map<Call, LogRecord[]>();
  for (const copies of groupBy(records, (record) => record.writerTag ?? placeOf(record)).values()) {
    const first = copies[0]!;
    const call = first.id === undefined ? deletes.shift() : byId.get(first.id);
    if (!call) report("unexpected", `no call accounts for the record at ${placeOf(first)}`);
    else if (found.has(call)) report("doubled", `${call.id} is in the Log again at ${placeOf(first)}`);
    else found.set(call, copies);
  }
  return found;
}

function wasAcceptedBefore(a: Call, b: Call, calls: readonly Call[]): boolean {
  if (a.outcome !== "acknowledged") return false;
  return a.request === b.request ? calls.indexOf(a) < calls.indexOf(b) : a.endMs < b.startMs;
}
