import { CommandError } from "../command-error.js";
import { print } from "../output.js";
import type { ImportOptions } from "./import-options.js";
import { count } from "./progress.js";
import { ROWS_FAILED, type Stop } from "./stop.js";

export interface Summary {
  readonly written: number;
  readonly failed: number;
  readonly seconds: number;
  readonly stop: Stop | undefined;
  /** Of the last row that was read; 0 when none was. */
  readonly lastLine: number;
  /** The lines that the stop has left unwritten, and those that it has left in doubt. */
  readonly unwritten: readonly number[];
  readonly inDoubt: readonly number[];
}

/** Tells how the import went, and sets the exit code. Without `--json`, a stop is thrown. */
export function reportSummary(summary: Summary, { json, dryRun, mode }: ImportOptions): void {
  const { written, failed, seconds, stop, lastLine } = summary;
  const unwritten = summary.unwritten.toSorted((a, b) => a - b);
  const inDoubt = summary.inDoubt.toSorted((a, b) => a - b);
  if (stop !== undefined && lastLine === 0 && !json) throw new CommandError(stop.reason, stop.exitCode);
  process.exitCode = stop?.exitCode ?? (failed > 0 ? ROWS_FAILED : 0);
  if (dryRun && stop === undefined) return;
  if (json) {
    const stopped = stop && {
      reason: stop.reason,
      last_line_read: lastLine,
      unwritten_lines: unwritten,
      in_doubt_lines: inDoubt,
    };
    return print(JSON.stringify({ written, failed, seconds: Number(seconds.toFixed(3)), stopped }));
  }
  const verb = mode === "RETURN_AFTER_ACCEPTED" ? "Accepted" : "Imported";
  const rows = `${count(written)} ${written === 1 ? "row" : "rows"}`;
  const failures = failed > 0 ? `; ${count(failed)} failed` : "";
  if (!dryRun) print(`${verb} ${rows} in ${seconds.toFixed(1)} s${failures}.`);
  if (stop === undefined) return;
  const lines = [`The import stopped. ${stop.reason}`, `No row after the one on line ${lastLine} was read.`];
  if (unwritten.length > 0) lines.push(`Not written: lines ${ranges(unwritten)}.`);
  if (inDoubt.length > 0) lines.push(`Perhaps written: lines ${ranges(inDoubt)}.`);
  throw new CommandError(lines.join("\n"), stop.exitCode);
}

/** As in `2-5, 9`. */
function ranges(sorted: readonly number[]): string {
  const spans: [number, number][] = [];
  for (const line of sorted) {
    const span = spans.at(-1);
    if (span !== undefined && line <= span[1] + 1) span[1] = line;
    else spans.push([line, line]);
  }
  return spans.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(", ");
}
