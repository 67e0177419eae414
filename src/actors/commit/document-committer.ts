import type { Address } from "../../model/address.js";
import { nextEdition, withBirth, withBirthsConfirmed } from "../../model/births.js";
import type { Document } from "../../model/document.js";
import type { Environment } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { NO_MARKS, encodeMarks, marksSince, mergeMarks, type Marks } from "../../model/marks.js";
import type { SendOutcome } from "../../storage/batcher.js";
import { sameVersion, type Metadata, type Stored, type Write } from "../../storage/store.js";
import type { StoreCounters } from "../ports/store-report.js";
import type { Backend } from "./backend.js";
import type { DocumentLoader, Snapshot } from "./document-loader.js";
import type { Tombstones, Tombstone } from "./tombstones.js";
import { verifyWrite, type Verdict, type Waiter } from "./verify-write.js";

const REVISION_BYTES = 16;

/** The state that a run leaves. */
export interface Working {
  readonly document: Document | undefined;
  readonly marks: Marks;
}

/** A commit that did not happen, or may not have. */
type Setback = Exclude<SendOutcome, { kind: "committed" | "unknown" }> | Exclude<Verdict, { kind: "landed" }>;

/** `snapshot` is what the next run may start from. Absence has no version, so it is never one. */
export type Commitment = { readonly kind: "committed"; readonly snapshot?: Snapshot | undefined } | Setback;

const COMMITTED: Commitment = { kind: "committed" };

export interface CommitterOptions {
  readonly backend: Backend;
  readonly tombstones: Tombstones;
  readonly loader: DocumentLoader;
  readonly environment: Environment;
  readonly counters: StoreCounters;
  readonly markRetentionMs: number;
}

/** Takes an address from one state to the next, so that its marks outlive the document. */
export class DocumentCommitter {
  readonly #options: CommitterOptions;

  constructor(options: CommitterOptions) {
    this.#options = options;
  }

  /** `base.tombstone` must have been read if `next` holds the marks of new operations. */
  commit(address: Address, base: Snapshot, next: Working, waiter: Waiter): Promise<Commitment> {
    const { environment, markRetentionMs } = this.#options;
    const marks = marksSince(next.marks, environment.clock.nowMs() - markRetentionMs);
    if (next.document && base.stored)
      return this.#replace(address, base, base.stored, next.document, withBirthsConfirmed(marks), waiter);
    if (next.document) return this.#create(address, base, next.document, marks, waiter);
    if (base.stored) return this.#delete(address, base, base.stored, marks, waiter);
    return this.markAside(address, base, marks, waiter);
  }

