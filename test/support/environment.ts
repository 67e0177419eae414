import { systemEnvironment } from "../../src/service/system-environment.js";
import type { Environment, Logger } from "../../src/model/environment.js";

export interface LogLine {
  readonly level: keyof Logger;
  readonly fields: object;
  readonly message: string;
}

/** The real clock and randomness, with a logger that keeps its lines. `SLUICE_TEST_LOG=1` prints them too. */
export function testEnvironment(): Environment & { readonly logged: LogLine[] } {
  const logged: LogLine[] = [];
  const at = (level: keyof Logger) => (fields: object, message: string) => {
    logged.push({ level, fields, message });
    if (process.env.SLUICE_TEST_LOG) console.error(level, message, fields);
  };
  const logger = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
  return { ...systemEnvironment(logger), logged };
}
