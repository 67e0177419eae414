// Where the front sends an address. A hash would do for many documents, but a few hot ones defeat it in two ways.
//
// 1. Some operations cannot be steered: a record goes to the part that holds its partition, and a keyed request goes
//    whole to one part. If the others went by the hash, two actors would conflict over the document. So an address that
//    is seen at work in another part than its own follows that work, and is pinned there.
// 2. Sixteen documents hash to two parts as 11 and 5, or worse, one time in five. So while a part is busy and has
//    clearly more to do than another, addresses move over.
//
// None of this bears on safety. Commits are conditional, so a move or a wrong guess costs only conflicts.

import type { Clock } from "../../model/environment.js";
import type { Activity } from "../../service/activity.js";
import { rendezvous } from "./rendezvous.js";

interface Placed<Part> {
  part: Part;
  /** Its operations, with those of each earlier round counting for less. */
  weight: number;
  /** Until then, what it left queued in its former part may still be running. */
  settledAtMs: number;
  pinnedUntilMs: number;
}

const DECAY = 0.75;
/** Below this weight an address goes back to its hash. That bounds the table, since a round names a bounded number. */
const FORGOTTEN_WEIGHT = 0.2;
const SETTLE_MS = 3000;
/** Nothing shows that the cause of a pin has gone, so it lapses. */
const PIN_MS = 60_000;
/** A part that is idle for half of its time holds nobody up. */
const BUSY_SHARE = 0.5;
/** A smaller gap between two parts, as a share of the heavier one's weight, is taken for chance. */
const TOLERATED_GAP = 0.15;
const MAX_MOVES_IN_A_ROUND = 16;

export class Placement<Part extends { readonly seed: number }> {
  readonly moves = { follow: 0, balance: 0 };
  readonly #parts: readonly Part[];
  readonly #clock: Clock;
  readonly #placed = new Map<string, Placed<Part>>();
  #trustedFromMs = 0;

  constructor(parts: readonly Part[], clock: Clock) {
    this.#parts = parts;
    this.#clock = clock;
  }

  /** Undefined for an address that goes by its hash. */
  partOf(uri: string): Part | undefined {
    return this.#placed.get(uri)?.part;
  }

  /** Takes one round: what each part that answered has done since the last. */
  observe(round: ReadonlyMap<Part, Activity>): void {
    const nowMs = this.#clock.elapsedMs();
    // While a part is away the others stand in for it, and its addresses must not follow them.
    if (round.size < this.#parts.length) this.#trustedFromMs = nowMs + SETTLE_MS;
    if (nowMs < this.#trustedFromMs) return;
    for (const [uri, placed] of this.#placed) {
      if ((placed.weight *= DECAY) < FORGOTTEN_WEIGHT) this.#placed.delete(uri);
    }
    for (const [part, { operations }] of round) {
      for (const [uri, count] of operations) this.#count(uri, part, count, nowMs);
    }
    const busy = this.#parts.filter((part) => (round.get(part)?.busyShare ?? 0) >= BUSY_SHARE);
    for (let moves = 0; moves < MAX_MOVES_IN_A_ROUND && this.#relieve(busy, nowMs);) moves++;
  }

  #count(uri: string, seenIn: Part, count: number, nowMs: number): void {
    let placed = this.#placed.get(uri);
    if (placed === undefined) {
      placed = { part: rendezvous(uri, this.#parts) ?? seenIn, weight: 0, settledAtMs: 0, pinnedUntilMs: 0 };
      this.#placed.set(uri, placed);
    }
    placed.weight += count;
    if (placed.part === seenIn || nowMs < placed.settledAtMs) return;
    placed.pinnedUntilMs = nowMs + PIN_MS;
    this.#move(placed, seenIn, "follow", nowMs);
  }

  /** Moves one address from the heaviest busy part to the lightest part, if that narrows the gap between them. */
  #relieve(busy: readonly Part[], nowMs: number): boolean {
    const weights = new Map<Part, number>();
    const weightOf = (part: Part): number => weights.get(part) ?? 0;
    for (const { part, weight } of this.#placed.values()) weights.set(part, weightOf(part) + weight);
    const byWeight = this.#parts.toSorted((a, b) => weightOf(a) - weightOf(b));
    const [light] = byWeight;
    const heavy = byWeight.findLast((part) => busy.includes(part));
    if (light === undefined || heavy === undefined) return false;
    const gap = weightOf(heavy) - weightOf(light);
    if (gap <= weightOf(heavy) * TOLERATED_GAP) return false;
    let best: Placed<Part> | undefined;
    // A move must be worth its conflict, and one that only turned the gap round would be undone by the next.
    let bestGap = gap * 0.95;
    for (const placed of this.#placed.values()) {
      if (placed.part !== heavy || nowMs < placed.settledAtMs || nowMs < placed.pinnedUntilMs) continue;
      const gapAfter = Math.abs(gap - 2 * placed.weight);
      if (gapAfter < bestGap && placed.weight <= (gap * 2) / 3) [best, bestGap] = [placed, gapAfter];
    }
    if (best) this.#move(best, light, "balance", nowMs);
    return best !== undefined;
  }

  #move(placed: Placed<Part>, to: Part, reason: keyof typeof this.moves, nowMs: number): void {
    placed.part = to;
    placed.settledAtMs = nowMs + SETTLE_MS;
    this.moves[reason]++;
  }
}
