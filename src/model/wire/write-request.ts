import { type EnvelopeReader, narrowed } from "./envelope-reader.js";
import { badField, type ItemList, KnownFields, oneOf, readBody, readList } from "./envelope.js";
import type { Steps } from "../codec/steps.js";
import { Failure } from "../failure.js";
import { inlineProgram, OperationDraft } from "./operation-reader.js";
import {
  COMPLETION_MODES,
  type CompletionMode,
  type Operation,
  type Program,
  type Sequence,
  type Transaction,
} from "../operation.js";
import { quote } from "../quote.js";
import { type Encoding, type RequestContext, type RequestLimits, RequestProblem } from "./request-context.js";

export interface WriteRequest {
  readonly mode: CompletionMode;
  readonly transaction: Transaction | undefined;
  readonly operations: (Operation | Failure)[];
}

export interface WriterBatch {
  readonly epoch: number;
  readonly sequence: number;
  /** May be empty. */
  readonly operations: (Operation | Failure)[];
}

/** A write request whose operations were read by the caller's own rule. */
export interface WriteEnvelope<T> {
  readonly mode: CompletionMode;
  readonly transaction: Transaction | undefined;
  readonly scripts: Scripts | undefined;
  readonly list: ItemList<T>;
}

/** Lua by name. */
type Scripts = Map<string, string>;

export const MAX_TRANSACTION_SOURCE_BYTES = 256;
const MAX_TXID = 2n ** 63n - 1n;
const WRITE_FIELDS = ["completion_mode", "operations", "programs", "transaction"] as const;
const BATCH_FIELDS = ["epoch", "sequence", "operations", "programs"] as const;
const TRANSACTION_FIELDS = ["source", "txid", "mode"] as const;

/** Reads one operation, whose document has so far only been skipped. */
export type Unread = Steps<Operation | Failure>;

/** With `unread`, the operations are put there in order, and the request's own list is left for the caller to fill. */
export function parseWriteRequest(
  body: Buffer,
  encoding: Encoding,
  context: RequestContext,
  unread?: Unread[],
): WriteRequest | RequestProblem {
  const envelope = readWriteEnvelope(body, encoding, context.limits, (reader) =>
    new OperationDraft(context).read(reader, unread !== undefined),
  );
  if (envelope instanceof RequestProblem) return envelope;
  const { mode, transaction, scripts, list } = envelope;
  return {
    mode,
    transaction,
    operations: finish(list.items, scripts, encoding, context, mode === "RETURN_AFTER_ACCEPTED", unread),
  };
}

export function readWriteEnvelope<T>(
  body: Buffer,
  encoding: Encoding,
  limits: RequestLimits,
  readItem: (reader: EnvelopeReader) => T,
): WriteEnvelope<T> | RequestProblem {
  return readBody(body, encoding, limits.maxRequestBytes, (reader) => {
    let mode, transaction, scripts, list;
    const fields = new KnownFields(reader, WRITE_FIELDS);
    for (let name = fields.next(); name !== undefined && fields.fault === undefined; name = fields.next()) {
      let value;
      if (name === "operations") value = list = readList(reader, name, limits, readItem);
      else if (name === "completion_mode") value = mode = readMode(reader);
      else if (name === "programs") value = scripts = readScripts(reader, limits);
      else value = transaction = readTransaction(reader);
      if (value instanceof RequestProblem) return value;
    }
    if (fields.fault !== undefined) return fields.fault;
    if (mode === undefined)
      return badField("completion_mode", `is missing; it must be ${oneOf(COMPLETION_MODES, undefined)}`);
    if (list === undefined)
      return badField("operations", "is missing; send an array of at least one operation");
    // Each problem has been returned above.
    const envelope = { mode, transaction, scripts, list } as WriteEnvelope<T>;
    if (envelope.list.items.length === 0)
      return badField("operations", "is empty; send at least one operation");
    if (transaction !== undefined && mode === "RETURN_AFTER_ACCEPTED") {
      return badField(
        "transaction",
        "needs a write that waits; to publish safely without waiting, use a writer (POST /v1/writers)",
      );
    }
    return envelope;
  });
}

