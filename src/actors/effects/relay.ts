// A relay passes the settled rows of its part of the journal on, as a writer does its batches: it reserves a numbered
// batch that lists the rows, appends their records with a tag each, and removes the rows. A successor finishes the
// batch that it finds, appending only what the topics lack. Nothing relies on there being one relay at a time. The
// reservation is a conditional write, so a batch's number has one content, and a receiver's mark turns away the copies
// that a frozen predecessor may still append.
//
// A listing is no snapshot: it may show a document's later row and miss its earlier one, if both were written while it
// ran. So a row is taken only if it was known to exist before the listing began.

import { type Environment, sleep } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { backoffMs } from "../../model/retry.js";
import { type Listed, removeRows, type RowTable, type Versioned } from "../../storage/row-table.js";
import type { StorePort } from "../ports/store-port.js";
import { Bell } from "../supervision/bell.js";
import type { WakeRows } from "../timers/wake-rows.js";
import type { BatchAppender } from "../topics/batch-appender.js";
import { deepestHop, isSettled, itemCount, type Journal, type JournalRow, nextPageSize } from "./journal.js";
import type { Layout } from "./layout.js";
import { type Leg, NEW_RELAY, relayKey, type RelayState, relayTable, withDepth } from "./relay-row.js";
import { settleRow } from "./settle-row.js";
import { Shipment } from "./shipment.js";

const ITEMS_PER_BATCH = 20_000;
/** While another process's row is open, the relay looks again this often. */
const OPEN_POLL_MS = { first: 2, most: 100 };
const MAX_KNOWN_ROWS = 2000;

/** A topic that effects go to. */
export interface Destination {
  partitions(): Promise<number | Failure>;
  readonly appender: Pick<BatchAppender, "starts" | "append">;
}

export interface RelayParts {
  readonly store: StorePort;
  readonly journal: Journal;
  readonly wakes: WakeRows;
  readonly layout: Layout;
  readonly environment: Environment;
  /** How long another process may keep a row open before its commits are fenced. */
  readonly graceMs: number;
  destination(leg: string): Destination | Failure;
  isClosing(key: string): boolean;
  passedOn(shipment: Shipment, items: number): void;
}

export interface RelayReport {
  readonly relay: number;
  readonly state: string;
  readonly sequence: number | undefined;
  /** How long the present failures have lasted. */
  readonly blockedMs: number;
  readonly failure: Failure | undefined;
}

interface Taken extends Versioned<JournalRow> {
  readonly key: string;
}

type Step = "passed" | "waiting" | "empty";

export class Relay {
  readonly #parts: RelayParts;
  readonly #index: number;
  readonly #table: RowTable<RelayState>;
  readonly #bell: Bell;
  /** Undefined until this relay has written its row, and finished the batch that it found there. */
  #held: Versioned<RelayState> | undefined;
  /** Rows that exist, and since when this relay has known it. */
  #known = new Map<string, number>();
  #pageSize = nextPageSize([]);
  #state: "starting" | "idle" | "waiting" | "relaying" | "blocked" = "starting";
  #blocked: { readonly failure: Failure; readonly sinceMs: number } | undefined;

  constructor(parts: RelayParts, index: number) {
    this.#parts = parts;
    this.#index = index;
    this.#table = relayTable(parts.journal.rows);
    this.#bell = new Bell(parts.environment.clock);
  }

