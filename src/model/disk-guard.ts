// lmdb reports a full disk as "Input/output error" when a write is cut short, and prints every failed commit to stderr
// by itself. So after a failure the guard looks at the disk to name the cause, and turns writes away before they reach
// lmdb. One is let through now and then, because the file may have free pages of its own though the disk has none.
import { statfsSync } from "node:fs";
import { constants } from "node:os";
import { type Failure, unavailable } from "./failure.js";

const FIRST_PAUSE_MS = 1000;
const MAX_PAUSE_MS = 30_000;
/** A disk with less is full, and one that has gained as much has been given room. */
const ROOM_BYTES = 1024 * 1024;
const NO_ROOM = [constants.errno.ENOSPC, constants.errno.EDQUOT];

interface Trouble {
  readonly failure: Failure;
  readonly full: boolean;
  readonly freeBytes: number;
  readonly pauseMs: number;
  readonly retryAtMs: number;
}

/** Stands between writes and the disk of an embedded Store or Log, once that disk has refused one. */
export class DiskGuard {
  readonly #subject: string;
  readonly #folder: string;
  #trouble: Trouble | undefined;

  /** `subject` starts each message. */
  constructor(subject: string, folder: string) {
    this.#subject = subject;
    this.#folder = folder;
  }

  /** For readiness. It ends by itself, since a process that is not ready may be sent no write to find out with. */
  get failure(): Failure | undefined {
    const trouble = this.#current();
    const outlasting = trouble?.full && trouble.freeBytes < ROOM_BYTES;
    return outlasting ? trouble.failure : this.refusal;
  }

  /** Why a write should not be tried now. */
  get refusal(): Failure | undefined {
    const trouble = this.#current();
    return trouble && performance.now() < trouble.retryAtMs ? trouble.failure : undefined;
  }

  worked(): void {
    this.#trouble = undefined;
  }

  /** Words what lmdb threw. Its `code` is positive where the operating system refused, and else no fault of the disk. */
  failed(error: unknown): Failure {
    const { code, message } = error as { code?: unknown; message?: string };
    if (typeof code !== "number" || code <= 0) return unavailable(`${this.#subject}: ${message}`);
    // The writes that shared one commit each report its failure.
    const standing = this.refusal;
    if (standing) return standing;
    const freeBytes = this.#freeBytes();
    const full = NO_ROOM.includes(code) || freeBytes < ROOM_BYTES;
    const failure = unavailable(
      `${this.#subject}: ${full ? `the disk that holds ${this.#folder} is full` : message}`,
    );
    const pauseMs = this.#trouble ? Math.min(2 * this.#trouble.pauseMs, MAX_PAUSE_MS) : FIRST_PAUSE_MS;
    this.#trouble = { failure, full, freeBytes, pauseMs, retryAtMs: performance.now() + pauseMs };
    return failure;
  }

  #current(): Trouble | undefined {
    if (this.#trouble?.full && this.#freeBytes() >= this.#trouble.freeBytes + ROOM_BYTES) this.worked();
    return this.#trouble;
  }

  /** NaN when the disk does not say, which is neither full nor more than before. */
  #freeBytes(): number {
    try {
      const { bavail, bsize } = statfsSync(this.#folder);
      return bavail * bsize;
    } catch {
      return NaN;
    }
  }
}