  overwrite(address: Address, document: Document, waiter: Waiter): Promise<Commitment> {
    const write: Write = { kind: "overwrite", address, document, metadata: { revision: this.#revision() } };
    return this.#send(write, undefined, waiter, () => COMMITTED);
  }

  /**
   * Stores marks in the tombstone alone, provided that the document is still as it was loaded. We note an intent
   * and then look at the document; everyone else looks at the document and then cancels any intent. So one of the
   * two always sees the other.
   */
  async markAside(address: Address, base: Snapshot, marks: Marks, waiter: Waiter): Promise<Commitment> {
    const { backend, tombstones, environment } = this.#options;
    const tombstone = base.tombstone ?? (await tombstones.read(tombstones.keyOf(address, base.home)));
    if (tombstone instanceof Failure) return { kind: "unavailable", failure: tombstone };
    const intent = await tombstones.write(tombstone, { intent: true });
    if (intent.kind === "unknown") return { kind: "unavailable", failure: intent.failure };
    if (intent.kind !== "committed") return intent;

    const now = await backend.load(address);
    if (now.kind !== "loaded") return now;
    const unchanged =
      now.stored && base.stored
        ? sameVersion(now.stored.version, base.stored.version)
        : now.stored === base.stored;
    if (!unchanged) return { kind: "conflict" };

    const all = mergeMarks(tombstone.beside, marks);
    const next: Tombstone = base.stored
      ? { ...tombstone, version: intent.version, beside: all }
      : {
          ...tombstone,
          version: intent.version,
          edition: nextEdition(tombstone, environment.clock.nowMs()),
          marks: mergeMarks(tombstone.marks, all),
          beside: NO_MARKS,
        };
    const written = await tombstones.write(next, { gate: waiter });
    if (written.kind === "unknown") return { kind: "lost", failure: written.failure, absent: false };
    return written.kind === "committed" ? COMMITTED : written;
  }

  /** Deletes a document that cannot be flagged, because the backend now refuses any write of it. */
  async removeUnflagged(
    address: Address,
    base: Snapshot,
    stored: Stored,
    waiter: Waiter,
  ): Promise<Commitment> {
    const kept = await this.markAside(address, base, base.marks, waiter);
    if (kept.kind === "lost") return { kind: "unavailable", failure: kept.failure };
    return kept.kind === "committed" ? this.#remove(address, stored, waiter) : kept;
  }

  /** Nearly every operation waits in here, so it holds no frame of an async function. */
  #replace(
    address: Address,
    { tombstone, home }: Snapshot,
    stored: Stored,
    document: Document,
    marks: Marks,
    waiter: Waiter,
  ): Promise<Commitment> {
    const metadata = { revision: this.#revision(), marks: encodeMarks(marks), born: undefined };
    const write: Write = { kind: "replace", address, document, metadata, version: stored.version };
    return this.#send(write, stored.document, waiter, (found) => committed(found, marks, tombstone, home));
  }

  async #create(
    address: Address,
    base: Snapshot,
    document: Document,
    live: Marks,
    waiter: Waiter,
  ): Promise<Commitment> {
    const { tombstone, home } = base;
    const born = live.length > 0 ? tombstone?.edition : undefined;
    const revision = this.#revision();
    const marks =
      tombstone && born !== undefined
        ? withBirth(live, tombstone, revision, this.#options.environment.clock.nowMs())
        : live;
    const metadata = { revision, marks: encodeMarks(marks), born };
    const sent = await this.#send(
      { kind: "insert", address, document, metadata },
      undefined,
      waiter,
      asLanded,
    );
    if (sent.kind !== "landed") return sent;
    // Marks may have reached the tombstone between our look at it and the insert.
    if (!tombstone || born === undefined) return committed(sent.found, marks, undefined, home);

    // While we were between load and insert, others may have created and deleted the document.
    let now = await this.#options.tombstones.read(tombstone.key);
    while (now instanceof Failure) {
      if (!(await waiter.wait(now))) return { kind: "lost", failure: now, absent: false };
      now = await this.#options.tombstones.read(tombstone.key);
    }
    if (now.edition <= born) return committed(sent.found, marks, now, home);
    // If it was no stale insert, it has been deleted since, and this version is gone.
    const { version } = sent.found ?? {};
    if (version) await this.#options.backend.commit({ kind: "remove", address, version });
    this.#options.counters.ghosts++;
    return {
      kind: "lost",
      failure: unavailable("the document was deleted while it was created"),
      absent: false,
    };
  }

  async #delete(
    address: Address,
    base: Snapshot,
    stored: Stored,
    marks: Marks,
    waiter: Waiter,
  ): Promise<Commitment> {
    if (marks.length === 0) return this.#remove(address, stored, waiter);
    const { loader } = this.#options;
    const { document, version } = stored;
    const metadata: Metadata = { revision: this.#revision(), marks: encodeMarks(marks), deleted: true };
    // The flagged document keeps its fields, so that validators and unique indexes have nothing new to refuse.
    const flagged = await this.#send(
      { kind: "replace", address, document, metadata, version },
      document,
      waiter,
      asLanded,
    );
    if (flagged.kind !== "landed") return flagged;

    const buried =
      flagged.found && (await loader.bury(address, flagged.found, marks, base.home, waiter.visible));
    if (buried?.kind === "committed") return COMMITTED;
    for (;;) {
      const loaded = await loader.load(address, false);
      if (loaded.kind === "snapshot") return loaded.stored ? COMMITTED : this.awaitGone(address, waiter);
      if (!(await waiter.wait(loaded.failure)))
        return { kind: "lost", failure: loaded.failure, absent: false };
    }
  }

  /** For a visible write that ends with no document, when it was not our own visible call that removed it. */
  async awaitGone(address: Address, waiter: Waiter): Promise<Commitment> {
    const { store } = this.#options.backend;
    while (waiter.visible) {
      const failure = await store.untilUnsearchable?.(address);
      if (!failure) break;
      if (!(await waiter.wait(failure))) return { kind: "lost", failure, absent: false };
    }
    return COMMITTED;
  }

  #remove(address: Address, { document, version }: Stored, waiter: Waiter): Promise<Commitment> {
    return this.#send({ kind: "remove", address, version }, document, waiter, () => COMMITTED);
  }

  /** Gives what `landed` makes of the stored state, once the write is known to have landed. */
  #send<Landed>(
    write: Write,
    before: Document | undefined,
    waiter: Waiter,
    landed: (found: Stored | undefined) => Landed,
  ): Promise<Landed | Setback> {
    const { backend } = this.#options;
    const { address } = write;
    const flags = write.kind !== "remove" && write.metadata.deleted;
    const after = write.kind === "remove" || flags ? undefined : write.document;
    const options = { visible: waiter.visible && !flags, gate: waiter, change: { address, before, after } };
    return backend.commit(write, options).then<Landed | Setback>((outcome) => {
      if (outcome.kind === "unknown") {
        return verifyWrite(backend, write, outcome.failure, waiter, options).then((verdict) =>
          verdict.kind === "landed" ? landed(verdict.found) : verdict,
        );
      }
      if (outcome.kind !== "committed") return outcome;
      const { version } = outcome;
      if (write.kind === "remove" || version === undefined) return landed(undefined);
      return landed({ document: write.document, metadata: write.metadata, version });
    });
  }

  #revision(): Buffer {
    return this.#options.environment.random.bytes(REVISION_BYTES);
  }
}

function asLanded(found: Stored | undefined): Verdict {
  return { kind: "landed", found };
}

function committed(
  stored: Stored | undefined,
  marks: Marks,
  tombstone: Snapshot["tombstone"],
  home: Snapshot["home"],
): Commitment {
  return { kind: "committed", snapshot: stored && { kind: "snapshot", stored, marks, tombstone, home } };
}
