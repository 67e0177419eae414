import { serialize } from "bson";
import { documentToBson } from "../codec/bson-export.js";
import { ARRAY, OBJECT } from "../codec/bson-types.js";
import { ByteWriter } from "../codec/byte-writer.js";
import type { Dialect, Document } from "../document.js";
import { Failure, type FailureCode, tooLarge } from "../failure.js";
import { CLOSE_BRACE, COMMA } from "../codec/json-scanner.js";
import { writeJsonInSteps } from "../codec/json-writer.js";
import { atOnce, type Steps } from "../codec/steps.js";
import { APPLIED, type ReadResult, type Result } from "../operation.js";
import type { Encoding } from "./request-context.js";

export const MAX_ANSWER_DOCUMENT_BYTES = 64 * 1024 * 1024;

export interface WireFailure {
  readonly code: FailureCode;
  readonly message: string;
  readonly retryable: boolean;
  readonly outcome_unknown?: true;
  /** Of a program's `ctx.refuse`. */
  readonly reason?: string;
  readonly details?: unknown;
}

/** A result on the wire, but for its document. */
export interface WireResult {
  readonly status: (Result | ReadResult)["status"];
  readonly duplicate?: true;
  readonly receipt?: string;
  readonly failure?: WireFailure;
  /** The write was applied, and only its document is left out of the answer. */
  readonly document_failure?: WireFailure;
}

export function wireFailure({ code, message, retryable, outcomeUnknown, grounds }: Failure): WireFailure {
  if (grounds) return { code, message, retryable, ...grounds };
  return outcomeUnknown ? { code, message, retryable, outcome_unknown: true } : { code, message, retryable };
}

export function wireResult(result: Result | ReadResult): WireResult {
  if ("failure" in result) return { status: result.status, failure: wireFailure(result.failure) };
  if (result.status === "ACCEPTED") return { status: result.status, receipt: result.receipt };
  return "duplicate" in result && result.duplicate
    ? { status: result.status, duplicate: true }
    : { status: result.status };
}

/** What stands in for a result whose document cannot be sent. A write must not look as if it had failed. */
export function withoutDocument(result: WireResult, cause: Failure): WireResult {
  if (result.status === "APPLIED") return { ...result, document_failure: wireFailure(cause) };
  return { status: "FAILED", failure: wireFailure(cause) };
}

export function answerFull(maxBytes: number): Failure {
  return tooLarge(
    `The answer has reached its limit of ${maxBytes} bytes of documents; read this one in another request`,
  );
}

export function encodeResult(result: WireResult, encoding: Encoding): Buffer {
  return Buffer.from(encoding === "json" ? JSON.stringify(result) : serialize(result));
}

const APPLIED_BYTES = { json: encodeResult(APPLIED, "json"), bson: encodeResult(APPLIED, "bson") };

/** Builds `{ results: [...] }`, one answer at a time. */
export class AnswerWriter {
  readonly #out: ByteWriter;
  readonly #once: boolean;
  readonly #json: boolean;
  #count = 0;
  #listStart = 0;

  /** With `expectedBytes` it is for one answer, which it then need not copy. */
  constructor(
    readonly encoding: Encoding,
    expectedBytes?: number,
  ) {
    this.#out = new ByteWriter(expectedBytes ?? 16 * 1024);
    this.#once = expectedBytes !== undefined;
    this.#json = encoding === "json";
  }

