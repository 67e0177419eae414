// Keeps one process's catalog fresh, and fills what was added later than its input.
//
// A view is filled by sending each stored row a Merge that gives it to the views which have nothing of it. A row that
// changes meanwhile gives itself, so each is given once however the two cross, and a page may be sent any number of
// times. The place is kept in the catalog, and any worker goes on from it.

import { flushDeeply } from "../../actors/effects/deep-flush.js";
import type { StoreEffects } from "../../actors/effects/store-effects.js";
import type { Feed } from "../../actors/feeds/feed.js";
import { type Chore, chore } from "../../actors/supervision/supervised.js";
import { Vigil } from "../../actors/topics/vigil.js";
import { type Address, addressOf } from "../../model/address.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { type Environment, sleep } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import type { Merge } from "../../model/operation.js";
import { isStream, kindOf } from "../check/statements.js";
import { type Planned, plannedOf, programName, receiverOf } from "../plan.js";
import { type Entry, type Fill, isTotal, withEntries } from "./catalog.js";
import { LEASE_MS, type LiveCatalog, POLL_MS } from "./live-catalog.js";
import { applyAll, applyToPage, pathOf, type Step, untilDone, type Walked } from "./pages.js";

const LOG_EVERY_MS = 10_000;

export interface RunnerParts extends Walked {
  readonly catalog: LiveCatalog;
  readonly effects: StoreEffects;
  readonly feeds: readonly Feed[];
  /** The numbers of the statements that this process was started with. */
  readonly ownIds: ReadonlySet<number>;
  readonly environment: Environment;
}

export interface StatementReport {
  readonly name: string;
  readonly kind: string;
  /** `live`, `filling`, `leaving`, or `left` for one that is stored and not in this process's file. */
  readonly state: string;
  readonly collection: string | undefined;
  /** Of a fill, so far. */
  readonly rows: number | undefined;
  /** What a fill in this process waits for. */
  readonly waitsFor: string | undefined;
}

export class SqlRunner {
  readonly parts: RunnerParts;
  readonly #poller: Chore;
  readonly #filler: Chore;
  #filling: { readonly id: number; readonly vigil: Vigil } | undefined;

  constructor(parts: RunnerParts) {
    const identity = { kind: "sql", fields: { store: parts.store.name }, environment: parts.environment };
    this.parts = parts;
    this.#poller = chore(identity, (signal) => this.#poll(signal));
    this.#filler = chore(identity, (signal) => this.#fillAll(signal));
  }

  start(fills: boolean): void {
    this.#poller.start();
    if (fills) this.#filler.start();
  }

  async stopFilling(): Promise<void> {
    await this.#filler.stop();
  }

  /** Last, since no SQL program runs without it. */
  async stop(): Promise<void> {
    await this.#poller.stop();
  }

  report(): StatementReport[] {
    const { catalog, ownIds } = this.parts;
    const plan = catalog.planOf(catalog.statements);
    return catalog.catalog.entries.map(({ name, id, fill, leaving }) => {
      const { statement, path } = plannedOf(plan, name);
      const vigil = this.#filling?.id === id ? this.#filling.vigil : undefined;
      return {
        name,
        kind: kindOf(statement),
        state: leaving ? "leaving" : !ownIds.has(id) ? "left" : fill ? "filling" : "live",
        collection: path,
        rows: fill?.rows,
        waitsFor: vigil && [vigil.waitsFor, vigil.failure?.message].filter(Boolean).join(": "),
      };
    });
  }

  /** False when the vigil has ended. */
  untilFilled(vigil: Vigil): Promise<boolean> {
    return untilDone(vigil, "SQL statements to be filled", async () => {
      const entry = this.#nextFill();
      if (!entry) return undefined;
      const cause = this.#filling?.vigil.failure?.message ?? "";
      return unavailable(`${entry.name} has had ${entry.fill?.rows} rows. ${cause}`.trim());
    });
  }

