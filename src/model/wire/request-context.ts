import type { Address } from "../address.js";
import type { DocumentRules } from "../document.js";
import type { Failure } from "../failure.js";
import type { Program } from "../operation.js";

/** How a whole request or answer is written: `application/json` or `application/bson`. */
export type Encoding = "json" | "bson";

export const DEFAULT_REQUEST_LIMITS = {
  maxOperations: 1000,
  maxRequestBytes: 64 * 1024 * 1024,
  maxProgramBytes: 64 * 1024,
};

export type RequestLimits = Readonly<typeof DEFAULT_REQUEST_LIMITS>;

/** A Store, as far as validation needs it. */
export interface Target {
  readonly rules: DocumentRules;
  /** Why this Store can never hold the address. */
  check(address: Address): Failure | undefined;
}

export interface RequestContext {
  /** Asked for each operation, so it should not allocate. */
  target(store: string): Target | undefined;
  /** A configured program. */
  program(name: string): Program | undefined;
  readonly limits: RequestLimits;
  /** Whether a request may bring Lua of its own. */
  readonly inlinePrograms: boolean;
  /** Adds to such Lua the libraries that it requires. A record is never linked, so that it always runs the same. */
  link?(source: string): string;
}

/** Why a whole request is refused. */
export class RequestProblem {
  constructor(
    readonly status: 400 | 413,
    /** Such as `transaction.txid`. Undefined when the fault is the body's as a whole. */
    readonly field: string | undefined,
    /** Names the cause and the fix. */
    readonly message: string,
  ) {}
}
