import { setImmediate as nextTurn } from "node:timers/promises";
import { Failure, invalid } from "../../model/failure.js";
import { type CommitOutcome, CONFLICT, type Write } from "../store.js";
import type { BulkItem } from "./bulk-frames.js";
import type { BulkOutcome, BulkSender, BulkTarget } from "./bulk-sender.js";
import type { IndexCatalog } from "./index-catalog.js";
import type { IndexLayout } from "./index-layout.js";
import type { RefreshWaiters } from "./refresh-waiters.js";
import { notNow, type Refusal, rejected, untilChanged } from "./search-failures.js";
import { checkKey, idOfKey, PROBE_ID } from "./search-names.js";
import { conditionOf, IMPOSSIBLE_CONDITION, routedBy } from "./search-version.js";
import { hasState, type SourceCodec } from "./source-codec.js";

/** Commits users' documents. */
export class DocumentWriter {
  readonly #catalog: IndexCatalog;
  readonly #bulks: BulkSender;
  readonly #waiters: RefreshWaiters;
  readonly #codec: SourceCodec;
  /** Those that are asked for in one turn share a bulk. */
  readonly #barriers = new Map<string, { ids: string[]; outcomes: Promise<BulkOutcome[]> }>();

  constructor(catalog: IndexCatalog, bulks: BulkSender, waiters: RefreshWaiters, codec: SourceCodec) {
    this.#catalog = catalog;
    this.#bulks = bulks;
    this.#waiters = waiters;
    this.#codec = codec;
  }

  async commit(name: string, writes: readonly Write[], visible: boolean): Promise<CommitOutcome[]> {
    const layout = await this.#prepare(name, writes.some(mayCreate));
    if (layout.kind === "missing") {
      return writes.map((write) => (mayCreate(write) ? layout.refusal : CONFLICT));
    }
    if (layout.kind !== "index") return writes.map(() => layout);
    const refusal = layout.unwritable ?? (visible ? whyNotVisible(layout) : undefined);
    if (refusal) return writes.map(() => refusal);
    const outcomes = await this.#write(layout, writes, visible);
    // A version would let the caller cache what it sent as what is stored.
    return layout.piped ? outcomes.map(withoutVersion) : outcomes;
  }

