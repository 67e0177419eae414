import type { Program } from "../model/operation.js";

/** Where a document keeps a group's state, and what it gave each view. */
export const STATE_FIELD = "__sql";

const PROGRAM_NAME = /^sql\.[a-z]\w{0,47}\.(\d{1,9})\.\w{1,16}$/;

/** It holds the statement's number, so a message for a statement that was dropped or rebuilt reaches no other. */
export function spellProgramName(statement: string, id: number, role: string): string {
  return `sql.${statement}.${id}.${role}`;
}

/** Undefined for a program that is not SQL's. */
export function statementIdOf(program: string): number | undefined {
  const id = PROGRAM_NAME.exec(program)?.[1];
  return id === undefined ? undefined : Number(id);
}

/** Stands in for a program that this process cannot run, so that its operations wait and are not dead-lettered. */
export function waitingProgram(reason: string): string {
  return `return function(_, _, ctx) ctx.block("${reason}") end`;
}

const UNCONFIGURED = waitingProgram(
  "it is of a SQL statement, and this process has no `sql` section for the Store",
);

/** For a process with no SQL, whose Log another may share that has. Undefined for a name that is not SQL's. */
export function unconfiguredProgram(name: string): Program | undefined {
  return statementIdOf(name) === undefined ? undefined : { name, source: UNCONFIGURED };
}
