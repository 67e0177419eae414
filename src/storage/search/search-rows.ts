import { Failure, unavailable } from "../../model/failure.js";
import type { CommitOutcome, Row, Rows, RowWrite, Table } from "../store.js";
import type { BulkItem } from "./bulk-frames.js";
import type { BulkSender } from "./bulk-sender.js";
import { putIndex } from "./index-admin.js";
import type { IndexCatalog } from "./index-catalog.js";
import type { IndexLayout, Layout } from "./index-layout.js";
import { parseJson } from "./json-spans.js";
import type { MultiGet } from "./multi-get.js";
import type { SearchCluster } from "./search-cluster.js";
import { garbled, notNow } from "./search-failures.js";
import { MAX_HITS, searchHits } from "./search-hits.js";
import { indexUrl, OWN_PREFIX } from "./search-names.js";
import { conditionOf, versionOf } from "./search-version.js";

const FORMAT = 1;

/** Sorts after every character that a key may hold. */
const PAST_PRINTABLE = "\x7f";

interface RowSource {
  /** The table, a slash, and the row's key. It is the `_id` too. */
  readonly key: string;
  readonly value: string;
  readonly expires_at_ms?: number | undefined;
}

interface RowParts {
  readonly cluster: SearchCluster;
  readonly catalog: IndexCatalog;
  readonly gets: MultiGet;
  readonly bulks: BulkSender;
}

/**
 * All tables share one hidden index, made on the first write. Writes go through an alias and require it, so that
 * the cluster never makes the index again by itself, with a guessed mapping.
 */
export class SearchRows implements Rows {
  readonly #alias: string;
  readonly #parts: RowParts;
  #creating: Promise<Failure | undefined> | undefined;

  constructor(namespace: string, parts: RowParts) {
    this.#alias = OWN_PREFIX + namespace;
    this.#parts = parts;
  }

