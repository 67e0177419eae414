import { type Address, escapeSegment, parsePath, type StorePath } from "../../model/address.js";
import { Failure } from "../../model/failure.js";
import type {
  CommitOutcome,
  FieldType,
  LoadOutcome,
  Oversized,
  Rows,
  ScanPage,
  Store,
  StoreTraits,
  Write,
} from "../store.js";
import { searchTraits } from "../traits.js";
import type { Native } from "../native.js";
import { BulkSender } from "./bulk-sender.js";
import { DocumentWriter } from "./document-writer.js";
import { createIndex, deleteIndex } from "./index-admin.js";
import { IndexCatalog } from "./index-catalog.js";
import { scanIndex } from "./index-scan.js";
import { MultiGet } from "./multi-get.js";
import { searchNative } from "./native/search-native.js";
import { RefreshWaiters } from "./refresh-waiters.js";
import { SearchCluster } from "./search-cluster.js";
import { SearchEndpoint } from "./search-endpoint.js";
import { notNow, rejected } from "./search-failures.js";
import { checkKey, checkPath, idOfKey } from "./search-names.js";
import { checkOptions, type SearchOptions } from "./search-options.js";
import { SearchListing } from "./search-listing.js";
import { SearchRows } from "./search-rows.js";
import { SourceCodec } from "./source-codec.js";

/** Does no I/O: a cluster that is down shows in `ping`, and may come up later. */
export function openSearchStore(options: SearchOptions): Promise<Store | Failure> {
  return Promise.resolve(checkOptions(options) ?? new SearchStore(options));
}

class SearchStore implements Store {
  readonly traits: StoreTraits;
  readonly rows: Rows;
  readonly listing: SearchListing;
  readonly native: Native;
  readonly #cluster: SearchCluster;
  readonly #catalog: IndexCatalog;
  readonly #codec: SourceCodec;
  readonly #gets: MultiGet;
  readonly #writer: DocumentWriter;
  /** Neighbouring operations mostly share their path. */
  #lastGoodPath: string | undefined;

  constructor(options: SearchOptions) {
    this.traits = searchTraits(options.metadataField);
    const timeoutMs = options.requestTimeoutMs;
    const endpoints = options.endpoints.map(
      (url) => new SearchEndpoint(new URL(url), options.auth, options.tls, timeoutMs),
    );
    const cluster = (this.#cluster = new SearchCluster(options.driver, endpoints, timeoutMs));
    const catalog = (this.#catalog = new IndexCatalog(cluster, options));
    const gets = (this.#gets = new MultiGet(cluster, catalog));
    const bulks = new BulkSender(cluster, options.maxBulkBytes);
    const waiters = new RefreshWaiters(options.refreshTimeoutMs);
    this.#codec = new SourceCodec(options.metadataField);
    this.#writer = new DocumentWriter(catalog, bulks, waiters, this.#codec);
    this.listing = new SearchListing(cluster, catalog, this.#codec);
    this.native = searchNative(cluster, this.#codec);
    this.rows = new SearchRows(options.namespace, { cluster, catalog, gets, bulks });
  }

  check(address: Address): Failure | undefined {
    return this.#checkPath(address) ?? checkKey(address);
  }

  async load(addresses: readonly Address[], maxBytes?: number): Promise<(LoadOutcome | Oversized)[]> {
    const [first] = addresses;
    if (!first) return [];
    const badPath = this.#checkPath(first);
    if (badPath) return addresses.map(() => rejected(badPath));
    const ids = addresses.map((address) => idOfKey(address.key));
    const { layout, results, oversized } = await this.#gets.fetch(first.segments[0] as string, ids, maxBytes);
    if (oversized) return addresses.map(() => ({ kind: "oversized" }));
    const home = layout?.kind === "index" ? escapeSegment(layout.index) : first.path;
    const absent: LoadOutcome = { kind: "loaded", stored: undefined, home };
    return results.map((result): LoadOutcome => {
      if (result.kind !== "found") return result.kind === "absent" ? absent : result;
      const stored = this.#codec.decode(result.source, result.version);
      if (!(stored instanceof Failure)) return { kind: "loaded", stored, home };
      return stored.retryable ? notNow(stored) : rejected(stored);
    });
  }

  async commit(writes: readonly Write[], visible: boolean): Promise<CommitOutcome[]> {
    const address = writes[0]?.address;
    if (!address) return [];
    const badPath = this.#checkPath(address);
    if (badPath) return writes.map(() => rejected(badPath));
    return this.#writer.commit(address.segments[0] as string, writes, visible);
  }

  async scan(
    store: string,
    path: string,
    cursor: string | undefined,
    limit: number,
  ): Promise<ScanPage | Failure> {
    const place = parsePath(`sink://${store}/${path}`);
    if (place instanceof Failure) return place;
    const layout = checkPath(place.segments) ?? (await this.#catalog.confirmed(place.segments[0] as string));
    if (layout instanceof Failure) return layout;
    if (layout.kind === "missing") return { addresses: [], skipped: 0, cursor: undefined };
    if (layout.kind === "unusable") return layout.refusal.failure;
    return scanIndex(this.#cluster, layout, place, cursor, limit);
  }

  async untilUnsearchable(address: Address): Promise<Failure | undefined> {
    return (
      this.check(address) ?? this.#writer.untilRefreshed(address.segments[0] as string, idOfKey(address.key))
    );
  }

  async declarePath(path: StorePath, fields: ReadonlyMap<string, FieldType>): Promise<Failure | undefined> {
    return checkPath(path.segments) ?? createIndex(this.#cluster, path.segments[0] as string, fields);
  }

  async removePath(path: StorePath): Promise<Failure | undefined> {
    return checkPath(path.segments) ?? deleteIndex(this.#cluster, path.segments[0] as string);
  }

  ping(): Promise<Failure | undefined> {
    return this.#cluster.ping();
  }

  close(): Promise<void> {
    return this.#cluster.close();
  }

  #checkPath({ path, segments }: Address): Failure | undefined {
    if (path === this.#lastGoodPath) return undefined;
    const failure = checkPath(segments);
    if (!failure) this.#lastGoodPath = path;
    return failure;
  }
}
