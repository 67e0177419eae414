import { setTimeout as delay } from "node:timers/promises";
import { Failure, invalid, overloaded, tooLarge } from "../../model/failure.js";
import type { IndexCatalog } from "./index-catalog.js";
import type { Layout } from "./index-layout.js";
import { cutSources, SOURCE_MEMBER } from "./json-spans.js";
import type { SearchCluster } from "./search-cluster.js";
import { MAX_REPLY_BYTES } from "./search-endpoint.js";
import {
  classifyRead,
  classifyReply,
  garbled,
  isShardStarting,
  notNow,
  type Refusal,
  rejected,
  type ServerError,
  untilChanged,
} from "./search-failures.js";
import { indexUrl } from "./search-names.js";
import { hasPosition, type Position, versionOf } from "./search-version.js";

type Fetched =
  /** `source` is part of the whole reply's buffer. */
  | { readonly kind: "found"; readonly source: Buffer; readonly version: string }
  | { readonly kind: "absent" }
  | Refusal;

interface Fetch {
  /** The reply passed `maxBytes`, and so there are no results. */
  readonly oversized?: true;
  readonly layout: Layout | undefined;
  readonly results: readonly Fetched[];
}

interface Item extends Position {
  readonly _index?: string;
  readonly _id?: string;
  readonly found?: boolean;
  readonly error?: ServerError;
  /** As parsed, the place of its bytes among the sources. */
  _source?: number | Buffer;
  /** Set by us, where the cluster gave no item. */
  readonly refusal?: Refusal;
}

/** What a reply says of a document besides its source and its names, or the error in its place. */
const ITEM_BYTES = 1024;
const OVERSIZED = notNow(overloaded("the documents of one read are too large to hold at once"));
const ABSENT: Fetched = { kind: "absent" };
/** A shard of an index this new is about to start, so a read waits for it. One of an older index is lost. */
const NEW_INDEX_MS = 60_000;
const SHARD_WAITS_MS = [25, 50, 100, 200, 400, 800, 1600, 3200];

/** Real-time reads by `_id`, which need no refresh. */
export class MultiGet {
  readonly #cluster: SearchCluster;
  readonly #catalog: IndexCatalog;

  constructor(cluster: SearchCluster, catalog: IndexCatalog) {
    this.#cluster = cluster;
    this.#catalog = catalog;
  }

  async fetch(name: string, ids: readonly string[], maxBytes = Infinity): Promise<Fetch> {
    let layout = await this.#catalog.recent(name);
    if (!(layout instanceof Failure) && layout.kind === "unusable") layout = await this.#catalog.fresh(name);
    let items: Item[] = [];
    if (!(layout instanceof Failure) && layout.kind !== "unusable") {
      items = await this.#itemsOnceStarted(name, ids, layout, maxBytes + ids.length * ITEM_BYTES);
      if (maxBytes < Infinity && items.some((item) => item.refusal === OVERSIZED))
        return { layout, results: [], oversized: true };
      const known = layout;
      if (!items.every((item) => agrees(item, known))) layout = await this.#catalog.fresh(name);
      // The name has come to stand for an index whose vectors that read did not ask for.
      if (!(layout instanceof Failure) && hidesVectors(layout) && !hidesVectors(known)) {
        return this.fetch(name, ids, maxBytes);
      }
    }
    if (layout instanceof Failure || layout.kind === "unusable") {
      const refusal = layout instanceof Failure ? notNow(layout) : layout.refusal;
      return { layout: undefined, results: ids.map(() => refusal) };
    }
    const final = layout;
    return { layout, results: items.map((item) => resultOf(name, item, final)) };
  }

