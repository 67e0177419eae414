import type { Address } from "../../model/address.js";
import { isEffectMark } from "../../model/agenda.js";
import { areStaleMarks, isStaleInsert, nextEdition, withoutBirths } from "../../model/births.js";
import type { Clock } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { NO_MARKS, decodeMarks, isAhead, marksSince, mergeMarks, type Marks } from "../../model/marks.js";
import type { SendOutcome } from "../../storage/batcher.js";
import type { LoadOutcome, Stored } from "../../storage/store.js";
import type { StoreCounters } from "../ports/store-report.js";
import type { Backend } from "./backend.js";
import type { DocumentRoom } from "./document-room.js";
import type { Tombstones, Tombstone } from "./tombstones.js";

const TIDY_TRIES = 4;

/** What an address held at one moment. `stored` is never a flagged document or a stale insert. */
export interface Snapshot {
  readonly kind: "snapshot";
  readonly stored: Stored | undefined;
  /** The document's, and the tombstone's if that was read. */
  readonly marks: Marks;
  readonly tombstone: Tombstone | undefined;
  readonly home: string | undefined;
}

export type NotLoaded = Exclude<LoadOutcome, { kind: "loaded" }>;

export interface LoaderOptions {
  readonly backend: Backend;
  readonly tombstones: Tombstones;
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

  /** The tombstone is read after the document: marks only ever move in that direction, so none is missed. */
  async load(address: Address, withTombstone: boolean, room?: DocumentRoom): Promise<Snapshot | NotLoaded> {
    const { backend, tombstones, counters } = this.#options;
    for (let tries = 0; tries < TIDY_TRIES; tries++) {
      const loaded = await backend.load(address, room);
      if (loaded.kind !== "loaded") return loaded;
      const { stored, home } = loaded;
      const own = stored ? decodeMarks(stored.metadata?.marks) : NO_MARKS;
      if (own instanceof Failure) return { kind: "unavailable", failure: own };
      const born = stored?.metadata?.born;

      let tidied: SendOutcome;
      if (stored?.metadata?.deleted) {
        tidied = await this.#finishDelete(address, stored, own, home);
      } else {
        if (!withTombstone && born === undefined && !own.some(isEffectMark))
          return { kind: "snapshot", stored, marks: own, tombstone: undefined, home };
        const tombstone = await tombstones.read(tombstones.keyOf(address, home));
        if (tombstone instanceof Failure) return { kind: "unavailable", failure: tombstone };
        if (!stored || !isStaleInsert(born, own, tombstone)) {
          return {
            kind: "snapshot",
            stored,
            marks: mergeMarks(
              mergeMarks(tombstone.marks, tombstone.beside),
              areStaleMarks(own, tombstone) ? NO_MARKS : own,
            ),
            tombstone,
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

  /** Moves a flagged document's marks to its tombstone, then removes it. Any process may, at any time. */
  async bury(
    address: Address,
    { version }: Pick<Stored, "version">,
    marks: Marks,
    home: string | undefined,
    visible = false,
  ): Promise<SendOutcome> {
    const { backend, tombstones, clock, markRetentionMs } = this.#options;
    const tombstone = await tombstones.read(tombstones.keyOf(address, home));
    if (tombstone instanceof Failure) return { kind: "unavailable", failure: tombstone };
    // A process that comes late has nothing to add, and so cannot make a stale insert of a newer document.
    const nowMs = clock.nowMs();
    const live = marksSince(marks, nowMs - markRetentionMs);
    const edition = isAhead(withoutBirths(live), tombstone.marks)
      ? nextEdition(tombstone, nowMs)
      : tombstone.edition;
    const written = await tombstones.write({
      ...tombstone,
      edition,
      marks: mergeMarks(tombstone.marks, live),
    });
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
    // The tombstone must not record a delete that a failover could still undo.
    const confirmed = await backend.commit({ kind: "replace", address, document, metadata, version });
    if (confirmed.kind !== "committed") return confirmed;
    return this.bury(address, { version: confirmed.version ?? version }, marks, home);
  }
}
