import type { IngestWindow } from "./ingest-window.js";
import type { RecordInFlight } from "./record-in-flight.js";

const LOOK_EVERY_MS = 200;
/** A full window that folds well turns over in about one and a half times its size, and needs no copies. */
const OVERTAKEN_WINDOWS = 2;
/** Replies that hold little but aborted records pass no such limit. */
const STUCK_MS = 8000;

interface Moment {
  readonly atMs: number;
  readonly takenBytes: number;
  readonly reached: number;
}

/** A record in flight keeps the whole reply that it was fetched in. This has those that fall behind let go of it. */
export class Detacher {
  readonly #window: IngestWindow;
  /** Oldest first. */
  readonly #moments: Moment[] = [];
  #detachedBelow = 0;

  constructor(window: IngestWindow) {
    this.#window = window;
  }

  /** `inFlight` is in offset order, and `reached` lies past its last. */
  look(nowMs: number, inFlight: Iterable<RecordInFlight>, reached: number): void {
    const moments = this.#moments;
    if (nowMs - (moments.at(-1)?.atMs ?? -Infinity) < LOOK_EVERY_MS) return;
    const { takenBytes, limits } = this.#window;
    const isPast = (then: Moment): boolean =>
      nowMs - then.atMs >= STUCK_MS || takenBytes - then.takenBytes >= OVERTAKEN_WINDOWS * limits.maxBytes;
    const below = moments.splice(0, moments.findLastIndex(isPast) + 1).at(-1)?.reached ?? 0;
    moments.push({ atMs: nowMs, takenBytes, reached });
    if (below <= this.#detachedBelow) return;
    for (const entry of inFlight) {
      if (entry.offset >= below) break;
      if (entry.offset >= this.#detachedBelow) entry.detach();
    }
    this.#detachedBelow = below;
  }
}
