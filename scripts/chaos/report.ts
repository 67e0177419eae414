import { mkdtemp, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { placeOf } from "./checker/check-log.js";
import { groupBy, type History } from "./checker/history.js";
import type { Run } from "./run-scenario.js";

const MAX_PROBLEMS_SHOWN = 20;

function tally<T>(items: readonly T[], nameOf: (item: T) => string): string {
  const groups = [...groupBy(items, nameOf)].sort(([a], [b]) => a.localeCompare(b));
  return groups.map(([name, group]) => `${group.length} ${name}`).join(", ");
}

function describeHistory({ calls, log, deadLetters, events, fedKeys, source, accounts }: History): string[] {
  const distinct = (names: readonly string[]) => new Set(names).size;
  const copies = log.length - distinct(log.map((record) => record.writerTag ?? placeOf(record)));
  const repeats = deadLetters.length - distinct(deadLetters.map(placeOf));
  return [
    `${calls.length} operations on ${distinct(calls.map(({ key }) => key))} documents`,
    ...[...groupBy(calls, ({ caller }) => caller.replace(/\d+$/, ""))].map(
      ([caller, own]) => `  ${caller}: ${tally(own, ({ outcome }) => outcome)}`,
    ),
    `${log.length} Log records, ${copies} of them copies`,
    `${deadLetters.length} dead letters, ${repeats} of them repeats`,
    `${events.length} feed events for ${fedKeys.length} keys`,
    `${source.records.length} source records, ${distinct(source.deadLetters.map(placeOf))} of them dead-lettered`,
    `${accounts.transfers.length} transfers: ${tally(accounts.transfers, ({ outcome }) => outcome)}`,
    `${accounts.events.length} events of accounts, with ${distinct(accounts.events.map(({ eventId }) => eventId))} ids`,
  ];
}

export function describeRun({ attempts, history, problems }: Run): string {
  return [
    `${attempts.length} faults: ${tally(attempts, ({ kind }) => kind)}`,
    ...(history ? describeHistory(history) : []),
    problems.length === 0 ? "No violation" : `FAILED, with ${problems.length} problems:`,
    ...problems.slice(0, MAX_PROBLEMS_SHOWN).map((problem) => `  ${problem}`),
  ].join("\n");
}

/** Returns the folder. */
export async function keepEvidence({ logs, ...run }: Run): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "sluice-chaos-"));
  await writeFile(join(folder, "run.json"), JSON.stringify({ timeOriginMs: performance.timeOrigin, ...run }));
  for (const { name, text } of logs) await writeFile(join(folder, `${name}.log`), text);
  return folder;
}
