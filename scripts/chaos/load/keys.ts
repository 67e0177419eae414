import type { SeededRandom } from "../../../test/fakes/seeded-random.js";
import type { Collection } from "../servers/backend.js";

/** Kinds of document, by who writes them. A key starts with its family. */
const FAMILIES = {
  /** Synchronous writes of every kind, and the outside writer. It never has marks. */
  unmarked: "plain",
  /** Everyone, but only appends, so that each id is accounted for at the end. */
  shared: "plain",
  /** Everyone but the outside writer, with Puts and Deletes. */
  churn: "fed",
  /** Only the Log, which then decides the whole document. */
  logged: "fed",
  /** One opaque source, whose repeats anyone else's write would fail. */
  opaque: "fed",
} as const satisfies Record<string, Collection>;

export type Family = keyof typeof FAMILIES;

const LIVE_KEYS = 3;
const CALLS_PER_KEY = 40;

export const collectionOf = (key: string): Collection => FAMILIES[key.split("-")[0] as Family];

/** A few keys of each family are contended at a time. They then retire, which keeps each history short. */
export class Keys {
  readonly #draws = new Map<Family, number>();

  draw(family: Family, random: SeededRandom): string {
    const draws = this.#draws.get(family) ?? 0;
    this.#draws.set(family, draws + 1);
    return `${family}-${Math.floor(draws / CALLS_PER_KEY) + random.between(0, LIVE_KEYS - 1)}`;
  }
}
