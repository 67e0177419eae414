import type { SeededRandom } from "../../../test/fakes/seeded-random.js";
import type { Call, Ids, Outcome } from "../checker/history.js";
import type { Backend } from "../servers/backend.js";
import { CALLER_TIMEOUT_MS } from "../timeouts.js";
import { collectionOf } from "./keys.js";

export const STORE = "main";

export const PROGRAMS = {
  append: "return function(c, i) c = c or { ids = json.array() } c.ids[#c.ids + 1] = i.ids[1] return c end",
  poison: "return function(c, i) if c then c.ids[#c.ids + 1] = i.ids[1] end error('poison') end",
};

/** Statuses of a request that did nothing, and of one that may have. Any other is the caller's to expect. */
const REFUSED = [408, 429, 503];
const IN_DOUBT = [502, 504];

export interface Result {
  readonly status: string;
  readonly duplicate?: boolean;
  readonly document?: { ids: string[] };
  readonly failure?: { code: string; retryable: boolean; outcome_unknown?: boolean };
}

export interface Answer {
  readonly status: number;
  readonly results?: Result[];
  readonly outcome_unknown?: boolean;
  readonly duplicate?: boolean;
  readonly reason?: string;
  readonly epoch?: number;
}

export interface LineOptions {
  readonly backend: Pick<Backend, "pathOf">;
  engineUrl(preferred: number): string;
}

export const uriOf = ({ pathOf }: LineOptions["backend"], key: string): string =>
  `sink://${STORE}/${pathOf(collectionOf(key))}/s:${key}`;

export const isSetback = (answer: Answer | undefined): boolean =>
  !answer || REFUSED.includes(answer.status) || IN_DOUBT.includes(answer.status);

export const idsOf = ({ document }: Result): Ids => document?.ids ?? null;

/** One caller's way to the engines. It never sends anything again by itself. */
export class Line {
  readonly #options: LineOptions;
  readonly #random: SeededRandom;
  #engine: number;

  constructor(options: LineOptions, random: SeededRandom) {
    this.#options = options;
    this.#random = random;
    this.#engine = random.between(0, 1);
  }

  uriOf(key: string): string {
    return uriOf(this.#options.backend, key);
  }

  /** The part of a request that carries these calls. */
  carrying(calls: readonly Call[], returning: (call: Call) => boolean = () => false): object {
    const operations = calls.map((call) => {
      const { key, action, id } = call;
      const uri = this.uriOf(key);
      if (action === "delete") return { uri, action };
      const how = action in PROGRAMS ? { action: "merge", program: action } : { action };
      return { uri, ...how, document: { ids: [id] }, ...(returning(call) && { return_document: true }) };
    });
    return { programs: PROGRAMS, operations };
  }

  /** Undefined when no answer came. The connection is then closed. */
  async post(path: string, body: object, timeoutMs = CALLER_TIMEOUT_MS): Promise<Answer | undefined> {
    // Callers mostly stay where they are, so that a frozen engine does not catch them all.
    if (this.#random.chance(0.03)) this.#engine++;
    try {
      const reply = await fetch(this.#options.engineUrl(this.#engine) + path, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
        signal: AbortSignal.timeout(timeoutMs),
      });
      return { ...((await reply.json()) as object), status: reply.status };
    } catch {
      this.#engine++;
      return undefined;
    }
  }
}

/** What one answer says of the call at `index` of its request. Undefined where it makes no sense for that call. */
export function outcomeOf(
  answer: Answer | undefined,
  index: number,
  call: Pick<Call, "action" | "logged">,
): Outcome | undefined {
  if (!answer || answer.outcome_unknown) return "unknown";
  if (answer.status !== 200) return isSetback(answer) ? "refused" : undefined;
  const result = answer.results?.[index];
  if (!result?.failure) {
    if (call.action === "read")
      return ["FOUND", "NOT_FOUND"].includes(result?.status ?? "") ? "acknowledged" : undefined;
    if (call.logged) return result?.status === "ACCEPTED" ? "acknowledged" : undefined;
    return result?.status === "APPLIED" && call.action !== "poison" ? "acknowledged" : undefined;
  }
  const { code, retryable, outcome_unknown } = result.failure;
  if (code === "INTERNAL") return undefined;
  if (outcome_unknown) return "unknown";
  if (retryable) return "refused";
  if (code === "PRECONDITION_FAILED" && ["create", "replace"].includes(call.action)) return "unmet";
  return call.action === "poison" && code === "INVALID_ARGUMENT" ? "refused" : undefined;
}
