import { checkFeed } from "./check-feed.js";
import { checkIds } from "./check-ids.js";
import { checkLog, placeOf, type Report } from "./check-log.js";
import { checkSource } from "./check-source.js";
import { checkTransfers } from "./check-transfers.js";
import { groupBy, type History, type Violation } from "./history.js";
import { checkLinearizable } from "./linearizability.js";
import { type Step, synchronousStep } from "./step.js";

/** Everything in the history that Sluice promises never to do. Documents are independent, so each is judged alone. */
export function checkHistory(history: History): Violation[] {
  const { settledMs, stored } = history;
  const calls = groupBy(history.calls, ({ key }) => key);
  const records = groupBy(history.log, ({ key }) => key);
  const lettered = new Set(history.deadLetters.map(placeOf));
  const violations: Violation[] = [];

  for (const key of new Set([...calls.keys(), ...records.keys(), ...Object.keys(stored)])) {
    const found = new Map<string, Violation>();
    const report: Report = (kind, detail) => found.set(detail, { kind, key, detail });
    const own = calls.get(key) ?? [];
    const logged = own.filter((call) => call.logged);
    const last = finalRead(history, key);
    const steps = [
      ...own.filter((call) => !call.logged).map(synchronousStep),
      ...checkLog({ calls: logged, records: records.get(key) ?? [], lettered, settledMs }, report),
      last,
    ];
    checkIds(steps, last, report);
    // The search would refuse all of those too, but could not say why.
    if (found.size === 0) checkLinearizable(steps, report);
    violations.push(...found.values());
  }

  for (const record of history.log) lettered.delete(placeOf(record));
  for (const place of lettered)
    violations.push({ kind: "wrong dead letter", key: "", detail: `the Log has no operation at ${place}` });
  return [
    ...violations,
    ...checkFeed(history),
    ...checkSource(history.source),
    ...checkTransfers(history.accounts),
  ];
}

function finalRead({ stored }: History, key: string): Step {
  const time = Number.MAX_SAFE_INTEGER;
  const read = { id: "at the end", action: "read", outcome: "acknowledged" } as const;
  return { ...read, startMs: time, endMs: time, seen: stored[key] ?? null, line: -1, place: 0 };
}
