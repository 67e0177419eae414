import type { Encoding } from "../model/wire/request-context.js";
import type { PreparedOperation } from "./prepared-operation.js";

export interface SplitLimits {
  readonly maxOperations: number;
  readonly maxRequestBytes: number;
}

/** More than the field names and punctuation of an operation, and of a request, take. */
const OPERATION_OVERHEAD_BYTES = 128;
const REQUEST_OVERHEAD_BYTES = 2048;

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
