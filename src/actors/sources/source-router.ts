// A source with a route or a `where` gives its records to Lua a batch at a time: they are decoded here, run as one job,
// and what they yield is kept in columns until the partition consumer takes it. A batch ends early once it holds
// enough, so its memory is bounded however much each record fans out.

import PQueue from "p-queue";
import type { RecordScript, RouteRunner, ScriptInput } from "../../lua/routing.js";
import type { SpeltOperation } from "../../model/effects.js";
import { Failure, invalid } from "../../model/failure.js";
import type { Operation, Program } from "../../model/operation.js";
import { quote } from "../../model/quote.js";
import { markerHops } from "../../model/records/marker.js";
import type { Target } from "../../model/wire/request-context.js";
import { operationOf, type SpellingContext } from "../../model/wire/spelt-operation.js";
import type { RecordDecoder } from "../topics/consumed-topic.js";
import type { RoutedBatch, RouteRequest, Router, Yield } from "../topics/router.js";
import { type RecordView, RecordViewer, type ViewSettings } from "./record-view.js";
import { SentOperations } from "./sent-operations.js";

/** Lua runs one at a time anyway. This bounds what all the source's partitions hold before the window counts it. */
const BATCHES_AT_ONCE = 4;
/** Decoded records, which can be far larger than their bytes. */
const MAX_INPUT_BYTES = 1024 * 1024;

const PASSES: Yield = { kind: "passes" };
const NOTHING: Yield = { kind: "nothing" };

export interface RouterSettings extends Omit<ViewSettings, "integerBits"> {
  readonly script: RecordScript;
  readonly store: string;
  /** Those that a route may name. */
  readonly programs: ReadonlyMap<string, Program>;
  /** A `where` is not asked about a record that would be ignored anyway. */
  readonly ignoresDeletes: boolean;
}

/** A view is for the script to decide on. */
type Read = RecordView | Yield;

export class SourceRouter implements Router {
  readonly #settings: RouterSettings;
  readonly #target: Target;
  readonly #lua: RouteRunner;
  readonly #viewer: RecordViewer;
  readonly #check: (spelt: SpeltOperation) => Operation | Failure;
  readonly #batches = new PQueue({ concurrency: BATCHES_AT_ONCE });
  /** Records that a batch does not reach are decoded in vain, so it is offered twice what the last full one took. */
  #maxRecords = Infinity;

  constructor(settings: RouterSettings, target: Target, lua: RouteRunner) {
    const { store, programs } = settings;
    this.#settings = settings;
    this.#target = target;
    this.#lua = lua;
    this.#viewer = new RecordViewer({ ...settings, integerBits: lua.integerBits }, target.rules);
    const context: SpellingContext = {
      program: (name) => programs.get(name),
      target: (name) =>
        name === store
          ? target
          : invalid(`a route sends only to its source's Store, ${quote(store)}, and this is ${quote(name)}`),
    };
    this.#check = (spelt) => operationOf(spelt, target.rules.dialect, context);
  }

  route(request: RouteRequest): Promise<RoutedBatch | Failure | undefined> {
    return this.#batches.add(async () => (request.mayStart() ? this.#route(request) : undefined));
  }

  async #route(request: RouteRequest): Promise<RoutedBatch | Failure> {
    const reads = await this.#readAll(request);
    if (reads instanceof Failure) return reads;
    const operations = new SentOperations(this.#check);
    const { ends, verdicts, starved } = await this.#lua.route({
      script: this.#settings.script,
      rules: this.#target.rules,
      inputs: reads.map(inputOf),
      outbox: operations,
      timeLimits: request.timeLimits,
      onTurn: request.onTurn,
    });
    if (starved && ends.length === 0) return starved;
    this.#maxRecords = 2 * (ends.length < reads.length ? ends.length : this.#maxRecords);
    const yields = ends.map((to, index) => {
      const read = reads[index] ?? NOTHING;
      return "kind" in read ? read : this.#yieldOf(read, verdicts[index], ends[index - 1] ?? 0, to);
    });
    return { yields, operations };
  }

  /** A failure is an outage at the first record. */
  async #readAll({ records, from, to, partition }: RouteRequest): Promise<Read[] | Failure> {
    const reads: Read[] = [];
    const end = Math.min(to, from + this.#maxRecords);
    for (let index = from, bytes = 0; index < end && bytes < MAX_INPUT_BYTES; index++) {
      const record = records.at(index);
      let read: Read | Failure | undefined = markerHops(record) === undefined ? undefined : PASSES;
      try {
        for (let loading; !read && (loading = this.#viewer.load(record));) read = await loading;
        read ??= this.#viewer.view(record, partition) ?? NOTHING;
      } catch (error) {
        // A decoder that throws has a bug. Letting that end the process would end it again on every delivery.
        read = new Failure("INTERNAL", `Decoding the record failed: ${String(error)}`);
      }
      if (read instanceof Failure) {
        if (read.retryable) return index === from ? read : reads;
        read = { kind: "bad", failure: read };
      } else if ("document" in read) {
        bytes += read.document.length;
        if (!read.hasValue && this.#settings.ignoresDeletes) read = PASSES;
      }
      reads.push(read);
    }
    return reads;
  }

  #yieldOf(view: RecordView, verdict: boolean | Failure | undefined, from: number, to: number): Yield {
    const { time, hasValue } = view;
    if (verdict === true) return PASSES;
    if (time instanceof Failure) return verdict || from < to ? { kind: "bad", failure: time } : NOTHING;
    if (verdict) return { kind: "bad", failure: hasValue ? verdict : this.#ofDelete(verdict) };
    const { observedAtMs, movesNoClock } = time;
    return from < to
      ? { kind: "operations", from, to, observedAtMs, movesNoClock }
      : { kind: "nothing", observedAtMs, movesNoClock };
  }

  #ofDelete(failure: Failure): Failure {
    if (failure.code !== "INVALID_ARGUMENT") return failure;
    return invalid(`${failure.message.replace(/\.$/, "")}. The record is a delete, so record.value is nil.`);
  }
}

/** A route passes only markers, which are not decoded. */
export function routeDecoder(router: Router): RecordDecoder {
  return { router, decode: () => ({ kind: "nothing" }) };
}

function inputOf(read: Read): ScriptInput | undefined {
  if ("kind" in read) return undefined;
  return { document: read.document, timeMs: read.time instanceof Failure ? 0 : read.time.observedAtMs };
}
