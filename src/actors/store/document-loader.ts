import type { Address } from "../../model/address.js";
import { isGhost, nextGeneration, withoutBirths } from "../../model/births.js";
import type { Clock } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { NO_MARKS, decodeMarks, isAhead, marksSince, mergeMarks, type Marks } from "../../model/marks.js";
import type { LoadOutcome, Stored } from "../../storage/store.js";
import type { StoreCounters } from "../store-report.js";
import type { Backend, SendOutcome } from "./backend.js";
import type { SideEntries, SideEntry } from "./side-entries.js";

const TIDY_TRIES = 4;

/** What an address held at one moment. `stored` is never a flagged document or a ghost. */
export interface Snapshot {
  readonly kind: "snapshot";
  readonly stored: Stored | undefined;
  /** The document's, and the side entry's if that was read. */
  readonly marks: Marks;
  readonly side: SideEntry | undefined;
  readonly home: string | undefined;
}

export type NotLoaded = Exclude<LoadOutcome, { kind: "loaded" }>;

export interface LoaderOptions {
  readonly backend: Backend;
  readonly sides: SideEntries;
  readonly clock: Clock;
  readonly counters: StoreCounters;
  readonly markRetentionMs: number;
}

/** Loads documents, and finishes what a crashed or frozen process left at their address. */
export class DocumentLoader {
  readonly #options: LoaderOptions;

  constructor(options: LoaderOptions) {
    this.#options = options;
  }

  /** The side entry is read after the document: marks only ever move in that direction, so none is missed. */
  async load(address: Address, withSide: boolean): Promise<Snapshot | NotLoaded> {
    const { backend, sides, counters } = this.#options;
    for (let tries = 0; tries < TIDY_TRIES; tries++) {
      const loaded = await backend.load(address);
      if (loaded.kind !== "loaded") return loaded;
      const { stored, home } = loaded;
      const own = stored ? decodeMarks(stored.metadata?.marks) : NO_MARKS;
      if (own instanceof Failure) return { kind: "unavailable", failure: own };
      const born = stored?.metadata?.born;

      let tidied: SendOutcome;
      if (stored?.metadata?.deleted) {
        tidied = await this.#finishDelete(address, stored, own, home);
      } else {
        if (!withSide && born === undefined)
          return { kind: "snapshot", stored, marks: own, side: undefined, home };
        const side = await sides.read(sides.keyOf(address, home));
        if (side instanceof Failure) return { kind: "unavailable", failure: side };
        if (!stored || !isGhost(born, own, side)) {
          return {
            kind: "snapshot",
            stored,
            marks: mergeMarks(mergeMarks(side.marks, side.beside), own),
            side,
            home,
          };
        }
        counters.ghosts++;
        tidied = await backend.commit({ kind: "remove", address, version: stored.version });
      }
      if ("failure" in tidied) return { kind: "unavailable", failure: unavailable(tidied.failure.message) };
    }
    return {
      kind: "unavailable",
      failure: unavailable("other processes keep deleting and creating the document"),
    };
  }

  /** Moves a flagged document's marks to its side entry, then removes it. Any process may, at any time. */
  async bury(
    address: Address,
    { version }: Pick<Stored, "version">,
    marks: Marks,
    home: string | undefined,
    visible = false,
  ): Promise<SendOutcome> {
    const { backend, sides, clock, markRetentionMs } = this.#options;
    const side = await sides.read(sides.keyOf(address, home));
    if (side instanceof Failure) return { kind: "unavailable", failure: side };
    // A process that comes late has nothing to add, and so cannot make a ghost of a newer document.
    const nowMs = clock.nowMs();
    const live = marksSince(marks, nowMs - markRetentionMs);
    const generation = isAhead(withoutBirths(live), side.marks)
      ? nextGeneration(side, nowMs)
      : side.generation;
    const written = await sides.write({ ...side, generation, marks: mergeMarks(side.marks, live) });
    if (written.kind !== "committed") return written;
    return backend.commit({ kind: "remove", address, version }, { visible });
  }

  async #finishDelete(
    address: Address,
    stored: Stored,
    marks: Marks,
    home: string | undefined,
  ): Promise<SendOutcome> {
    const { backend } = this.#options;
    const { document, metadata, version } = stored;
    if (backend.store.traits.durableReads || !metadata) return this.bury(address, stored, marks, home);
    // The side entry must not record a delete that a failover could still undo.
    const confirmed = await backend.commit({ kind: "replace", address, document, metadata, version });
    if (confirmed.kind !== "committed") return confirmed;
    return this.bury(address, { version: confirmed.version ?? version }, marks, home);
  }
}
