import type { Action, Call, Outcome } from "../checker/history.js";

export interface Intent {
  readonly key: string;
  readonly action: Action;
}

/** Writes down every call before it is sent. */
export class Recorder {
  readonly calls: Call[] = [];
  /** Answers that Sluice must never give to this load, whatever the faults. */
  readonly surprises: string[] = [];
  #requests = 0;
  /** The latest logged Delete of each key. */
  readonly #deletes = new Map<string, Call>();

  begin(caller: string, intents: readonly Intent[], { logged = false } = {}): Call[] {
    const request = ++this.#requests;
    const startMs = performance.now();
    return intents.map(({ key, action }) => {
      const id = `${caller}.${this.calls.length}`;
      // A Delete's record has no id, so the checker can tell two apart only if the first was settled.
      if (logged && action === "delete" && this.#deletes.get(key)?.outcome === "unknown") action = "append";
      const call: Call = {
        id,
        caller,
        key,
        action,
        logged,
        request,
        startMs,
        endMs: startMs,
        outcome: "unknown",
      };
      if (logged && action === "delete") this.#deletes.set(key, call);
      this.calls.push(call);
      return call;
    });
  }

  end(call: Call, outcome: Outcome): void {
    call.outcome = outcome;
    call.endMs = performance.now();
  }
}
