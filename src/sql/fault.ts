/** A stretch of a SQL text, in UTF-16 units. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** What is wrong with a statement, and where. The checker throws it out of one statement, and goes on to the next. */
export class SqlFault extends Error {
  readonly at: Span;

  constructor(at: Span, message: string) {
    super(message);
    this.at = at;
  }
}

/** Of a long line, this much is shown on each side of the fault's start. */
const CONTEXT = 100;

/** The file, line and column, then the line with a caret under the fault. */
export function describeFault({ at, message }: SqlFault, file: string, text: string): string {
  const earlier = text.slice(0, at.start).split(/\r\n?|\n/);
  const before = [...(earlier.at(-1) ?? "")];
  const after = [...(/^[^\r\n]*/.exec(text.slice(at.start))?.[0] ?? "")];
  const lead = before.length > CONTEXT ? ["…", ...before.slice(-CONTEXT)] : before;
  const rest = after.length > CONTEXT ? [...after.slice(0, CONTEXT), "…"] : after;
  const width = Math.max(1, Math.min([...text.slice(at.start, at.end)].length, after.length, CONTEXT));
  return [
    `${file}:${earlier.length}:${before.length + 1}: ${message}`,
    `  ${[...lead, ...rest].join("").replace(/\p{Cc}/gu, " ")}`,
    `  ${" ".repeat(lead.length)}${"^".repeat(width)}`,
  ].join("\n");
}
