import { CommandError } from "../command-error.js";

// The exit codes of an import.
export const ROWS_FAILED = 1;
export const STOPPED = 2;
export const INTERRUPTED = 130;

/** Why an import ended early. */
export interface Stop {
  readonly reason: string;
  readonly exitCode: number;
}

/** For an error that reading `file` threw. Any other is a bug, and is thrown on. */
export function stopOf(error: unknown, file: string): Stop {
  if (error instanceof CommandError)
    return { reason: error.message, exitCode: Math.max(error.exitCode, STOPPED) };
  if (error instanceof Error && "syscall" in error)
    return { reason: unreadable(file, error).message, exitCode: STOPPED };
  throw error;
}

export function unreadable(file: string, error: Error): CommandError {
  // Node words it as "ENOENT: no such file or directory, open 'name'".
  const reason = error.message.replace(/^\w+: |, \w+( '.*')?$/g, "");
  return new CommandError(`Cannot read ${file}: ${reason}.`, STOPPED);
}
