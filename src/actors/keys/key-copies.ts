// Two tries of an accepted request can both reach the Log, and no mark can tell their copies apart from two requests for
// long. So the key's row names the copy that counts, by its receipt. The try names its copies once the Log has them, and
// a worker that comes to an unnamed operation names the copy in its hand. The first name stands, so each delivery of
// each copy gets the same verdict. The copy that counts is then an ordinary record, under its partition's mark.

import type { Clock } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { Marks } from "../../model/marks.js";
import type { Result } from "../../model/operation.js";
import { firstFailure, type MarkKeeper } from "../address/mark-keepers.js";
import type { Claim, Task } from "../address/task.js";
import { answerAt } from "./binding.js";
import type { Bindings } from "./bindings.js";

interface Copy {
  readonly claim: Claim;
  readonly index: number;
  readonly receipt: string;
}

/** The copies of one binding that wait for the same look at its row. */
interface Question {
  readonly copies: Copy[];
  readonly answered: Promise<Failure | undefined>;
}

/** Says which records of keyed requests count. */
export class KeyCopies implements MarkKeeper {
  readonly #bindings: Bindings;
  readonly #clock: Clock;
  readonly #questions = new Map<string, Question>();
  readonly #counts = new WeakMap<Claim, boolean>();

  constructor(bindings: Bindings, clock: Clock) {
    this.#bindings = bindings;
    this.#clock = clock;
  }

  consult(_: Marks, run: readonly Pick<Task, "claim">[]): Promise<Failure | undefined> | undefined {
    let asked: Set<Promise<Failure | undefined>> | undefined;
    for (const { claim } of run) {
      if (claim?.kind !== "record" || claim.once?.kind !== "key" || this.#counts.has(claim)) continue;
      const { binding, index, receiptPrefix } = claim.once;
      const question = this.#questions.get(binding) ?? this.#ask(binding);
      question.copies.push({ claim, index, receipt: `${receiptPrefix}${claim.offset}` });
      (asked ??= new Set()).add(question.answered);
    }
    return asked && firstFailure([...asked]);
  }

  isSpent(): boolean {
    return false;
  }

  isDone(claim: Claim): boolean {
    return this.#counts.get(claim) === false;
  }

  #ask(binding: string): Question {
    const copies: Copy[] = [];
    const answered = new Promise<Failure | undefined>((resolve) =>
      this.#clock.defer(() => resolve(this.#judge(binding, copies))),
    );
    const question = { copies, answered };
    this.#questions.set(binding, question);
    return question;
  }

  async #judge(binding: string, copies: readonly Copy[]): Promise<Failure | undefined> {
    this.#questions.delete(binding);
    const earliest = new Map<number, Result>();
    for (const { index, receipt } of copies)
      if (!earliest.has(index)) earliest.set(index, { status: "ACCEPTED", receipt });
    const found = await this.#bindings.answer(binding, earliest);
    if (found instanceof Failure) return found;
    for (const { claim, index, receipt } of copies) {
      const answer = found && answerAt(found.state, index);
      // A backlog can outlast the row, and what was accepted must not be lost for that.
      this.#counts.set(claim, !answer || (answer.status === "ACCEPTED" && answer.receipt === receipt));
    }
    return undefined;
  }
}