  /** This process has written that row. */
  knowOf(key: string): void {
    if (this.#known.size < MAX_KNOWN_ROWS) this.#known.set(key, this.#parts.environment.clock.elapsedMs());
  }

  /** There may be work. */
  ring(): void {
    this.#bell.ring();
  }

  report(): RelayReport {
    const { failure, sinceMs } = this.#blocked ?? {};
    const blockedMs =
      sinceMs === undefined ? 0 : Math.round(this.#parts.environment.clock.elapsedMs() - sinceMs);
    return {
      relay: this.#index,
      state: this.#state,
      sequence: this.#held?.state.sequence,
      blockedMs,
      failure,
    };
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, random } = this.#parts.environment;
    this.#held = undefined;
    for (let failures = 0, polls = 0; !signal.aborted;) {
      this.#bell.reset();
      const step = await this.#step();
      if (step instanceof Failure) {
        this.#blocked = { failure: step, sinceMs: this.#blocked?.sinceMs ?? clock.elapsedMs() };
        this.#state = "blocked";
        await sleep(clock, backoffMs(random, ++failures), signal);
        continue;
      }
      failures = 0;
      this.#blocked = undefined;
      polls = step === "waiting" ? polls + 1 : 0;
      if (step === "passed") continue;
      this.#state = step === "empty" ? "idle" : "waiting";
      const pollMs = Math.min(OPEN_POLL_MS.most, OPEN_POLL_MS.first * polls);
      await this.#bell.wait(step === "empty" ? undefined : pollMs, signal);
    }
  }

  async #step(): Promise<Step | Failure> {
    const held = this.#held ?? (await this.#takeOver());
    if (held instanceof Failure) return held;
    this.#held = held;
    const { taken, rest } = await this.#nextRows();
    if (taken.length === 0) return rest;
    this.#state = "relaying";
    const passed = await this.#passOn(taken, held);
    this.#held = passed instanceof Failure ? undefined : passed;
    return passed instanceof Failure ? passed : "passed";
  }