  #nextFill(): Entry | undefined {
    const { catalog, ownIds } = this.parts;
    return catalog.catalog.entries.find(({ id, fill, leaving }) => fill && !leaving && ownIds.has(id));
  }

  /**
   * A process without a sink notes no change for it. So while it runs it keeps the sink's fill from starting, and that
   * fill then emits what was missed.
   */
  async #poll(signal: AbortSignal): Promise<void> {
    const { catalog, ownIds, environment } = this.parts;
    const refill = (entry: Entry): Entry => {
      const sink = catalog.statements.find(({ name }) => name === entry.name);
      if (sink?.kind !== "sink" || ownIds.has(entry.id) || entry.leaving) return entry;
      if (catalog.statements.some((input) => input.name === sink.select.from && isStream(input)))
        return entry;
      return { ...entry, fill: { inputs: [sink.select.from], rows: 0, round: (entry.fill?.round ?? 0) + 1 } };
    };
    while (!signal.aborted) {
      const failure = await catalog.update((now) =>
        now.entries.some((entry) => refill(entry) !== entry) ? withEntries(now, refill) : undefined,
      );
      if (!failure && !catalog.settings.isShared) return;
      await sleep(environment.clock, POLL_MS, signal);
    }
  }

  async #fillAll(signal: AbortSignal): Promise<void> {
    const { catalog, environment } = this.parts;
    const { clock } = environment;
    /** When this process first saw each round of each fill. */
    let seenAtMs = new Map<string, number>();
    const roundOf = ({ id, fill }: Entry): string => `${id}/${fill?.round}`;
    while (!signal.aborted) {
      const rounds = catalog.catalog.entries.filter(({ fill }) => fill).map(roundOf);
      seenAtMs = new Map(rounds.map((round) => [round, seenAtMs.get(round) ?? clock.elapsedMs()]));
      const entry = this.#nextFill();
      if (!entry && !catalog.settings.isShared) return;
      const mustWait = entry && catalog.settings.isShared && entry.fill?.inputs.length !== 0;
      const waitMs = mustWait ? (seenAtMs.get(roundOf(entry)) ?? 0) + LEASE_MS - clock.elapsedMs() : 0;
      if (!entry || waitMs > 0) {
        await sleep(clock, entry ? Math.min(waitMs, POLL_MS) : POLL_MS, signal);
        continue;
      }
      const vigil = new Vigil(clock, signal);
      this.#filling = { id: entry.id, vigil };
      // Whoever loses a race for the next page leaves the fill to the winner for a while.
      if (!(await this.#fill(entry, vigil))) seenAtMs.delete(roundOf(entry));
      this.#filling = undefined;
    }
  }

  async #fill({ name, id, fill: first }: Entry, vigil: Vigil): Promise<boolean> {
    const { catalog, effects, environment } = this.parts;
    const planned = plannedOf(catalog.plan, name);
    if (!(await untilDone(vigil, "its first row", () => this.#seed(planned)))) return false;
    // What other processes began by the catalog as it was must end first.
    const isRaced = catalog.settings.isShared && first?.inputs.length !== 0 && first?.rows === 0;
    if (isRaced && !(await flushDeeply(effects, vigil))) return false;

    let loggedAtMs = -Infinity;
    for (let fill = first; fill;) {
      const before: Fill = fill;
      const step = await vigil.until(`the rows of ${before.inputs[0]}`, () => this.#step(planned, before));
      if (!step) return false;
      const inputs = before.inputs.slice(step.cursor === undefined ? 1 : 0);
      const rows = before.rows + step.documents;
      fill = inputs.length > 0 ? { ...before, inputs, rows, cursor: step.cursor } : undefined;
      if (!(await this.#save(id, before, fill, vigil))) return false;
      if (!fill && first?.inputs.length) environment.logger.info({ statement: name, rows }, "Filled");
      if (!fill || vigil.clock.elapsedMs() - loggedAtMs < LOG_EVERY_MS) continue;
      loggedAtMs = vigil.clock.elapsedMs();
      environment.logger.info({ statement: name, rows }, "Filling");
    }
    return true;
  }

  async #save(id: number, before: Fill, fill: Fill | undefined, vigil: Vigil): Promise<boolean> {
    const place = (of: Fill | undefined): string =>
      JSON.stringify([of?.round, of?.inputs, of?.cursor, of?.rows]);
    let isOurs = false;
    const saved = await untilDone(vigil, "the catalog", () =>
      this.parts.catalog.update((now) => {
        const entry = now.entries.find((one) => one.id === id && !one.leaving);
        isOurs = entry !== undefined && place(entry.fill) === place(before);
        return isOurs ? withEntries(now, (one) => (one === entry ? { ...one, fill } : one)) : undefined;
      }),
    );
    return saved && isOurs;
  }

  /** An empty delta makes the row of an aggregate that has no `group by`. */
  #seed({ branches }: Planned): Promise<Failure | undefined> {
    const { catalog, store } = this.parts;
    const seeds = branches
      .filter(({ select }) => isTotal(select))
      .map((branch) => {
        const { path, program } = receiverOf(catalog.plan, branch);
        const key = { kind: "string", text: `[${branch.number ?? ""}]` } as const;
        return this.#merging(program, '{"rows":0}')(addressOf(store.name, pathOf(path).path, key));
      });
    return applyAll(store, seeds);
  }

  async #step({ statement }: Planned, { inputs: [input], cursor }: Fill): Promise<Step | Failure> {
    const planned = input === undefined ? undefined : this.parts.catalog.plan.statements.get(input);
    if (planned?.path === undefined) return { documents: 0, cursor: undefined };
    if (statement.kind === "view")
      return applyToPage(this.parts, planned.path, cursor, this.#merging(programName(planned, "fill"), "{}"));
    const feed = this.parts.feeds.find(({ name }) => name === statement.name);
    invariant(feed, "a sink that this process was started with has a feed");
    // A feed keeps its own place, so the cursor only counts.
    const progress = await feed.backfill(cursor === undefined);
    if (progress instanceof Failure) return progress;
    const documents = progress.listed - Number(cursor ?? 0);
    return { documents, cursor: progress.done ? undefined : String(progress.listed) };
  }

  #merging(name: string, json: string): (address: Address) => Merge {
    const { catalog, store } = this.parts;
    const [program, document] = [catalog.program(name), documentFromJson(json, store.rules.dialect)];
    invariant(program && !(document instanceof Failure), "a fill's Merge is well formed");
    return (address) => ({ action: "merge", address, program, document, returnDocument: false });
  }
}
