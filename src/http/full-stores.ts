import type { Clock } from "../model/environment.js";
import type { Failure } from "../model/failure.js";
import type { CompletionMode } from "../model/operation.js";

const LOGGED: CompletionMode = "RETURN_AFTER_ACCEPTED";

/**
 * The refusal of a body that names full Stores and no other. Searching bytes is far cheaper than parsing them, and a
 * name that is only part of a document at worst has the body parsed after all.
 */
export function refusalUnparsed(
  body: Buffer,
  stores: Iterable<string>,
  refusalOf: (store: string) => Failure | undefined,
): Failure | undefined {
  const refusals = Array.from(stores, (name) => ({ name, refusal: refusalOf(name) }));
  if (!refusals.some(({ refusal }) => refusal)) return undefined;
  const named = refusals.filter(({ name }) => body.includes(`sink://${name}/`));
  return named.every(({ refusal }) => refusal) ? named[0]?.refusal : undefined;
}

interface Refused {
  readonly failure: Failure;
  readonly bodyBytes: number;
}

/**
 * The Stores that have refused a write in this turn of the event loop. One turn can bring thousands of requests, and
 * parsing each only to refuse it would keep health checks waiting.
 */
export class FullStores {
  readonly #clock: Clock;
  readonly #synchronous = new Map<string, Refused>();
  readonly #logged = new Map<string, Refused>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  note(store: string, mode: CompletionMode, refused: Refused): void {
    if (this.#isEmpty) this.#clock.defer(() => this.#forget());
    (mode === LOGGED ? this.#logged : this.#synchronous).set(store, refused);
  }

  refusal(body: Buffer, stores: ReadonlyMap<string, unknown>): Failure | undefined {
    if (this.#isEmpty) return undefined;
    const full = body.includes(LOGGED) ? this.#logged : this.#synchronous;
    return refusalUnparsed(body, stores.keys(), (name) => {
      const refused = full.get(name);
      // A much smaller request may still fit.
      return refused && body.length * 2 >= refused.bodyBytes ? refused.failure : undefined;
    });
  }

  get #isEmpty(): boolean {
    return this.#synchronous.size + this.#logged.size === 0;
  }

  #forget(): void {
    this.#synchronous.clear();
    this.#logged.clear();
  }
}
