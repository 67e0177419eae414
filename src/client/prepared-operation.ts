import { createHash } from "node:crypto";
import { serialize } from "bson";
import { ARRAY, OBJECT } from "../model/bson-types.js";
import { ByteWriter } from "../model/byte-writer.js";
import type { Action } from "../model/operation.js";
import type { Encoding } from "../model/request-context.js";

/** The name of a configured program, or Lua to send along. Its `name` shows in error messages. */
export type ProgramInput = string | { readonly source: string; readonly name?: string };

export interface NamedProgram {
  readonly name: string;
  /** Undefined for a configured program. */
  readonly source: string | undefined;
}

/** An operation that is encoded already, so later changes to its document do not reach it. */
export interface PreparedOperation {
  readonly uri: string;
  readonly action: Action;
  readonly encoding: Encoding;
  readonly document: Buffer | undefined;
  readonly program: NamedProgram | undefined;
}

export interface SplitLimits {
  readonly maxOperations: number;
  readonly maxRequestBytes: number;
}

/** More than the field names and punctuation of an operation, and of a request, take. */
const OPERATION_OVERHEAD_BYTES = 128;
const REQUEST_OVERHEAD_BYTES = 2048;

const scratch = new ByteWriter(16 * 1024);
let lastInline: (NamedProgram & { readonly label: string }) | undefined;

/** The hash keeps two sources apart within a request, and keeps one from hiding a configured program. */
export function nameProgram(program: ProgramInput): NamedProgram {
  if (typeof program === "string") return { name: program, source: undefined };
  const { source, name: label = "inline" } = program;
  if (lastInline?.source !== source || lastInline.label !== label) {
    lastInline = {
      label,
      source,
      name: `${label}#${createHash("sha256").update(source).digest("base64url").slice(0, 11)}`,
    };
  }
  return lastInline;
}

/** Counts what one request holds. An operation that alone is past the limit gets a request of its own. */
export class RequestBudget {
  #operations = 0;
  #bytes = REQUEST_OVERHEAD_BYTES;
  #encoding: Encoding | undefined;
  readonly #programs = new Set<string>();

  constructor(readonly limits: SplitLimits) {}

  /** Adds all of the operations, or returns false, after which the budget is spent. */
  take(operations: readonly PreparedOperation[]): boolean {
    const wasEmpty = this.#operations === 0;
    let mixed = false;
    for (const { uri, document, program, encoding } of operations) {
      mixed ||= encoding !== (this.#encoding ??= encoding);
      this.#operations++;
      this.#bytes +=
        OPERATION_OVERHEAD_BYTES + uri.length + (document?.length ?? 0) + (program?.name.length ?? 0) * 3;
      if (program?.source !== undefined && !this.#programs.has(program.name)) {
        this.#programs.add(program.name);
        this.#bytes += Buffer.byteLength(JSON.stringify([program.name, program.source])) + 8;
      }
    }
    return (
      wasEmpty ||
      (!mixed && this.#operations <= this.limits.maxOperations && this.#bytes <= this.limits.maxRequestBytes)
    );
  }
}

/** Packs groups into requests, in order, and never parts a group. */
export function splitRequests<T>(
  groups: Iterable<readonly T[]>,
  operationOf: (item: T) => PreparedOperation,
  limits: SplitLimits,
): T[][] {
  const requests: T[][] = [];
  let budget: RequestBudget | undefined;
  for (const group of groups) {
    const operations = group.map(operationOf);
    if (budget?.take(operations) !== true) {
      budget = new RequestBudget(limits);
      budget.take(operations);
      requests.push([]);
    }
    for (const item of group) requests.at(-1)?.push(item);
  }
  return requests;
}

/** The body of a write or of a writer's batch: `head`, the programs, and the operations, all in `encoding`. */
export function encodeRequest(
  head: object,
  operations: readonly PreparedOperation[],
  encoding: Encoding,
  returnDocument = false,
): Buffer {
  const programs: Record<string, string> = {};
  for (const { program } of operations)
    if (program?.source !== undefined) programs[program.name] = program.source;
  const fields = Object.keys(programs).length > 0 ? { ...head, programs } : head;
  scratch.reset();
  if (encoding === "json") writeJson(scratch, fields, operations, returnDocument);
  else writeBson(scratch, fields, operations, returnDocument);
  return scratch.take();
}

function writeJson(
  out: ByteWriter,
  fields: object,
  operations: readonly PreparedOperation[],
  returnDocument: boolean,
): void {
  out.text(`${JSON.stringify(fields).slice(0, -1)},"operations":[`);
  operations.forEach(({ uri, action, program, document }, index) => {
    // A canonical URI needs no escapes.
    let text = `${index > 0 ? "," : ""}{"uri":"${uri}","action":${JSON.stringify(action)}`;
    if (program !== undefined) text += `,"program":${JSON.stringify(program.name)}`;
    if (returnDocument) text += ',"return_document":true';
    out.text(document === undefined ? text : `${text},"document":`);
    if (document !== undefined) out.copy(document);
    out.text("}");
  });
  out.text("]}");
}

function writeBson(
  out: ByteWriter,
  fields: object,
  operations: readonly PreparedOperation[],
  returnDocument: boolean,
): void {
  out.copy(serialize(fields).subarray(0, -1));
  out.element(ARRAY, "operations");
  const list = out.open();
  operations.forEach(({ uri, action, program, document }, index) => {
    out.item(OBJECT, index);
    const start = out.length;
    out.copy(
      serialize({
        uri,
        action,
        program: program?.name,
        return_document: returnDocument || undefined,
      }).subarray(0, -1),
    );
    if (document !== undefined) {
      out.element(OBJECT, "document");
      out.copy(document);
    }
    out.close(start);
  });
  out.close(list);
  out.close(0);
}