  async #write(layout: IndexLayout, writes: readonly Write[], visible: boolean): Promise<CommitOutcome[]> {
    const items = writes.map((write) => this.#itemOf(write, layout));
    const target = this.#targetOf(layout, visible);
    const outcomes = await this.#bulks.send(target, items);
    if (!outcomes.some(({ kind }) => kind === "suspect")) return outcomes as CommitOutcome[];

    const excuses = await this.#excuses(layout.index, writes, outcomes);
    // The mapping may have been mended between the write and the probes, so only a refusal after them is final.
    const places = [...outcomes.keys()].filter((n) => outcomes[n]?.kind === "suspect" && !excuses[n]);
    const again = await this.#bulks.send(
      target,
      places.map((n) => items[n] as BulkItem),
    );
    places.forEach((n, at) => (outcomes[n] = again[at] as BulkOutcome));
    return outcomes.map((outcome, n) =>
      outcome.kind === "suspect" ? (excuses[n] ?? rejected(outcome.failure)) : outcome,
    );
  }

  /**
   * Waits until every copy of the document's shard shows all that was committed before. A poll would see one copy
   * only. So this deletes an `_id` that never exists, on that shard, and waits for that to be visible.
   */
  async untilRefreshed(name: string, id: string): Promise<Failure | undefined> {
    let barrier = this.#barriers.get(name);
    if (!barrier) {
      const ids: string[] = [];
      const outcomes = nextTurn().then(() => {
        this.#barriers.delete(name);
        return this.#sendBarriers(name, ids);
      });
      this.#barriers.set(name, (barrier = { ids, outcomes }));
    }
    const place = barrier.ids.push(id) - 1;
    const outcome = (await barrier.outcomes)[place];
    return outcome && "failure" in outcome ? outcome.failure : undefined;
  }

  async #sendBarriers(name: string, ids: readonly string[]): Promise<BulkOutcome[]> {
    const layout = await this.#prepare(name, false);
    if (layout.kind === "missing") return [];
    if (layout.kind !== "index") return ids.map(() => layout);
    const refusal = whyNotVisible(layout);
    if (refusal) return ids.map(() => refusal);
    const items = ids.map((id): BulkItem => ({ action: "delete", id: PROBE_ID, condition: routedBy(id) }));
    return this.#bulks.send(this.#targetOf(layout, true), items);
  }

  /** The concrete index: were the alias to move now, a condition could match a stranger in the next one. */
  #targetOf(layout: IndexLayout, visible: boolean): BulkTarget {
    const target = { ...layout, name: layout.index };
    return visible ? { ...target, visibly: (send) => this.#waiters.run(layout, send) } : target;
  }

  /** Lets the cluster create a missing index first, so that what its templates made is checked before any write. */
  async #prepare(
    name: string,
    create: boolean,
  ): Promise<IndexLayout | Refusal | { kind: "missing"; refusal: Refusal }> {
    let layout = await this.#catalog.confirmed(name);
    let refusal: Refusal | undefined;
    if (create && !(layout instanceof Failure) && layout.kind === "missing") {
      refusal = await this.#probe(name, "{}");
      layout = await this.#catalog.fresh(name);
    }
    if (layout instanceof Failure) return notNow(layout);
    if (layout.kind !== "missing") return layout.kind === "index" ? layout : layout.refusal;
    return { kind: "missing", refusal: refusal ?? untilChanged(`the index "${name}" does not exist`) };
  }

  #itemOf(write: Write, { uuid }: IndexLayout): BulkItem | CommitOutcome {
    // One bad _id would fail the whole bulk.
    const badKey = checkKey(write.address);
    if (badKey) return rejected(badKey);
    const id = idOfKey(write.address.key);
    const condition = "version" in write ? conditionOf(uuid, write.version) : "";
    if (condition === undefined) return CONFLICT;
    if (write.kind === "remove") return { action: "delete", id, condition };
    const source = this.#codec.encode(write.document, write.metadata, uuid);
    if (source instanceof Failure) return rejected(source);
    return { action: write.kind === "insert" ? "create" : "index", id, condition, source };
  }

  /**
   * A mapping error is the document's fault only if the index takes a document that has none of the user's fields.
   * Trying that is proof, where the error's text is not: it quotes the user's own names and values.
   */
  async #excuses(
    index: string,
    writes: readonly Write[],
    outcomes: readonly BulkOutcome[],
  ): Promise<(Refusal | undefined)[]> {
    let bare: Promise<Refusal | undefined> | undefined;
    let marked: Promise<Refusal | undefined> | undefined;
    const verdicts = outcomes.map(async (outcome, n): Promise<Refusal | undefined> => {
      if (outcome.kind !== "suspect") return undefined;
      const write = writes[n] as Write;
      return (
        (await (bare ??= this.#probe(index, "{}"))) ??
        (write.kind !== "remove" && hasState(write.metadata)
          ? await (marked ??= this.#probeField(index))
          : undefined)
      );
    });
    return Promise.all(verdicts);
  }

  async #probeField(index: string): Promise<Refusal | undefined> {
    const mapping = JSON.stringify({
      properties: { [this.#codec.field]: { type: "object", enabled: false } },
    });
    const advice =
      `the mapping of "${index}" does not take the field ${this.#codec.field}, which holds the marks for exactly once. ` +
      `Add it with PUT /${index}/_mapping ${mapping}, or set exactly_once: false on the Store. The cluster said: `;
    return this.#probe(index, this.#codec.sample(), advice);
  }

  /** Goes through all that a write does, up to a condition that cannot hold. Undefined when it got that far. */
  async #probe(name: string, source: string, advice = ""): Promise<Refusal | undefined> {
    const target = { name, index: name, uuid: "", query: "&pipeline=_none" };
    const item = { action: "index", id: PROBE_ID, condition: IMPOSSIBLE_CONDITION, source } as const;
    const outcome = (await this.#bulks.send(target, [item]))[0] as BulkOutcome;
    switch (outcome.kind) {
      case "conflict":
      case "committed":
        return undefined;
      case "rejected":
        return outcome;
      case "suspect":
        return untilChanged(advice + outcome.failure.message);
      default:
        return notNow(outcome.failure);
    }
  }
}

function withoutVersion(outcome: CommitOutcome): CommitOutcome {
  return outcome.kind === "committed" ? { kind: "committed" } : outcome;
}

function mayCreate(write: Write): boolean {
  return write.kind === "insert" || write.kind === "overwrite";
}

function whyNotVisible({ index, refreshListeners }: IndexLayout): Refusal | undefined {
  if (refreshListeners > 0) return undefined;
  return rejected(
    invalid(
      `the index "${index}" has max_refresh_listeners set to 0, so waiting until a write is visible would force a refresh: raise it, or use WAIT_UNTIL_APPLIED`,
    ),
  );
}
