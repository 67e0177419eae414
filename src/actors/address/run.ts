import type { Mailbox } from "../../mailboxes/mailbox.js";
import type { Document } from "../../model/document.js";
import { lengthOf, letterIdOf, type Task } from "./task.js";

/** Each replay adds a mark, which only a later commit can drop. */
const REPLAYS_PER_RUN = 200;

/** Takes up to `limit` operations that may share a commit from the mailbox, and drops what is no longer wanted. */
export function takeRun(mailbox: Mailbox<Task>, limit: number): Task[] {
  let run: Task[] = [];
  let replays = 0;
  for (let task = mailbox.peek(), room = limit; task && room > 0; task = mailbox.peek()) {
    const first = run[0];
    const { step } = task;
    if (!task.wanted) {
      task.release();
    } else if (first && (first.alone || task.alone || first.visible !== task.visible)) {
      break;
    } else if (letterIdOf(task.claim) !== undefined && ++replays > REPLAYS_PER_RUN) {
      break;
    } else {
      task.started = true;
      if (step.action === "series" && step.length > room) return [...run, step.splitOff(room)];
      room -= lengthOf(task);
      // Most runs hold one task, and an empty array that is pushed to makes room for seventeen.
      if (first) run.push(task);
      else run = [task];
    }
    mailbox.shift();
  }
  return run;
}

/**
 * How much of a run may share a commit on an absent document. A marked create can turn out to be a stale insert and be
 * made again, which only marked operations survive.
 */
export function lengthWhenAbsent(run: readonly Task[]): number {
  const marked = run[0]?.claim !== undefined;
  const end = run.findIndex((task) => (task.claim !== undefined) !== marked);
  return end === -1 ? run.length : end;
}

/** The last document of a run that holds only synchronous, unmarked Upserts, and so does not depend on the Store. */
export function lastOfUpserts(run: readonly Task[]): Document | undefined {
  let document: Document | undefined;
  for (const { step, claim, logged } of run) {
    if (step.action !== "upsert" || claim || logged) return undefined;
    document = step.document;
  }
  return document;
}
