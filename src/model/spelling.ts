import { closest, distance } from "fastest-levenshtein";

const MAX_LENGTH = 256;

/** The choice of which `given` may be a misspelling. A far one would send the reader the wrong way, so there may be none. */
export function nearestChoice(given: string, choices: readonly string[]): string | undefined {
  if (given.length > MAX_LENGTH) return undefined;
  const typed = given.toLowerCase();
  const near = choices.filter((choice) => isNear(typed, choice.toLowerCase()));
  return near.length > 0 ? closest(typed, near) : undefined;
}

/** A sentence to follow the one that refuses `given`: the choice that it nearly is, or else all of them. */
export function suggestion(given: string, choices: readonly string[]): string {
  if (choices.length === 0) return "";
  const nearest = nearestChoice(given, choices);
  return nearest === undefined ? ` The choices are: ${choices.join(", ")}.` : ` Did you mean "${nearest}"?`;
}

function isNear(typed: string, choice: string): boolean {
  const edits = distance(typed, choice);
  // Two swapped letters are one slip, though they count as two edits.
  const swapped = edits === 2 && [...typed].sort().join("") === [...choice].sort().join("");
  return swapped || edits <= Math.max(1, choice.length / 3);
}
