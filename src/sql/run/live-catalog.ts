// One process's copy of the catalog, and the programs that it makes of it.
//
// Where several processes share the Store, each reads the catalog every second, and runs no SQL program once its copy is
// older than a **lease**. So one lease after a change, every execution that starts knows of it. A view's fill and a drop
// wait that long, and then for the executions that had started. A program's text is looked up at each execution, so an
// operation that was waiting runs by the latest.

import { LRUCache } from "lru-cache";
import { type Environment, sleep } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { Program } from "../../model/operation.js";
import type { Versioned } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";
import type { Statement } from "../check/statements.js";
import { generate, type GeneratedProgram } from "../generate/generate.js";
import { type Placement, type Plan, planSql } from "../plan.js";
import { statementIdOf, waitingProgram } from "../program-names.js";
import { type Catalog, catalogRow, EMPTY_CATALOG, statementsOf } from "./catalog.js";

export const POLL_MS = 1000;
export const LEASE_MS = 5000;
const MAX_PROGRAMS = 10_000;

const DROPPED = "return function() return sluice.KEEP end";
const UNKNOWN = waitingProgram("its SQL statement is new, and this process has yet to load it");
const LAPSED = waitingProgram("this process cannot read the SQL catalog, so it may not know of every view");

export interface CatalogSettings extends Omit<Placement, "idOf" | "edition"> {
  /** Other processes may use the Store. */
  readonly isShared: boolean;
}

export class LiveCatalog {
  readonly settings: CatalogSettings;
  catalog = EMPTY_CATALOG;
  /** With those that are leaving. */
  statements: readonly Statement[] = [];
  readonly #row: ReturnType<typeof catalogRow>;
  readonly #environment: Environment;
  readonly #handles = new LRUCache<string, Program>({ max: MAX_PROGRAMS });
  #programs = new Map<string, GeneratedProgram>();
  #compiledOf = "";
  #readAtMs = -Infinity;
  /** Reads and writes take turns, so that an older state is never adopted over a newer one. */
  #turn: Promise<unknown> = Promise.resolve();

  constructor(rows: Rows, settings: CatalogSettings, environment: Environment) {
    this.settings = settings;
    this.#row = catalogRow(rows, settings.into);
    this.#environment = environment;
  }

  /** Undefined for a name that is not SQL's. */
  program(name: string): Program | undefined {
    const known = this.#handles.get(name);
    const id = known ? undefined : statementIdOf(name);
    if (id === undefined) return known;
    const sourceOf = (): string => this.#sourceOf(name, id);
    const current = (): GeneratedProgram | undefined => this.#programs.get(name);
    const handle = {
      name,
      get source() {
        return sourceOf();
      },
      get mustApply() {
        return current()?.mustApply ?? false;
      },
      get sums() {
        return current()?.sums;
      },
    };
    this.#handles.set(name, handle);
    return handle;
  }

  #sourceOf(name: string, id: number): string {
    if (this.settings.isShared && this.#environment.clock.elapsedMs() - this.#readAtMs > LEASE_MS)
      return LAPSED;
    return this.#programs.get(name)?.source ?? (id > this.catalog.edition ? UNKNOWN : DROPPED);
  }

  planOf(statements: readonly Statement[], catalog = this.catalog): Plan {
    const idOf = (name: string): number => catalog.entries.find((entry) => entry.name === name)?.id ?? 0;
    return planSql(statements, { ...this.settings, edition: catalog.edition, idOf });
  }

  /** Of the statements that are not leaving. */
  get plan(): Plan {
    const leaving = new Set(this.catalog.entries.filter((entry) => entry.leaving).map(({ name }) => name));
    return this.planOf(this.statements.filter(({ name }) => !leaving.has(name)));
  }

  refresh(): Promise<Failure | undefined> {
    return this.update(() => undefined);
  }

  /** Reads the catalog, and writes what `change` makes of it, if anything. After a lost race it does both again. */
  update(
    change: (catalog: Catalog) => Promise<Catalog | Failure | undefined> | Catalog | undefined,
  ): Promise<Failure | undefined> {
    const done = this.#turn.then(async () => {
      const { table, key } = this.#row;
      for (;;) {
        const askedAtMs = this.#environment.clock.elapsedMs();
        const row: Versioned<Catalog> | Failure | undefined = await table.read(key);
        const unread = row instanceof Failure ? row : this.#adopt(row?.state ?? EMPTY_CATALOG, askedAtMs);
        if (unread || row instanceof Failure) return unread;
        const next = await change(this.catalog);
        if (next === undefined || next instanceof Failure) return next;
        const outcome = await table.write(key, next, row);
        if (outcome.kind === "committed") return this.#adopt(next, askedAtMs);
        if ("failure" in outcome) return outcome.failure;
      }
    });
    this.#turn = done.catch(() => undefined);
    return done;
  }

  #adopt(catalog: Catalog, askedAtMs: number): Failure | undefined {
    const compiledOf = JSON.stringify([
      catalog.edition,
      catalog.entries.map(({ id, text, leaving }) => [id, text, leaving]),
    ]);
    const statements = compiledOf === this.#compiledOf ? this.statements : statementsOf(catalog);
    if (statements instanceof Failure) return statements;
    [this.catalog, this.statements, this.#readAtMs] = [catalog, statements, askedAtMs];
    if (compiledOf === this.#compiledOf) return undefined;
    this.#programs = new Map(
      generate(this.plan).flatMap(({ programs }) => programs.map((one) => [one.name, one])),
    );
    this.#compiledOf = compiledOf;
    return undefined;
  }

  /** Until every other process goes by the catalog as it is now, or has stopped running its programs. */
  async outlastLeases(signal: AbortSignal): Promise<void> {
    if (this.settings.isShared) await sleep(this.#environment.clock, LEASE_MS, signal);
  }
}
