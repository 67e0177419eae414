import { LRUCache } from "lru-cache";
import { Failure } from "../../model/failure.js";
import {
  type Descriptions,
  fingerprint,
  isWellFormed,
  type Layout,
  layoutOf,
  type LayoutRules,
  WATCHED_SETTINGS,
} from "./index-layout.js";
import type { SearchCluster } from "./search-cluster.js";
import { garbled } from "./search-failures.js";
import { indexUrl } from "./search-names.js";

const MAX_NAMES = 10_000;
const LAYOUT_LIFE_MS = 1000;
/** About the least that it takes to delete an index, make it again and write to it. */
const CONFIRMATION_LIFE_MS = 50;

/**
 * `local` answers from the node's own copy of the cluster state, which spares the master. Elasticsearch 9 always does
 * so, and logs the parameter as a critical deprecation. Its version cannot be asked without a cluster privilege.
 */
const QUERY = { elasticsearch: "flat_settings=true", opensearch: "flat_settings=true&local=true" };
const PARTS = "data_stream aliases settings mappings._meta mappings._routing mappings._source".split(" ");
const DESCRIBE = `&filter_path=${PARTS.map((part) => `*.${part}`).join()}`;

interface Entry {
  readonly layout: Layout;
  readonly fingerprint: string;
  readonly askedAtMs: number;
  /** The latest check. Bulks that start while its answer is on its way share it. */
  confirmation: { readonly askedAtMs: number; readonly layout: Promise<Layout | Failure> } | undefined;
}

/** Remembers for a moment what each name stands for. */
export class IndexCatalog {
  readonly #cluster: SearchCluster;
  readonly #rules: LayoutRules;
  readonly #entries = new LRUCache<string, Entry>({ max: MAX_NAMES });
  readonly #asking = new Map<string, Promise<Layout | Failure>>();

  constructor(cluster: SearchCluster, rules: LayoutRules) {
    this.#rules = rules;
    this.#cluster = cluster;
  }

  /** May be a second old. Good for a read, whose reply names the index that it came from. */
  recent(name: string): Promise<Layout | Failure> {
    const entry = this.#live(name);
    if (entry) return Promise.resolve(entry.layout);
    let asking = this.#asking.get(name);
    if (!asking) {
      asking = this.fresh(name).finally(() => this.#asking.delete(name));
      this.#asking.set(name, asking);
    }
    return asking;
  }

  /** Good for a write. An alias moves in an instant, so it is resolved anew each time. */
  confirmed(name: string): Promise<Layout | Failure> {
    const entry = this.#live(name);
    if (entry?.layout.kind !== "index" || entry.layout.unwritable) return this.fresh(name);
    const nowMs = performance.now();
    const last = entry.layout.index === name ? entry.confirmation : undefined;
    if (last && nowMs - last.askedAtMs < CONFIRMATION_LIFE_MS) return last.layout;
    entry.confirmation = { askedAtMs: nowMs, layout: this.#confirm(name, entry) };
    return entry.confirmation.layout;
  }

  async #confirm(name: string, entry: Entry): Promise<Layout | Failure> {
    const answer = await this.#describe(indexUrl(name, `/_settings/${WATCHED_SETTINGS.join()}`));
    if (!(answer instanceof Failure) && fingerprint(answer) === entry.fingerprint) return entry.layout;
    entry.confirmation = undefined;
    return answer instanceof Failure ? answer : this.fresh(name);
  }

  /** As it is now. */
  async fresh(name: string): Promise<Layout | Failure> {
    const askedAtMs = performance.now();
    const answer = await this.#describe(indexUrl(name), DESCRIBE);
    if (answer instanceof Failure) return answer;
    const layout = layoutOf(name, answer, this.#rules);
    if (askedAtMs > (this.#entries.get(name)?.askedAtMs ?? -1)) {
      this.#entries.set(name, {
        layout,
        fingerprint: fingerprint(answer),
        askedAtMs,
        confirmation: { askedAtMs, layout: Promise.resolve(layout) },
      });
    }
    return layout;
  }

  async #describe(path: string, filter = ""): Promise<Descriptions | Failure> {
    const query = QUERY[this.#rules.driver] + filter;
    const answer = await this.#cluster.ask<Descriptions>({ method: "GET", path, query }, {});
    return answer instanceof Failure || isWellFormed(answer) ? answer : garbled();
  }

  #live(name: string): Entry | undefined {
    const entry = this.#entries.get(name);
    return entry && performance.now() - entry.askedAtMs < LAYOUT_LIFE_MS ? entry : undefined;
  }
}
