import type { Verdict } from "../testing/verdict.js";
import { print, printable } from "./output.js";

const SHOWN_CHARACTERS = 400;
const SHOWN_DIFFERENCES = 50;

/** Prints each verdict as it comes, then the totals, and fails the command if any case failed. */
export async function reportVerdicts(
  verdicts: AsyncIterable<Verdict>,
  json: boolean | undefined,
): Promise<void> {
  const cases: Verdict[] = [];
  for await (const verdict of verdicts) {
    cases.push(verdict);
    if (!json) print(describe(verdict).map(printable).join("\n"));
  }
  const passed = cases.filter((verdict) => verdict.passed).length;
  const failed = cases.length - passed;
  print(json ? JSON.stringify({ passed, failed, cases }) : `${passed} passed, ${failed} failed`);
  if (failed > 0) process.exitCode = 1;
}

function describe({ name, passed, at, error, differences = [], printed = [] }: Verdict): string[] {
  const show = (text = "nothing"): string =>
    text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
  const hidden = differences.length - SHOWN_DIFFERENCES;
  const details = [
    ...(at === undefined ? [] : [`at ${at}`]),
    ...(error?.split("\n") ?? []),
    ...differences
      .slice(0, SHOWN_DIFFERENCES)
      .map(({ field, expected, actual }) => `${field}: expected ${show(expected)}, got ${show(actual)}`),
    ...(hidden > 0 ? [`… and ${hidden} more differences`] : []),
    // Lua's `print` parts its arguments with tabs.
    ...printed.map((line) => `print: ${line.replaceAll("\t", "  ")}`),
  ];
  return [`${passed ? "PASS" : "FAIL"} ${name}`, ...details.map((line) => `  ${line}`)];
}
