import type { z } from "zod";
import { Failure, unavailable } from "../../model/failure.js";
import { parseStoredJson } from "../../model/codec/stored-json.js";
import type { Rows, Version } from "../../storage/store.js";

const VERSION = 1;

export interface Versioned<State> {
  readonly state: State;
  readonly version: Version;
}

/** A small piece of a feed's state in the Store, under conditional writes. */
export class StateRow<State extends object> {
  readonly #rows: Rows;
  readonly #key: string;
  readonly #schema: z.ZodType<State>;

  constructor(rows: Rows, key: string, schema: z.ZodType<State>) {
    this.#rows = rows;
    this.#key = key;
    this.#schema = schema;
  }

  async read(): Promise<Versioned<State> | undefined | Failure> {
    const found = await this.#rows.get("feeds", [this.#key]);
    if (found instanceof Failure) return found;
    const [row] = found;
    if (!row) return undefined;
    const state = parseStoredJson(`The feed's row ${this.#key}`, row.value, VERSION, this.#schema);
    return state instanceof Failure ? state : { state, version: row.version };
  }

  async write(state: State, over: Versioned<State> | undefined): Promise<Versioned<State> | Failure> {
    const value = JSON.stringify({ version: VERSION, ...state });
    const expect = over ? { version: over.version } : "absent";
    const [outcome] = await this.#rows.write("feeds", [{ key: this.#key, value, expect }]);
    if (outcome?.kind === "committed" && outcome.version !== undefined)
      return { state, version: outcome.version };
    return unavailable(
      outcome && "failure" in outcome ? outcome.failure.message : `Another process has changed ${this.#key}.`,
    );
  }
}