  async get(table: Table, keys: readonly string[]): Promise<(Row | undefined)[] | Failure> {
    if (keys.length === 0) return [];
    await this.#creating;
    const { layout, results } = await this.#parts.gets.fetch(
      this.#alias,
      keys.map((key) => `${table}/${key}`),
    );
    const usable = layout && this.#usable(layout);
    if (usable instanceof Failure) return usable;
    const rows: (Row | undefined)[] = [];
    for (const [n, result] of results.entries()) {
      if ("failure" in result) return temporary(result.failure);
      if (result.kind === "absent") rows.push(undefined);
      else {
        const value = (parseJson(result.source) as Partial<RowSource> | undefined)?.value;
        if (typeof value !== "string") return garbled();
        rows.push({ key: keys[n] as string, value, version: result.version });
      }
    }
    return rows;
  }

  async write(table: Table, writes: readonly RowWrite[]): Promise<CommitOutcome[]> {
    if (writes.length === 0) return [];
    const layout = await this.#ensure();
    if (layout instanceof Failure) return writes.map(() => notNow(layout));
    const checks = writes.filter(isCheck).map((write) => write.key);
    const checked = await this.get(table, checks);
    const entries = writes.map((write): BulkItem | CommitOutcome => {
      if (!isCheck(write)) return itemOf(table, write, layout);
      if (checked instanceof Failure) return notNow(checked);
      return { kind: checked[checks.indexOf(write.key)] ? "conflict" : "committed" };
    });
    const target = { ...layout, name: this.#alias, query: "&require_alias=true" };
    const outcomes = await this.#parts.bulks.send(target, entries);
    // Our own mapping takes every row, so an error about content means that someone has changed the index.
    return outcomes.map((outcome) =>
      outcome.kind === "suspect" ? notNow(temporary(outcome.failure)) : outcome,
    );
  }

  async list(
    table: Table,
    prefix: string,
    after: string | undefined,
    limit: number,
  ): Promise<Row[] | Failure> {
    const layout = await this.#refreshed();
    if (layout instanceof Failure) return layout;
    const rows: Row[] = [];
    while (layout && rows.length < limit) {
      const last = rows.at(-1)?.key ?? after;
      const from =
        last !== undefined && last >= prefix ? { gt: `${table}/${last}` } : { gte: `${table}/${prefix}` };
      const query = { range: { key: { ...from, lt: `${table}/${prefix}${PAST_PRINTABLE}` } } };
      const size = Math.min(limit - rows.length, MAX_HITS);
      const hits = await searchHits<RowSource>(this.#parts.cluster, layout.index, {
        size,
        query,
        sort: ["key"],
      });
      if (hits instanceof Failure) return hits;
      for (const hit of hits) {
        const key = hit._id.slice(table.length + 1);
        rows.push({ key, value: hit._source.value, version: versionOf(layout.uuid, hit) });
      }
      if (hits.length < size) break;
    }
    return rows;
  }

  async expire(table: Table, nowMs: number, limit: number): Promise<number | Failure> {
    const layout = await this.#refreshed();
    if (layout instanceof Failure) return layout;
    if (!layout) return 0;
    const filter = [
      { range: { key: { gte: `${table}/`, lt: `${table}/${PAST_PRINTABLE}` } } },
      { range: { expires_at_ms: { lte: nowMs } } },
    ];
    const search = {
      size: Math.min(limit, MAX_HITS),
      _source: false,
      query: { bool: { filter } },
      sort: ["_doc"],
    };
    const hits = await searchHits(this.#parts.cluster, layout.index, search);
    if (hits instanceof Failure) return hits;
    const removals = hits.map((hit) => ({
      key: hit._id.slice(table.length + 1),
      value: undefined,
      expect: { version: versionOf(layout.uuid, hit) },
    }));
    const outcomes = await this.write(table, removals);
    const removed = outcomes.filter((outcome) => outcome.kind === "committed").length;
    return removed > 0 ? removed : (outcomes.find((outcome) => "failure" in outcome)?.failure ?? 0);
  }

  /** Makes every acknowledged write searchable, on every copy. Undefined when nothing was ever written. */
  async #refreshed(): Promise<IndexLayout | undefined | Failure> {
    await this.#creating;
    const layout = this.#usable(await this.#parts.catalog.confirmed(this.#alias));
    if (layout instanceof Failure || !layout) return layout;
    const path = indexUrl(layout.index, "/_refresh");
    const answer = await this.#parts.cluster.ask<{ _shards?: { successful?: number; failed?: number } }>({
      method: "POST",
      path,
    });
    if (answer instanceof Failure) return answer;
    if (answer._shards?.successful && answer._shards.failed === 0) return layout;
    return unavailable(`the index "${layout.index}" could not be refreshed on every shard`);
  }

  async #ensure(): Promise<IndexLayout | Failure> {
    const { catalog } = this.#parts;
    const layout = this.#usable(await catalog.recent(this.#alias));
    if (layout) return layout;
    const failure = await (this.#creating ??= this.#create().finally(() => (this.#creating = undefined)));
    if (failure) return failure;
    const created = this.#usable(await catalog.fresh(this.#alias));
    return created ?? unavailable(`the index "${this.#alias}~rows" does not have its alias "${this.#alias}"`);
  }

  async #create(): Promise<Failure | undefined> {
    const index = `${this.#alias}~rows`;
    const body = JSON.stringify({
      aliases: { [this.#alias]: { is_hidden: true } },
      settings: {
        hidden: true,
        number_of_shards: 1,
        auto_expand_replicas: "0-2",
        "translog.durability": "request",
        default_pipeline: "_none",
        final_pipeline: "_none",
      },
      mappings: {
        _meta: { sluice_format: FORMAT },
        // `value` stays unmapped: it is kept in _source, at any length, and never indexed.
        dynamic: false,
        properties: { key: { type: "keyword" }, expires_at_ms: { type: "long" } },
      },
    });
    const failure = await putIndex(this.#parts.cluster, index, body);
    return failure && unavailable(`cannot create Sluice's own index "${index}": ${failure.message}`);
  }

  #usable(layout: Layout | Failure): IndexLayout | undefined | Failure {
    if (layout instanceof Failure) return layout;
    if (layout.kind === "missing") return undefined;
    if (layout.kind === "unusable") return temporary(layout.refusal.failure);
    if (layout.format === FORMAT) return layout;
    return unavailable(
      layout.format === undefined
        ? `the index "${layout.index}" was not made by Sluice: give the Store another namespace`
        : `the index "${layout.index}" has format ${layout.format}, and this Sluice reads ${FORMAT}: upgrade it`,
    );
  }
}

/** Removing a row that must be absent changes nothing, and a bulk has no such condition. */
function isCheck(write: RowWrite): boolean {
  return write.value === undefined && write.expect === "absent";
}

function itemOf(table: Table, write: RowWrite, { uuid }: IndexLayout): BulkItem | CommitOutcome {
  const { value, expect } = write;
  const id = `${table}/${write.key}`;
  const condition = typeof expect === "string" ? "" : conditionOf(uuid, expect.version);
  if (condition === undefined) return { kind: "conflict" };
  if (value === undefined) return { action: "delete", id, condition };
  const source: RowSource = { key: id, value, expires_at_ms: write.expiresAtMs };
  return { action: expect === "absent" ? "create" : "index", id, condition, source: JSON.stringify(source) };
}

/** Trouble with Sluice's own index is never the fault of a user's record. */
function temporary(failure: Failure): Failure {
  return failure.retryable ? failure : unavailable(failure.message);
}
