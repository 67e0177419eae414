import { LRUCache } from "lru-cache";
import type { CommitOutcome, Write } from "../store.js";

/** Below this, one statement each costs the server no more. */
export const MIN_GROUP = 8;
/** After a replace that did not commit, so many must commit in a row before a path is grouped again. */
const COOLING_REPLACES = 2000;
/** Far more than can be waiting to be sent again. */
const MAX_DOUBTED = 200_000;

/** Decides when replaces share a statement. That is cheaper when all commit, and dearer when any does not. */
export class GroupPolicy {
  readonly #cooling = new LRUCache<string, number>({ max: 1000 });
  /** The revisions of replaces whose outcome was unknown, oldest first. The actor may send those again. */
  readonly #doubted = new Set<string>();

  allows(path: string): boolean {
    return !this.#cooling.has(path);
  }

  /** A write that may have landed before would be counted as this statement's own. */
  isFirstTry(revision: Buffer): boolean {
    return this.#doubted.size === 0 || !this.#doubted.has(revision.toString("latin1"));
  }

  record(path: string, writes: readonly Write[], outcomes: readonly CommitOutcome[]): void {
    let remaining = this.#cooling.get(path) ?? 0;
    let missed = false;
    writes.forEach((write, index) => {
      if (write.kind !== "replace") return;
      const kind = outcomes[index]?.kind;
      if (kind === "committed") remaining--;
      else missed = true;
      if (kind === "unknown") this.#doubt(write.metadata.revision.toString("latin1"));
    });
    if (missed || remaining > 0) this.#cooling.set(path, missed ? COOLING_REPLACES : remaining);
    else this.#cooling.delete(path);
  }

  #doubt(revision: string): void {
    this.#doubted.delete(revision);
    this.#doubted.add(revision);
    if (this.#doubted.size > MAX_DOUBTED) this.#doubted.delete(this.#doubted.values().next().value ?? "");
  }
}
