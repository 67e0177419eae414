import { addressOf, keySegment, type Address } from "../../model/address.js";
import { preparePut } from "../../model/document-rules.js";
import type { Dialect, Document } from "../../model/document.js";
import { Failure } from "../../model/failure.js";
import { withoutField } from "../../model/codec/document-rewrite.js";
import type { StorePort } from "../ports/store-port.js";
import { convert } from "./feed-event.js";
import type { FeedRows } from "./feed-rows.js";
import type { Delivery, FeedTarget, Pending } from "./feed-target.js";
import type { FeedView, Shown } from "./feed-view.js";

const FIRST_CHUNK_KEYS = 16;
const MAX_CHUNK_KEYS = 250;
/** Of the copies that are made at once. Each is held several times over until it is committed. */
const CHUNK_BYTES = 16 * 1024 * 1024;

/** Keeps a path of another Store in step, key for key. */
export class StoreTarget implements FeedTarget {
  /** As many as fit, going by the largest document of the last chunk. */
  chunkKeys = FIRST_CHUNK_KEYS;
  #largestBytes = 0;
  readonly #view: FeedView;
  readonly #rows: FeedRows;
  readonly #from: Dialect;
  readonly #store: StorePort;
  readonly #path: string;

  constructor(view: FeedView, rows: FeedRows, from: Dialect, store: StorePort, path: string) {
    this.#view = view;
    this.#rows = rows;
    this.#from = from;
    this.#store = store;
    this.#path = path;
  }

  /**
   * Copies under an open row. An insert has no version to be held to, so one that is given up, or outlives its
   * process, can land after the copy has been deleted. The row has such a key copied again once its grace has passed.
   */
  async deliver(keys: readonly Pending[]): Promise<Delivery | Failure> {
    const rows = this.#rows;
    const heldBack = this.#store.heldBack(this.#path);
    if (heldBack) return heldBack;
    const segments = keys.map(({ address }) => keySegment(address.key));
    const guards = rows.plan(segments, { open: true });
    const unguarded = await rows.replace([], guards);
    if (unguarded) return unguarded;
    const delivery = await this.#copyAll(keys);
    const doubtful = segments.filter((_, index) => delivery.failures[index]?.outcomeUnknown);
    const removals = guards.map(({ key }) => ({ key, value: undefined, expect: "any" as const }));
    return (await rows.replace(removals, rows.plan(doubtful, { open: true }))) ?? delivery;
  }

  async #copyAll(keys: readonly Pending[]): Promise<Delivery> {
    this.#largestBytes = 0;
    const failures = await Promise.all(keys.map(({ address }) => this.#copy(address)));
    this.chunkKeys = Math.min(MAX_CHUNK_KEYS, Math.ceil(CHUNK_BYTES / this.#largestBytes));
    return { events: failures.filter((failure) => !failure).length, failures };
  }

  async #copy(original: Address): Promise<Failure | undefined> {
    const store = this.#store;
    const target = addressOf(store.name, this.#path, original.key);
    const fetch = async (): Promise<Shown> => {
      const [shown] = await this.#view.latest([original]);
      if (!shown || shown instanceof Failure) return shown;
      this.#largestBytes = Math.max(this.#largestBytes, shown.length);
      const converted = this.#convert(shown);
      return converted instanceof Failure ? converted : preparePut(converted, original.key, store.rules);
    };
    return store.store.check(target) ?? store.mirror(target, fetch);
  }

  #convert(document: Document): Document | Failure {
    const to = this.#store.rules.dialect;
    const dropsId = this.#from === "bson" && to === "json";
    return convert(dropsId ? withoutField(document, "_id") : document, this.#from, to);
  }
}