export function parseWriterBatch(
  body: Buffer,
  encoding: Encoding,
  context: RequestContext,
  unread?: Unread[],
): WriterBatch | RequestProblem {
  const { limits } = context;
  return readBody(body, encoding, limits.maxRequestBytes, (reader) => {
    const counters: { epoch?: number; sequence?: number } = {};
    let scripts: Scripts | undefined;
    let drafts: OperationDraft[] | undefined;
    const fields = new KnownFields(reader, BATCH_FIELDS);
    for (let name = fields.next(); name !== undefined && fields.fault === undefined; name = fields.next()) {
      if (name === "operations") {
        const list = readList(reader, name, limits, () =>
          new OperationDraft(context).read(reader, unread !== undefined),
        );
        if (list instanceof RequestProblem) return list;
        drafts = list.items;
      } else if (name === "programs") {
        const read = readScripts(reader, limits);
        if (read instanceof RequestProblem) return read;
        scripts = read;
      } else {
        const counter = reader.integer();
        if (typeof counter !== "number" || counter < 0)
          return badField(name, "must be a whole number from 0 to 2^53 - 1");
        counters[name] = counter;
      }
    }
    if (fields.fault !== undefined) return fields.fault;
    const { epoch, sequence } = counters;
    if (epoch === undefined)
      return badField("epoch", "is missing; send the one that opening the writer gave");
    if (sequence === undefined)
      return badField("sequence", "is missing; start at the next_sequence that opening the writer gave");
    if (drafts === undefined) return badField("operations", "is missing; send an array of operations");
    return { epoch, sequence, operations: finish(drafts, scripts, encoding, context, true, unread) };
  });
}

function finish(
  drafts: OperationDraft[],
  scripts: Scripts | undefined,
  encoding: Encoding,
  context: RequestContext,
  logged: boolean,
  unread: Unread[] | undefined,
): (Operation | Failure)[] {
  let programs: Map<string, Program | Failure> | undefined;
  if (scripts !== undefined) {
    programs = new Map();
    for (const [name, script] of scripts) programs.set(name, linkedProgram(name, script, context));
  }
  if (!unread) return drafts.map((draft) => draft.finish(encoding, programs, logged));
  for (const draft of drafts) unread.push(draft.finishInSteps(encoding, programs, logged));
  return [];
}

function readMode(reader: EnvelopeReader): CompletionMode | RequestProblem {
  const given = reader.word();
  for (const mode of COMPLETION_MODES) if (mode === given) return mode;
  return badField(
    "completion_mode",
    `${given === undefined ? "" : `is ${quote(given)}, but `}must be ${oneOf(COMPLETION_MODES, given)}`,
  );
}

function readScripts(reader: EnvelopeReader, limits: RequestLimits): Scripts | RequestProblem {
  if (reader.kind() !== "object") return badField("programs", "must be an object of Lua sources by name");
  const scripts: Scripts = new Map();
  reader.enter();
  for (let name = reader.field(); name !== undefined; name = reader.field()) {
    if (scripts.size === limits.maxOperations) {
      return new RequestProblem(
        413,
        "programs",
        `"programs" has more than ${limits.maxOperations} entries; send only those in use`,
      );
    }
    const script = reader.text();
    if (script === undefined || scripts.has(name)) {
      return badField(
        `programs.${name.slice(0, 100)}`,
        script === undefined ? "must be Lua, as a string" : "occurs twice",
      );
    }
    scripts.set(name, script);
  }
  return scripts;
}

function readTransaction(reader: EnvelopeReader): Transaction | RequestProblem {
  if (reader.kind() !== "object") {
    return badField(
      "transaction",
      'must be an object, such as {"source": "job-7", "txid": 456, "mode": "strict"}',
    );
  }
  let source, txid, mode;
  reader.enter();
  const fields = new KnownFields(reader, TRANSACTION_FIELDS, "transaction.");
  for (let name = fields.next(); name !== undefined; name = fields.next()) {
    if (name === "source") source = reader.word();
    else if (name === "mode") mode = reader.word();
    else txid = readTxid(reader);
  }
  if (fields.fault !== undefined) return fields.fault;
  if (source === undefined || source === "" || Buffer.byteLength(source) > MAX_TRANSACTION_SOURCE_BYTES) {
    return badField(
      "transaction.source",
      `must be a string of 1 to ${MAX_TRANSACTION_SOURCE_BYTES} bytes that names the producer`,
    );
  }
  if (txid === undefined) {
    return badField(
      "transaction.txid",
      "must be a whole number from 0 to 2^63 - 1, as a number or a decimal string",
    );
  }
  if (mode !== "strict" && mode !== "opaque")
    return badField("transaction.mode", `must be ${oneOf(["strict", "opaque"], mode)}`);
  return { source, txid, mode };
}

function readTxid(reader: EnvelopeReader): Sequence | undefined {
  let txid;
  if (reader.kind() === "string") {
    const digits = reader.text() ?? "";
    if (/^\d{1,20}$/.test(digits)) txid = narrowed(BigInt(digits));
  } else {
    txid = reader.integer();
  }
  return txid !== undefined && txid >= 0 && txid <= MAX_TXID ? txid : undefined;
}

/** The limit on its size holds before the libraries are looked for, and with them. */
function linkedProgram(name: string, script: string, context: RequestContext): Program | Failure {
  const program = inlineProgram(name, script, context);
  return program instanceof Failure
    ? program
    : inlineProgram(name, context.link?.(script) ?? script, context);
}
