import type { Environment } from "../../model/environment.js";

/** In tries: at the first, three rivals that rest as long spoil about one try in three. */
const FIRST_SPACING = 16;
const WIDEST_SPACING = 64;
const DECAY = 0.8;
/** A rival that rests longest shows once in about four of our commits, so twice as many without one mean it has gone. */
const CALM_COMMITS = (2 * WIDEST_SPACING) / FIRST_SPACING;
const LONGEST_REST_MS = 500;

/**
 * Spaces one actor's commits on a document that other processes write too. A process that commits back to back leaves
 * no gap in which a rival could load and commit, so the rival loses every race. Resting costs no throughput, since what
 * arrives meanwhile folds into the next commit. The rest doubles with each lost race and fades with each commit.
 */
export class Spacing {
  readonly #environment: Environment;
  #tries = FIRST_SPACING;
  #calmCommits = 0;
  #tryMs: number;
  #restsUntilMs = 0;

  constructor(environment: Environment, tryMs: number) {
    this.#environment = environment;
    this.#tryMs = tryMs;
  }

  /** How much of the rest after the last commit is left. */
  get restMs(): number {
    return this.#restsUntilMs - this.#environment.clock.elapsedMs();
  }

  /** Another process has written since our last commit. */
  sawRival(): void {
    this.#calmCommits = 0;
    this.#tries = Math.max(this.#tries, FIRST_SPACING);
  }

  /** Gives how long to wait before the next try, so that two losers do not meet again. */
  lost(tookMs: number): number {
    this.#tryMs += (tookMs - this.#tryMs) / 4;
    this.#calmCommits = 0;
    this.#tries = Math.min(WIDEST_SPACING, Math.max(FIRST_SPACING, this.#tries * 2));
    return (this.#spanMs * this.#environment.random.fraction()) / 2;
  }

  /** False once no rival has shown for so long that there is no need to rest. */
  committed(tookMs: number): boolean {
    const { clock, random } = this.#environment;
    this.#tryMs += (tookMs - this.#tryMs) / 4;
    const gone = ++this.#calmCommits > CALM_COMMITS;
    this.#tries = gone ? this.#tries / 2 : Math.max(FIRST_SPACING, this.#tries * DECAY);
    this.#restsUntilMs = clock.elapsedMs() + this.#spanMs * (0.5 + random.fraction());
    return this.#tries >= 1;
  }

  get #spanMs(): number {
    return Math.min(LONGEST_REST_MS, this.#tries * this.#tryMs);
  }
}
