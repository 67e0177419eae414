import { z } from "zod";
import type { Environment } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { RowTable } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";

const KEY = "layout";
/** Another process may make the row at any time, so a look that has found none is believed only this long. */
const ABSENCE_HOLDS_MS = 2000;

const layoutSchema = z.object({
  /** Sets these relays' tags apart from those of another Store, or of this one before its rows were wiped. */
  id: z.string(),
  /** Fixed, since a document that changed relays could have its messages overtake each other. */
  relays: z.int().positive(),
  created_ms: z.number(),
});

export type Layout = z.infer<typeof layoutSchema>;

/** The row that a Store's first effect makes. Until it is there, no relay runs and no timer is looked for. */
export class LayoutRow {
  known: Layout | undefined;
  readonly #table: RowTable<Layout>;
  readonly #environment: Environment;
  readonly #onKnown: (layout: Layout) => void;
  #making: Promise<Layout | Failure> | undefined;
  #absentAtMs = -Infinity;

  constructor(rows: Rows, environment: Environment, onKnown: (layout: Layout) => void) {
    this.#table = new RowTable(rows, { table: "effects", name: "The row", schemas: { 1: layoutSchema } });
    this.#environment = environment;
    this.#onKnown = onKnown;
  }

  /** False too for a process that has only just started, or whose looks have failed. */
  get isAbsent(): boolean {
    return !this.known && this.#environment.clock.elapsedMs() - this.#absentAtMs < ABSENCE_HOLDS_MS;
  }

  /** Undefined when the Store has never had an effect. */
  async read(): Promise<Layout | undefined | Failure> {
    if (this.known) return this.known;
    const startMs = this.#environment.clock.elapsedMs();
    const row = await this.#table.read(KEY);
    this.#absentAtMs = row ? -Infinity : startMs;
    if (!row || row instanceof Failure) return row;
    // A search Store can show a write that a failover then undoes. One that it has acknowledged stays.
    const confirmed = await this.#table.save(KEY, row.state, row);
    return confirmed instanceof Failure ? confirmed : this.#learn(row.state);
  }

  /** Makes it, with that many relays, if it is not there. */
  ensure(relays: number): Promise<Layout | Failure> {
    return (this.#making ??= this.#make(relays).finally(() => (this.#making = undefined)));
  }

  async #make(relays: number): Promise<Layout | Failure> {
    const found = await this.read();
    if (found) return found;
    const { random, clock } = this.#environment;
    const layout = { id: random.bytes(6).toString("base64url"), relays, created_ms: clock.nowMs() };
    const saved = await this.#table.save(KEY, layout, undefined);
    return saved instanceof Failure ? unavailable(saved.message) : this.#learn(layout);
  }

  #learn(layout: Layout): Layout {
    if (!this.known) this.#onKnown((this.known = layout));
    return layout;
  }
}
