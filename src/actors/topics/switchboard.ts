// An operator pauses a source or a feed through a row in its Store, so the pause holds for every process and across
// restarts. Each process reads the rows of a Store's sources and feeds once a second, in one call, and whoever is about
// to begin work reads them first. So nothing begins under a pause, and what is under way stops within about a second.

import { z } from "zod";
import { type Environment, sleep } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { type RowFormat, RowTable, type Versioned } from "../../storage/row-table.js";
import type { Row, Rows } from "../../storage/store.js";
import { type Chore, chore } from "../supervision/supervised.js";
import { shared } from "./topic-view.js";

const POLL_MS = 1000;

const settingSchema = z.object({
  /** Rises with each write. A source's partitions look at their rows again when it does. */
  edition: z.int().nonnegative(),
  paused_at_ms: z.number().optional(),
  /** Of a source's latest rebuild: by partition, the offsets that it covers. */
  rebuild: z.array(z.object({ start: z.int(), end: z.int() })).optional(),
});

export type Setting = z.infer<typeof settingSchema>;

const FORMAT: RowFormat<Setting> = { table: "partitions", name: "The row", schemas: { 1: settingSchema } };
const UNTOUCHED: Setting = { edition: 0 };

/** The pause of one source or feed. */
export class Switch {
  /** As it was last read. Undefined before that. */
  known: Setting | undefined;
  readonly #key: string;
  readonly #table: RowTable<Setting>;
  readonly #readAll: () => Promise<Failure | undefined>;
  readonly #listeners: (() => void)[] = [];
  #row: Versioned<Setting> | Failure | undefined;

  constructor(key: string, rows: Rows, readAll: () => Promise<Failure | undefined>) {
    this.#key = key;
    this.#table = new RowTable(rows, FORMAT);
    this.#readAll = readAll;
  }

  get paused(): boolean {
    return this.known?.paused_at_ms !== undefined;
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** No older than the call. */
  async read(): Promise<Setting | Failure> {
    const row = (await this.#readAll()) ?? this.#row;
    return row instanceof Failure ? row : (row?.state ?? UNTOUCHED);
  }

  /** Leaves a pause that is there already as it is. */
  async pause(nowMs: number): Promise<Setting | Failure> {
    const setting = await this.read();
    if (setting instanceof Failure || setting.paused_at_ms !== undefined) return setting;
    return this.change(setting, { paused_at_ms: nowMs });
  }

  async resume(): Promise<Setting | Failure> {
    const setting = await this.read();
    if (setting instanceof Failure || setting.paused_at_ms === undefined) return setting;
    return this.change(setting, { paused_at_ms: undefined });
  }

  /** Only if nobody has changed it since `from`, which a call of this switch gave. */
  async change(from: Setting, changes: Omit<Setting, "edition">): Promise<Setting | Failure> {
    const row = this.#row;
    if (row instanceof Failure) return row;
    const next = { ...from, ...changes, edition: from.edition + 1 };
    const outcome =
      (row?.state.edition ?? 0) === from.edition ? await this.#table.write(this.#key, next, row) : undefined;
    if (outcome && "failure" in outcome) return outcome.failure;
    await this.#readAll();
    if (outcome?.kind === "committed") return next;
    return new Failure(
      "CONFLICT",
      "Someone else has paused, resumed or moved it meanwhile. Look again.",
      true,
    );
  }

  /** For the switchboard, whose reads never overlap. */
  take(row: Row | undefined): void {
    this.#row = this.#table.stateOf(row);
    if (this.#row instanceof Failure) return;
    const state = this.#row?.state ?? UNTOUCHED;
    const before = this.known ?? state;
    this.known = state;
    if (before.edition !== state.edition) for (const listener of this.#listeners) listener();
  }
}

/** The switches of one Store's sources and feeds. */
export class Switchboard {
  readonly #rows: Rows;
  readonly #switches = new Map<string, Switch>();
  readonly #poller: Chore;

  constructor(store: string, rows: Rows, environment: Environment) {
    this.#rows = rows;
    this.#poller = chore({ kind: "topic", fields: { store }, environment }, async (signal) => {
      while (!signal.aborted) {
        await this.#readAll();
        await sleep(environment.clock, POLL_MS, signal);
      }
    });
  }

  /** Call it before `start`. */
  add(kind: "source" | "feed", name: string): Switch {
    const key = `#switches/${kind}/${name}`;
    const added = new Switch(key, this.#rows, this.#readAll);
    this.#switches.set(key, added);
    return added;
  }

  start(): void {
    if (this.#switches.size > 0) this.#poller.start();
  }

  stop(): void {
    void this.#poller.stop();
  }

  readonly #readAll = shared(async (): Promise<Failure | undefined> => {
    const switches = [...this.#switches.values()];
    const found = await this.#rows.get(FORMAT.table, [...this.#switches.keys()]);
    if (found instanceof Failure) return found;
    switches.forEach((each, index) => each.take(found[index]));
    return undefined;
  });
}
