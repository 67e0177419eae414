import { documentToJson } from "../model/codec/json-writer.js";
import type { Dialect, Document } from "../model/document.js";
import type { Failure } from "../model/failure.js";
import type { Batch } from "./batch.js";
import type { Call } from "./call.js";
import { sinkCode, sinkMessage } from "./failures.js";
import { SINK } from "./schema.js";

export const ENCODING_NAMES = { json: "DOCUMENT_ENCODING_JSON", bson: "DOCUMENT_ENCODING_BSON" };

/** A ReadResult, WriteResult or DeleteResult. */
export interface SinkResult {
  readonly operationIndex: number;
  readonly status: string;
  readonly failure?: object | null;
  readonly document?: { readonly encoding: string; readonly payload: Buffer } | null;
}

const PREFIXES = { Read: "READ_STATUS_", Write: "WRITE_STATUS_", Delete: "DELETE_STATUS_" };
const MAX_KEPT_FRAMES = 1000;
/** Nearly every frame of a Write is one of these, by its index. */
const usualFrames = { APPLIED: [] as Buffer[], ACCEPTED: [] as Buffer[] };

/** Gives each operation of a batch exactly one result: the first that it is told. Only a Delete's wait for each other. */
export class Results {
  readonly #batch: Batch;
  readonly #call: Call;
  readonly #given: boolean[] = [];
  readonly #held: SinkResult[] = [];

  constructor(batch: Batch, call: Call) {
    this.#batch = batch;
    this.#call = call;
  }

  get hasBegun(): boolean {
    return this.#given.length > 0;
  }

  has(index: number): boolean {
    return this.#given[index] === true;
  }

  succeed(index: number, status: "APPLIED" | "ACCEPTED" | "NOT_FOUND"): void {
    const { method } = this.#batch;
    if (method !== "Write" || status === "NOT_FOUND" || index >= MAX_KEPT_FRAMES)
      return this.add({ operationIndex: index, status: PREFIXES[method] + status });
    if (!this.#take(index)) return;
    this.#call.send(
      (usualFrames[status][index] ??= Buffer.from(
        this.#encode([{ operationIndex: index, status: PREFIXES.Write + status }]),
      )),
    );
  }

  withDocument(index: number, status: "APPLIED" | "FOUND", document: Document, dialect: Dialect): void {
    if (!this.#take(index)) return;
    const encode = (): Buffer => {
      const payload = dialect === "bson" ? document : Buffer.from(documentToJson(document, dialect));
      const result = { operationIndex: index, status: PREFIXES[this.#batch.method] + status };
      return this.#encode([{ ...result, document: { encoding: ENCODING_NAMES[dialect], payload } }]);
    };
    this.#call.send({ bytes: document.length, encode });
  }

  fail(index: number, failure: Failure): void {
    const { method, mode } = this.#batch;
    const code = sinkCode(failure, mode === "RETURN_AFTER_ACCEPTED");
    const unmet = method === "Write" && (code === "PRECONDITION_FAILED" || code === "CONFLICT");
    // Sink's callers take `retryable` to mean that nothing was written. Only under a key is a lost write safe to repeat.
    const safe = !failure.outcomeUnknown || this.#call.idempotencyKey !== undefined;
    this.add({
      operationIndex: index,
      status: PREFIXES[method] + (unmet ? "PRECONDITION_FAILED" : "FAILED"),
      failure: {
        code: `FAILURE_CODE_${code}`,
        message: sinkMessage(failure),
        retryable: failure.retryable && safe,
      },
    });
  }

  add(result: SinkResult): void {
    if (!this.#take(result.operationIndex)) return;
    if (this.#batch.method === "Delete") return void this.#held.push(result);
    this.#call.send({ bytes: result.document?.payload.length ?? 0, encode: () => this.#encode([result]) });
  }

  /** Every operation has its result. */
  end(): undefined {
    if (this.#batch.method !== "Delete") return;
    this.#call.send(this.#encode(this.#held.sort((a, b) => a.operationIndex - b.operationIndex)));
  }

  #take(index: number): boolean {
    return !this.has(index) && (this.#given[index] = true);
  }

  #encode(results: readonly SinkResult[]): Buffer {
    return SINK[this.#batch.method].responseSerialize({ results });
  }
}
