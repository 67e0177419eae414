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

const isOverMemory = ({ peakMiB = 0, cores = 1, foreign }: Measurement): boolean =>
  !foreign && peakMiB >= MEMORY_LIMIT_MIB * cores;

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
      const { label, value, unit, range = [], must, goal } = figure;
      return [
        name,
        label,
        digits(value) + unit,
        range.map(digits).join("–"),
        mark(must),
        mark(goal),
        verdict(figure),
      ];
    }),
  );
  const tables = [
    table(["Workload", "Measured", "ops/s", "p50 ms", "p99 ms", "CPU µs/op", "Peak MiB"], measured),
  ];
  if (judged.length > 0)
    tables.push(table(["Workload", "Figure", "Median", "Range", "Must", "Goal", "Verdict"], judged));
  return tables.join("\n\n");
}

/** Of an even number it is the worse of the middle two. */
function median<T>(items: readonly T[], merit: (item: T) => number): T {
  return items.toSorted((a, b) => merit(a) - merit(b))[(items.length - 1) >> 1]!;
}

const meritOf = ({ value, atMost }: Figure): number => (atMost ? -value : value);

/**
 * Each figure is its own median, with its range. The measurements are those of the round that gave the first figure,
 * so that they belong together, but with the highest memory of any round, since the limit holds in all.
 */
export function summariseRounds(rounds: readonly Outcome[]): Outcome {
  const middle = median(rounds, ({ figures: [first], measurements }) =>
    first ? meritOf(first) : (measurements[0]?.rate ?? 0),
  );
  if (rounds.length === 1) return middle;
  return {
    measurements: middle.measurements.map((measurement, index) => {
      const peaks = rounds.flatMap(({ measurements }) => measurements[index]!.peakMiB ?? []);
      return peaks.length === 0 ? measurement : { ...measurement, peakMiB: Math.max(...peaks) };
    }),
    figures: middle.figures.map((_, index) => {
      const figures = rounds.map((round) => round.figures[index]!);
      const values = figures.map(({ value }) => value);
      return { ...median(figures, meritOf), range: [Math.min(...values), Math.max(...values)] };
    }),
  };
}