  /** The write confirms what was read, which a search Store could otherwise still undo. */
  async #takeOver(): Promise<Versioned<RelayState> | Failure> {
    const { store, journal } = this.#parts;
    const found = await this.#table.read(relayKey(this.#index));
    if (found instanceof Failure) return found;
    const held = await this.#table.save(relayKey(this.#index), found?.state ?? NEW_RELAY, found);
    if (held instanceof Failure) return held;
    const rows: JournalRow[] = [];
    for (const key of held.state.rows) {
      const row = await journal.table.read(key);
      if (!row) return (await this.#remove(held.state.rows)) ?? held;
      const settled =
        row instanceof Failure || isSettled(row.state) ? row : await settleRow(store, journal, key, row);
      if (settled instanceof Failure) return settled;
      rows.push(settled.state);
    }
    return (await this.#ship(new Shipment(rows), rows, held.state, true)) ?? held;
  }

  /** The settled rows at the front, but for those that must follow an unsettled one. `rest` tells of the others. */
  async #nextRows(): Promise<{ taken: Taken[]; rest: Step | Failure }> {
    const { journal, environment } = this.#parts;
    const knownBefore = this.#known;
    this.#known = new Map();
    const page = await journal.page(this.#index, this.#pageSize);
    const nowMs = environment.clock.elapsedMs();
    if (page instanceof Failure) {
      this.#known = knownBefore;
      return { taken: [], rest: page };
    }
    for (const { key } of page) this.#known.set(key, knownBefore.get(key) ?? nowMs);
    const lastKey = page.length === this.#pageSize ? page.at(-1)?.key : undefined;
    for (const [key, sinceMs] of knownBefore)
      if (lastKey !== undefined && key > lastKey) this.#known.set(key, sinceMs);
    this.#pageSize = nextPageSize(page);

    const taken: Taken[] = [];
    const heldUp = new Set<string>();
    let blocked: Failure | undefined;
    let items = 0;
    for (const listed of page) {
      const { key, state } = listed;
      const knownSinceMs = knownBefore.get(key);
      if (state instanceof Failure) return { taken, rest: state };
      if (knownSinceMs === undefined) return { taken, rest: blocked ?? "passed" };
      const row = await this.#settled({ ...listed, state }, nowMs - knownSinceMs);
      const mayGo = row && !(row instanceof Failure) && !row.state.entries.some(({ uri }) => heldUp.has(uri));
      if (mayGo) {
        taken.push({ ...row, key });
        if ((items += itemCount(row.state)) >= ITEMS_PER_BATCH) break;
      } else {
        for (const { uri } of state.entries) heldUp.add(uri);
        blocked ??= row instanceof Failure ? row : undefined;
      }
    }
    return { taken, rest: blocked ?? (heldUp.size > 0 ? "waiting" : "empty") };
  }

  /** Undefined while its filer may still close it. */
  async #settled(
    row: Listed<JournalRow> & Taken,
    knownForMs: number,
  ): Promise<Versioned<JournalRow> | undefined | Failure> {
    const { store, journal, graceMs } = this.#parts;
    if (isSettled(row.state)) return row;
    if (row.state.open && (knownForMs < graceMs || this.#parts.isClosing(row.key))) return undefined;
    const settled = await settleRow(store, journal, row.key, row);
    if (!(settled instanceof Failure)) return settled;
    return unavailable(`It is not yet known whether some commits have landed. ${settled.message}`);
  }

  async #passOn(
    taken: readonly Taken[],
    held: Versioned<RelayState>,
  ): Promise<Versioned<RelayState> | Failure> {
    const rows = taken.map(({ state }) => state);
    const shipment = new Shipment(rows);
    const sequence = held.state.sequence + 1;
    const legs: Record<string, Leg> = {};
    for (const leg of shipment.legs) {
      const planned = await this.#plan(shipment, leg, sequence);
      if (planned instanceof Failure) return planned;
      legs[leg] = planned;
    }
    const batch: RelayState = {
      sequence,
      rows: taken.map(({ key }) => key),
      legs,
      depths: withDepth(held.state.depths, Math.max(...rows.map(deepestHop)), sequence),
      stores: [...new Set([...held.state.stores, ...shipment.stores])],
    };
    const reserved = await this.#table.save(relayKey(this.#index), batch, held);
    return reserved instanceof Failure
      ? reserved
      : ((await this.#ship(shipment, rows, batch, false)) ?? reserved);
  }

  async #plan(shipment: Shipment, leg: string, sequence: number): Promise<Leg | Failure> {
    const destination = this.#parts.destination(leg);
    if (destination instanceof Failure) return destination;
    const partitions = await destination.partitions();
    if (partitions instanceof Failure) return partitions;
    const from = await destination.appender.starts(
      shipment.tagged(leg, partitions, this.#name, sequence).records,
    );
    return from instanceof Failure ? from : { partitions, from };
  }

  async #ship(
    shipment: Shipment,
    rows: readonly JournalRow[],
    batch: RelayState,
    resend: boolean,
  ): Promise<Failure | undefined> {
    const { sequence } = batch;
    const append = async ([leg, { partitions, from }]: [string, Leg]): Promise<unknown> => {
      const destination = this.#parts.destination(leg);
      if (destination instanceof Failure) return destination;
      // The topic is made again if it has gone.
      const opened = resend ? await destination.partitions() : undefined;
      if (opened instanceof Failure) return opened;
      return destination.appender.append(
        shipment.tagged(leg, partitions, this.#name, sequence),
        from,
        resend,
      );
    };
    const outcomes = await Promise.all([
      ...Object.entries(batch.legs).map(append),
      this.#parts.wakes.file(shipment.wakes, `${this.#index}.${sequence}`),
    ]);
    const failure =
      outcomes.find((outcome) => outcome instanceof Failure) ?? (await this.#remove(batch.rows));
    if (!failure)
      this.#parts.passedOn(
        shipment,
        rows.reduce((sum, row) => sum + itemCount(row), 0),
      );
    return failure;
  }

  /** A row's name is never used again, so no condition is needed. */
  #remove(keys: readonly string[]): Promise<Failure | undefined> {
    return removeRows(this.#parts.journal.rows, "effects", keys);
  }

  get #name(): string {
    return `~${this.#parts.layout.id}.${this.#index}`;
  }
}