  async #itemsOnceStarted(
    name: string,
    ids: readonly string[],
    layout: Layout,
    maxBytes: number,
  ): Promise<Item[]> {
    const isNew = layout.kind !== "index" || Math.abs(Date.now() - layout.createdAtMs) < NEW_INDEX_MS;
    for (let waits = 0; ; waits++) {
      const items = await this.#items(name, layout, ids, { bytes: MAX_REPLY_BYTES, maxBytes });
      const waitMs = isNew ? SHARD_WAITS_MS[waits] : undefined;
      if (waitMs === undefined || !items.some((item) => isShardStarting(item.error))) return items;
      await delay(waitMs);
    }
  }

  /** Halves a request that is too large, or whose reply is, until the one document at fault stands alone. */
  async #items(
    name: string,
    layout: Layout,
    ids: readonly string[],
    budget: { bytes: number; maxBytes: number },
  ): Promise<Item[]> {
    const all = (refusal: Refusal): Item[] => ids.map(() => ({ refusal }));
    if (budget.bytes <= 0) return all(OVERSIZED);
    // No filter_path here: the cluster would parse each _source and write it anew.
    const reply = await this.#cluster.send({
      method: "POST",
      path: indexUrl(name, "/_mget"),
      ...(hidesVectors(layout) && { query: "_source_exclude_vectors=false" }),
      body: JSON.stringify({ ids }),
      repeatable: true,
      maxReplyBytes: Math.min(budget.maxBytes, MAX_REPLY_BYTES),
    });
    let alone: Refusal;
    if (reply.kind === "answered" && reply.status === 200) {
      const items = readItems(reply.body);
      if (items?.length === ids.length && items.every((item, n) => item?._id === ids[n])) {
        budget.bytes -= reply.body.length;
        return items;
      }
      // The cluster stores comments in JSON, and a quote in one of them hides where the document ends.
      if (items || !/\/[/*]/.test(reply.body.toString("latin1")) || !reply.body.includes(SOURCE_MEMBER)) {
        return all(notNow(garbled()));
      }
      alone = rejected(invalid("the stored _source cannot be read: it is not plain JSON"));
    } else if (reply.kind === "oversized") {
      if (budget.maxBytes < MAX_REPLY_BYTES) return all(OVERSIZED);
      alone = rejected(tooLarge(`the stored document is over ${MAX_REPLY_BYTES} bytes`));
    } else {
      alone = notNow(classifyReply(reply).failure);
      if (reply.kind !== "answered" || reply.status !== 413) return all(alone);
    }
    if (ids.length === 1) return all(alone);
    const half = ids.length >> 1;
    const first = await this.#items(name, layout, ids.slice(0, half), budget);
    return first.concat(await this.#items(name, layout, ids.slice(half), budget));
  }
}

function readItems(body: Buffer): Item[] | undefined {
  const { envelope, sources } = cutSources(body);
  const parsed = envelope as { docs?: (Item | null)[] } | undefined;
  if (!Array.isArray(parsed?.docs)) return undefined;
  for (const item of parsed.docs) {
    if (typeof item?._source === "number") item._source = sources[item._source];
  }
  return parsed.docs as Item[];
}

function hidesVectors(layout: Layout): boolean {
  return layout.kind === "index" && layout.hidesVectors;
}

function isMissingIndex(item: Item): boolean {
  return item.error?.type === "index_not_found_exception";
}

/** Whether the item came from where the layout says that it would. */
function agrees(item: Item, layout: Layout): boolean {
  if (item.refusal) return true;
  if (isMissingIndex(item)) return layout.kind === "missing";
  return layout.kind === "index" && item._index === layout.index && item.error === undefined;
}

function resultOf(name: string, item: Item, layout: Layout): Fetched {
  if (item.refusal) return item.refusal;
  // The index may have been made since. The document was absent when we looked.
  if (isMissingIndex(item)) return ABSENT;
  if (item.error) return classifyRead(name, item.error);
  if (layout.kind !== "index" || item._index !== layout.index) {
    return untilChanged(`"${name}" came to stand for another index during the read`);
  }
  if (item.found === false) return ABSENT;
  if (!(item._source instanceof Buffer) || !hasPosition(item)) {
    return untilChanged(`the index "${layout.index}" gave a document without its _source or its _seq_no`);
  }
  return { kind: "found", source: item._source, version: versionOf(layout.uuid, item) };
}
