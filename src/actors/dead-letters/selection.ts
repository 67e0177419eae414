import { asRetryable, Failure } from "../../model/failure.js";
import type { DeadLetterReader, Letter, LetterFilter, Position } from "./dead-letter-reader.js";

const MAX_REFUSALS_SHOWN = 100;

/** A filter that names no status selects every letter that is not dismissed. */
export type Selection = { readonly positions: readonly Position[] } | { readonly filter: LetterFilter };

/** What became of the letters of a selection. */
export class Tally {
  done = 0;
  alreadyResolved = 0;
  /** Letters with which it can never be done. They stay as they are. */
  refused = 0;
  readonly refusals: { readonly position: Position; readonly failure: Failure }[] = [];
  /** The outage that ended the work early. */
  failure: Failure | undefined = undefined;

  count(position: Position, failure: Failure | undefined): void {
    if (!failure) this.done++;
    else if (failure.retryable) this.failure ??= failure;
    else if (++this.refused <= MAX_REFUSALS_SHOWN) this.refusals.push({ position, failure });
  }
}

export async function* select(
  reader: DeadLetterReader,
  selection: Selection,
): AsyncGenerator<[Position, Letter | Failure], void, undefined> {
  if ("positions" in selection) {
    for (const position of selection.positions) yield [position, await reader.at(position)];
    return;
  }
  const { filter } = selection;
  let position = { partition: 0, offset: 0 };
  for await (const step of reader.walk(filter, undefined)) {
    if (step instanceof Failure) return yield [position, asRetryable(step)];
    if (step.letter?.status === "dismissed" && filter.status === undefined) continue;
    position = step.position;
    const letter = step.letter ?? step.unreadable;
    if (letter) yield [position, letter];
  }
}