  begin(): void {
    const out = this.#out;
    if (!this.#once) out.reset();
    this.#count = 0;
    if (this.#json) return out.text('{"results":[');
    out.open();
    out.element(ARRAY, "results");
    this.#listStart = out.open();
  }

  /** Adds a result that is encoded already. */
  add(encoded: Buffer): void {
    this.#separate();
    this.#out.copy(encoded);
  }

  /** Returns the bytes that the document took, or why nothing was added. */
  *addWithDocument(
    result: WireResult,
    document: Document,
    dialect: Dialect,
    roomBytes: number,
  ): Steps<number | Failure | "full"> {
    const out = this.#out;
    const undo = out.length;
    const exported = this.#json ? document : documentToBson(document, dialect);
    if (exported instanceof Failure) return exported;
    this.#separate();
    const start = out.length;
    if (this.#json) {
      out.text(result.duplicate ? JSON.stringify(result).slice(0, -1) : `{"status":"${result.status}"`);
      out.text(',"document":');
    } else {
      out.copy(serialize(result).subarray(0, -1));
      out.element(OBJECT, "document");
    }
    const documentStart = out.length;
    if (this.#json) yield* writeJsonInSteps(out, document, dialect);
    else out.copy(exported);
    const taken = out.length - documentStart;
    if (taken > roomBytes) {
      out.length = undo;
      this.#count--;
      return "full";
    }
    if (this.#json) out.byte(CLOSE_BRACE);
    else out.close(start);
    return taken;
  }

  end(): Buffer {
    const out = this.#out;
    if (this.#json) {
      out.text("]}");
    } else {
      out.close(this.#listStart);
      out.close(0);
    }
    return this.#once ? out.lend() : out.take();
  }

  #separate(): void {
    if (!this.#json) this.#out.item(OBJECT, this.#count);
    else if (this.#count > 0) this.#out.byte(COMMA);
    this.#count++;
  }
}

const writers = { json: new AnswerWriter("json"), bson: new AnswerWriter("bson") };

/** The usual answer, by its number of results. Callers keep to a few batch sizes. */
const allApplied = new Map<number, Buffer>();
const MAX_KEPT_ANSWERS = 32;
/** What a result usually takes besides its document. */
const RESULT_BYTES = 256;

/** `dialectAt` is asked only for results that have a document. The buffer may be shared, so never change it. */
export function encodeWriteAnswer(
  results: readonly Result[],
  encoding: Encoding,
  dialectAt: (index: number) => Dialect,
  maxDocumentBytes = MAX_ANSWER_DOCUMENT_BYTES,
): Buffer {
  const usual = encoding === "json" && results.every((result) => result === APPLIED);
  let answer = usual ? allApplied.get(results.length) : undefined;
  if (answer !== undefined) return answer;
  answer = encodeAnswer(results, encoding, dialectAt, maxDocumentBytes);
  if (usual && allApplied.size === MAX_KEPT_ANSWERS) allApplied.clear();
  if (usual) allApplied.set(results.length, answer);
  return answer;
}

export function encodeAnswer(
  results: readonly (Result | ReadResult)[],
  encoding: Encoding,
  dialectAt: (index: number) => Dialect,
  maxBytes = MAX_ANSWER_DOCUMENT_BYTES,
): Buffer {
  return atOnce(writeAnswer(writers[encoding], results, dialectAt, maxBytes));
}

export function answerInSteps(
  results: readonly (Result | ReadResult)[],
  encoding: Encoding,
  dialectAt: (index: number) => Dialect,
  maxBytes: number,
  documentBytes: number,
): Steps<Buffer> {
  const expectedBytes = Math.min(documentBytes, maxBytes) + results.length * RESULT_BYTES;
  return writeAnswer(new AnswerWriter(encoding, expectedBytes), results, dialectAt, maxBytes);
}

function* writeAnswer(
  answer: AnswerWriter,
  results: readonly (Result | ReadResult)[],
  dialectAt: (index: number) => Dialect,
  maxBytes: number,
): Steps<Buffer> {
  const { encoding } = answer;
  const leaveOut = (result: Result | ReadResult, cause: Failure): void =>
    answer.add(encodeResult(withoutDocument(wireResult(result), cause), encoding));
  let roomBytes = maxBytes;
  answer.begin();
  for (const [index, result] of results.entries()) {
    const document = "document" in result ? result.document : undefined;
    if ("documentDropped" in result && result.documentDropped) {
      leaveOut(result, result.documentDropped === true ? answerFull(maxBytes) : result.documentDropped);
    } else if (document === undefined) {
      answer.add(result === APPLIED ? APPLIED_BYTES[encoding] : encodeResult(wireResult(result), encoding));
    } else {
      const taken =
        roomBytes > 0
          ? yield* answer.addWithDocument(wireResult(result), document, dialectAt(index), roomBytes)
          : "full";
      if (typeof taken === "number") roomBytes -= taken;
      else leaveOut(result, taken === "full" ? answerFull(maxBytes) : taken);
      if (taken === "full") roomBytes = 0;
      yield;
    }
  }
  return answer.end();
}
