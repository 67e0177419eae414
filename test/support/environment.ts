import { systemEnvironment } from "../../src/service/system-environment.js";
import type { Environment, Logger } from "../../src/model/environment.js";

export interface LogLine {
  readonly level: keyof Logger;
  readonly fields: object;
  readonly message: string;
}

const bugs: LogLine[] = [];

/** Production logs a bug with its `err` and survives it. no-bugs.ts fails a test that leaves one here untaken. */
export function takeBugs(): LogLine[] {
  return bugs.splice(0);
}

/** Keeps its lines in `logged`. `SLUICE_TEST_LOG=1` prints them too. */
export function testLogger(logged: LogLine[] = []): Logger {
  const at = (level: keyof Logger) => (fields: object, message: string) => {
    logged.push({ level, fields, message });
    if (level === "error" && "err" in fields) bugs.push({ level, fields, message });
    if (process.env.SLUICE_TEST_LOG) console.error(level, message, fields);
  };
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

/** The real clock and randomness, with a logger that keeps its lines. */
export function testEnvironment(): Environment & { readonly logged: LogLine[] } {
  const logged: LogLine[] = [];
  return { ...systemEnvironment(testLogger(logged)), logged };
}
