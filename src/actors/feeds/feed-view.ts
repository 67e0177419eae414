import type { Projected, Projection, Projector } from "../../lua/projection.js";
import type { Address } from "../../model/address.js";
import type { Document } from "../../model/document.js";
import type { Clock } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import type { Lease } from "../../model/memory-budget.js";
import { invariant } from "../../model/invariant.js";
import type { StorePort } from "../ports/store-port.js";

/** What a feed shows of a document: nothing when it is absent or does not match. A retryable failure is no verdict. */
export type Shown = Document | undefined | Failure;

/** The answer had no room for this document. Ask for it again at once. */
export const UNREAD = unavailable("The document did not fit into this read.");

export interface Subject {
  readonly address: Address;
  readonly document: Document | undefined;
}

/** A Store's documents as one feed sees them. */
export class FeedView {
  readonly #store: StorePort;
  readonly #projector: Projector;
  readonly #projection: Projection;
  readonly #clock: Clock;

  constructor(store: StorePort, projector: Projector, projection: Projection, clock: Clock) {
    this.#store = store;
    this.#projector = projector;
    this.#projection = projection;
    this.#clock = clock;
  }

  /** Waits for memory, which counts the documents until `use` is done with them. */
  async withLatest<T>(addresses: readonly Address[], use: (shown: Shown[]) => Promise<T>): Promise<T> {
    const room = await this.#store.roomToRead(addresses[0]?.path ?? "", addresses.length);
    try {
      return await use(await this.latest(addresses, room));
    } finally {
      room.release();
    }
  }

  /** Without `room`, the caller must hold room for them. */
  async latest(addresses: readonly Address[], room?: Lease): Promise<Shown[]> {
    const results = await this.#store.read(addresses, room);
    // A document with no answer would look absent, and be published as deleted.
    invariant(results.length === addresses.length, "the Store answers for every address");
    const found = results.map((result) => (result.status === "FOUND" ? result.document : undefined));
    const shown = await this.show(addresses.map((address, index) => ({ address, document: found[index] })));
    return results.map((result, index) => {
      if (result.status !== "FAILED") return shown[index];
      // There is always room for the first, so it is too large by itself, and asking again would never end.
      return index === 0 ? result.failure : readFailure(result.failure);
    });
  }

  async show(subjects: readonly Subject[], projection = this.#projection): Promise<Shown[]> {
    if (projection.where === undefined && projection.select === undefined)
      return subjects.map(({ document }) => document);
    const documents = subjects.flatMap(({ address, document }) =>
      document ? { key: address.key, document } : [],
    );
    const batch = { projection, rules: this.#store.rules, documents, observedAtMs: this.#clock.nowMs() };
    const projected = documents.length > 0 ? await this.#projector.project(batch) : [];
    invariant(projected.length === documents.length, "a projection gives a verdict on every document");
    let next = 0;
    return subjects.map(({ document }) => document && shownOf(projected[next++]));
  }
}

function readFailure(failure: Failure): Failure {
  return failure.code === "RESOURCE_EXHAUSTED" && !failure.retryable ? UNREAD : failure;
}

function shownOf(projected: Projected | undefined): Shown {
  if (!projected || projected.kind === "unmatched") return undefined;
  if (projected.kind === "selected") return projected.document;
  const { code, message } = projected.failure;
  return new Failure(code, message, projected.kind === "timeout" && projected.starved);
}
