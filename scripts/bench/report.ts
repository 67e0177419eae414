import { cpus, totalmem } from "node:os";
import type { Figure, Measurement, Outcome } from "./workload.js";

export const MEMORY_LIMIT_MIB = 512;

export interface Result extends Outcome {
  readonly name: string;
}

export function describeMachine(): string {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${cpus().length} × ${cpus()[0]?.model}, ${memory}, ${process.platform}, Node ${process.version}`;
}

/** Three digits say all that a run can tell. */
function digits(value: number | undefined): string {
  if (value === undefined || !Number.isFinite(value)) return "";
  return value.toLocaleString("en", { maximumSignificantDigits: 3 });
}

/** Markdown, which reads in a terminal too. The first two columns are text. */
function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const widths = header.map((title, column) =>
    Math.max(title.length, ...rows.map((row) => row[column]!.length)),
  );
  const line = (cells: readonly string[]) =>
    `| ${cells.map((cell, column) => cell[column < 2 ? "padEnd" : "padStart"](widths[column]!)).join(" | ")} |`;
  const rule = widths.map((width, column) => "-".repeat(width - 1) + (column < 2 ? "-" : ":"));
  return [header, rule, ...rows].map(line).join("\n");
}

export function verdict({ value, must, goal, atMost }: Figure): string {
  if (must === undefined && goal === undefined) return "";
  if (!Number.isFinite(value)) return "not measured";
  const reaches = (mark: number) => (atMost ? value <= mark : value >= mark);
  if (must !== undefined && !reaches(must)) return "MISSED";
  if (goal === undefined) return "met";
  if (reaches(goal)) return "goal met";
  return must === undefined ? "short of goal" : "met, short of goal";
}

const isOverMemory = ({ peakMiB = 0, foreign }: Measurement): boolean =>
  !foreign && peakMiB >= MEMORY_LIMIT_MIB;

export function missesTarget({ measurements, figures }: Outcome): boolean {
  return measurements.some(isOverMemory) || figures.some((figure) => verdict(figure) === "MISSED");
}

export function formatResults(results: readonly Result[]): string {
  const measured = results.flatMap(({ name, measurements }) =>
    measurements.map((each) => [
      name,
      each.label,
      ...[each.rate, each.p50Ms, each.p99Ms, each.cpuUs].map(digits),
      digits(each.peakMiB) + (isOverMemory(each) ? " OVER" : ""),
    ]),
  );
  const judged = results.flatMap(({ name, figures }) =>
    figures.map((figure) => {
      const mark = (value?: number) =>
        value === undefined ? "" : `${figure.atMost ? "≤ " : ""}${value}${figure.unit}`;
      const { label, value, unit, must, goal } = figure;
      return [name, label, digits(value) + unit, mark(must), mark(goal), verdict(figure)];
    }),
  );
  const tables = [
    table(["Workload", "Measured", "ops/s", "p50 ms", "p99 ms", "CPU µs/op", "Peak MiB"], measured),
  ];
  if (judged.length > 0)
    tables.push(table(["Workload", "Figure", "Value", "Must", "Goal", "Verdict"], judged));
  return tables.join("\n\n");
}

/** One whole round, so that its rates and ratios belong together. Of an even number it is the lower middle. */
export function medianRound(rounds: readonly Outcome[]): Outcome {
  const score = ({ figures: [figure], measurements }: Outcome): number =>
    figure ? figure.value * (figure.atMost ? -1 : 1) : (measurements[0]?.rate ?? 0);
  return rounds.toSorted((a, b) => score(a) - score(b))[(rounds.length - 1) >> 1]!;
}
