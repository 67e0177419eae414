import { pino } from "pino";
import type { Logger } from "../model/environment.js";
import type { Config } from "../config/schema.js";

/** Logs go to standard error: JSON lines for a collector, or one readable line each for a terminal. Each has `fields`. */
export async function createLogger(
  { level, format }: Config["logging"],
  fields: object = {},
): Promise<Logger> {
  const options = {
    level,
    mixin: () => ({ ...fields }),
    timestamp: pino.stdTimeFunctions.isoTime,
    // A driver's error may carry its connection's settings, so none of its other properties are logged.
    serializers: {
      err: (error: unknown) =>
        error instanceof Error ? { message: error.message, stack: error.stack } : String(error),
    },
    formatters: { level: (label: string) => ({ level: label }) },
  };
  if (format === "json" || (format === "auto" && !process.stderr.isTTY))
    return pino<never, boolean>(options, process.stderr);
  const { build } = await import("pino-pretty");
  const colorize = process.stderr.isTTY === true && !process.env["NO_COLOR"];
  return pino<never, boolean>(
    options,
    build({ destination: 2, sync: true, singleLine: true, ignore: "pid,hostname", colorize }),
  );
}
