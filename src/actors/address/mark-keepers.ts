// A mark that stands for a single event, such as one keyed request, would make a document grow with every event. So a
// row takes over from it: once the row durably says how the event ended, the mark is spent, and the next commit leaves
// it out. An operation then finds no mark either because it never ran or because its row is complete, and must look at
// both. It takes the document's version first and reads the row second. Whoever applied it before that version has left
// the mark or completed the row, and whoever applies it later changes the version, so the commit's condition covers both.

import type { Failure } from "../../model/failure.js";
import type { Mark, Marks } from "../../model/marks.js";
import type { Claim, Task } from "./task.js";

/** What the rows said. Neither call does I/O. */
export interface RowVerdicts {
  /** Only for a mark of a kind in `ROW_BACKED`. Say no when in doubt: the mark then merely stays. */
  isSpent(mark: Mark): boolean;
  /** The operation must not run, whatever the marks say. It must hold whenever the claim's mark `isSpent`. */
  isDone(claim: Claim): boolean;
}

/** Knows the rows of one kind of mark, and passes over marks and claims of other kinds. */
export interface MarkKeeper extends RowVerdicts {
  /**
   * Before each fold: reads what the verdicts need, by reads that begin after the moment `loadedAt`. Gives no promise
   * when there is nothing to read. After a failure the cycle backs off and starts again.
   */
  consult(
    marks: Marks,
    run: readonly Pick<Task, "claim">[],
    loadedAt: number,
  ): Promise<Failure | undefined> | undefined;
}

/** All the keepers of one Store. */
export class MarkKeepers implements MarkKeeper {
  readonly #keepers: MarkKeeper[] = [];
  #moment = 0;

  add(keeper: MarkKeeper): void {
    this.#keepers.push(keeper);
  }

  /** Rises with each call, and so tells which of a load and a read came first. */
  moment(): number {
    return ++this.#moment;
  }

  consult(...asked: Parameters<MarkKeeper["consult"]>): Promise<Failure | undefined> | undefined {
    let reads: Promise<Failure | undefined>[] | undefined;
    for (const keeper of this.#keepers) {
      const read = keeper.consult(...asked);
      if (read) (reads ??= []).push(read);
    }
    return reads && firstFailure(reads);
  }

  isSpent(mark: Mark): boolean {
    return this.#keepers.some((keeper) => keeper.isSpent(mark));
  }

  isDone(claim: Claim): boolean {
    return this.#keepers.some((keeper) => keeper.isDone(claim));
  }
}

export function firstFailure(reads: readonly Promise<Failure | undefined>[]): Promise<Failure | undefined> {
  const [only, second] = reads;
  return only && !second ? only : Promise.all(reads).then((failures) => failures.find(Boolean));
}
