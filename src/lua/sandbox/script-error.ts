import { Failure, tooLarge } from "../../model/failure.js";
import { PRELUDE_NAME, SCRIPT } from "./prelude.js";

/** A script chooses its own error text, which ends up in answers, logs and headers. */
export const MESSAGE_BYTES = 1000;

export const NO_FUNCTION = "must return a function: return function(current, incoming) … end";

const POSITION = new RegExp(`^(${SCRIPT}|${PRELUDE_NAME}):(\\d+): `);

/** The rest of a sentence whose subject is the program. `line` is where the script stood, if it was running. */
export function describeError(message: string, line: number | undefined, verb: string): string {
  const [prefix = "", chunk, stated] = POSITION.exec(message) ?? [];
  const text = message.slice(prefix.length);
  if (chunk === PRELUDE_NAME && line === undefined && text.startsWith("attempt to call")) return NO_FUNCTION;
  const at = chunk === SCRIPT ? stated : line;
  return `${verb}${at === undefined ? "" : ` at line ${at}`}: ${text}`;
}

/** The sandbox does not know what a program is called, since two names can share one script. */
export function withSubject(subject: string, { code, message, retryable, grounds }: Failure): Failure {
  return new Failure(code, `${subject} ${message}`, retryable, false, grounds);
}

/** Lua aborts when memory runs out outside a protected call, and JavaScript's own stack can run out under it. */
export function crashed(error: unknown): Failure {
  const cause = error instanceof Error ? error.message : "no reason given";
  if (!(error instanceof RangeError))
    return new Failure("INTERNAL", `met a fault in the Lua bridge: ${cause}`);
  return tooLarge(`ran the Lua engine out of memory or stack (${cause})`);
}
