import { pipeline } from "node:stream/promises";

export type Cell = string | number | bigint | boolean | null | undefined;

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** At the reader's pace. A reader that has had enough, as `head` does, ends it without an error. */
export async function printAll(texts: AsyncIterable<string>): Promise<void> {
  await pipeline(texts, process.stdout, { end: false }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
}

/** Spells out control characters, so that a user's text cannot drive the terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** What a Lua program printed. It goes to standard error, so that a command's result can still be parsed. */
export function showPrinted(lines: readonly string[]): void {
  for (const line of lines) process.stderr.write(`print: ${line.split("\t").map(printable).join("\t")}\n`);
}

/** Columns of numbers are aligned to the right. An empty cell shows as `-`. */
export function formatTable(headings: readonly string[], rows: readonly (readonly Cell[])[]): string {
  const lines = [headings, ...rows].map((row) => row.map((cell) => printable(String(cell ?? "-"))));
  const columns = headings.map((_, column) => ({
    width: lines.reduce((widest, line) => Math.max(widest, line[column]?.length ?? 0), 0),
    numeric: rows.some((row) => typeof row[column] === "number" || typeof row[column] === "bigint"),
  }));
  const format = (line: readonly string[]): string =>
    columns
      .map(({ width, numeric }, column) => (line[column] ?? "")[numeric ? "padStart" : "padEnd"](width))
      .join("  ")
      .trimEnd();
  return lines.map(format).join("\n");
}

/** Lays out compact JSON text. It works on the text, since parsing would round long integers and reorder keys. */
export function indentJson(json: string): string {
  let depth = 0;
  const newline = (): string => `\n${"  ".repeat(depth)}`;
  return json.trim().replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]/g, (token) => {
    if (token === "{" || token === "[") return (depth++, token + newline());
    if (token === "}" || token === "]") return (depth--, newline() + token);
    return token === "," ? `,${newline()}` : token === ":" ? ": " : printable(token);
  });
}
