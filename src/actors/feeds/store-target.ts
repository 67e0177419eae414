import { addressOf, type Address } from "../../model/address.js";
import { documentToBson } from "../../model/codec/bson-export.js";
import { preparePut } from "../../model/document-rules.js";
import type { Dialect, Document } from "../../model/document.js";
import { Failure } from "../../model/failure.js";
import { withoutField } from "../../model/codec/document-rewrite.js";
import { toPlainJson } from "../../model/codec/plain-json.js";
import type { StorePort } from "../ports/store-port.js";
import type { FeedRows } from "./feed-rows.js";
import type { Delivery, FeedTarget, Pending } from "./feed-target.js";
import type { FeedView, Shown } from "./feed-view.js";
import { deliverGuarded } from "./guarded-delivery.js";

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

  async deliver(keys: readonly Pending[]): Promise<Delivery | Failure> {
    return this.#store.heldBack(this.#path) ?? deliverGuarded(this.#rows, keys, () => this.#copyAll(keys));
  }

  async #copyAll(keys: readonly Pending[]): Promise<Delivery> {
    this.#largestBytes = 0;
    const failures = await Promise.all(keys.map(({ address }) => this.#copy(address)));
    this.chunkKeys = Math.min(MAX_CHUNK_KEYS, Math.ceil(CHUNK_BYTES / this.#largestBytes));
    return { events: failures.filter((failure) => !failure).length, failures };
  }

  async #copy(source: Address): Promise<Failure | undefined> {
    const store = this.#store;
    const target = addressOf(store.name, this.#path, source.key);
    const fetch = async (): Promise<Shown> => {
      const [shown] = await this.#view.latest([source]);
      if (!shown || shown instanceof Failure) return shown;
      this.#largestBytes = Math.max(this.#largestBytes, shown.length);
      const converted = this.#convert(shown);
      return converted instanceof Failure ? converted : preparePut(converted, source.key, store.rules);
    };
    return store.store.check(target) ?? store.mirror(target, fetch);
  }

  #convert(document: Document): Document | Failure {
    const to = this.#store.rules.dialect;
    if (to === "bson") return documentToBson(document, this.#from);
    return this.#from === "json" ? document : toPlainJson(withoutField(document, "_id"));
  }
}
