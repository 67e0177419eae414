// Marks stop a second delivery only if it goes to the same document as the first, and a record that made no address
// has no mark at all. So a source's record is always decoded by the definition that first took it. A row for each
// generation of a partition divides its offsets into spans, each with its definition, up to the offset `reserved`.
// A tenure takes a record only once a write of its own to that row has covered it, even if the row did so already.
// So all who ever take an offset agree on its definition, and a tenure whose version of the row still stands knows
// that nobody else relies on what it has reserved: at a clean stop it gives back what it did not take.
// Only fetched offsets are reserved, so that a mended definition takes every record that was not yet in hand.
//
// A definition does not decide whether a route runs out of time. So the row also lists the records that were **given
// up** for a limit of Lua, before their dead letters are sent, and nobody applies those afterwards.

import { z } from "zod";
import { Failure, unavailable } from "../../model/failure.js";
import { retry } from "../../model/retry.js";
import { RowTable, type Versioned } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";
import type { Life } from "../supervision/life.js";
import type { RecordDecoder } from "../topics/consumed-topic.js";
import type { Definitions } from "./definitions.js";

const offset = z.int().nonnegative();

const reservedSchema = z.object({
  /** In offset order. Each reaches to the next, and the first also back to the start of the partition. */
  spans: z.array(z.object({ from: offset, definition: z.string(), since_ms: z.number() })),
  /** No record from this offset on has been taken. */
  reserved: offset,
  /** In offset order. */
  given_up: z.array(offset).optional(),
});

type Reserved = z.infer<typeof reservedSchema>;

/** So many that were given up may wait for their offset's commit. Older ones stay while there is room, for a rewind. */
const MAX_GIVEN_UP = 1000;

const NOTHING_RESERVED: Reserved = { spans: [], reserved: 0 };

/** The records below `end`, back to the range before, and their decoder. */
export interface DecodedRange {
  readonly end: number;
  readonly decoder: RecordDecoder;
}

export interface GivingUp {
  readonly offsets: readonly number[];
  /** They had so much time that no earlier tenure can have finished them. */
  readonly hadLong: boolean;
}

export interface ReservationParts {
  readonly rows: Rows;
  readonly definitions: Definitions;
  readonly markName: string;
  readonly life: Life;
  /** Aborts when the tenure ends. */
  readonly signal: AbortSignal;
  /** No record below it is still to be taken. */
  committedOffset(): number;
  /** More is reserved, or nothing is under way any longer. */
  wake(): void;
}

/** The offsets that one tenure may take. One write is under way at a time, and covers all that was asked before it. */
export class Reservation {
  readonly #parts: ReservationParts;
  readonly #table: RowTable<Reserved>;
  readonly #key: string;
  /** The row as our last write left it. */
  #held: Versioned<Reserved> | undefined;
  #inherited = 0;
  #ranges: readonly DecodedRange[] = [];
  #wanted = 0;
  #givenUp: ReadonlySet<number> = new Set();
  #givingUp: GivingUp | undefined;
  #givenBackFrom: number | undefined;
  #busy = false;
  #failure: Failure | undefined;

  constructor(parts: ReservationParts) {
    this.#parts = parts;
    this.#table = new RowTable(parts.rows, {
      table: "partitions",
      name: "The row",
      schemas: { 1: reservedSchema },
    });
    this.#key = `#spans/${parts.markName}`;
  }

  get busy(): boolean {
    return this.#busy;
  }

  get failure(): Failure | undefined {
    return this.#failure;
  }

  /** Others may have taken the offsets below it. */
  get inherited(): number {
    return this.#inherited;
  }

  /** Meanwhile `isGivenUp` may be behind the row, since a write whose answer was lost may have landed. */
  get isGivingUp(): boolean {
    return this.#givingUp !== undefined;
  }

  isGivenUp(offset: number): boolean {
    return this.#givenUp.has(offset);
  }

  /** Not while it `isGivingUp`. Ask again at each `wake`, until they are given up or turn out to be inherited. */
  giveUp(records: GivingUp): void {
    const [committed, first = 0] = [this.#parts.committedOffset(), records.offsets[0]];
    const earlier = [...this.#givenUp].filter((offset) => offset >= committed && offset < first);
    if (earlier.length >= MAX_GIVEN_UP) return;
    this.#givingUp = records;
    this.#work();
  }

  /** Undefined until the offset is reserved. */
  rangeAt(offset: number): DecodedRange | undefined {
    return this.#ranges.find(({ end }) => offset < end);
  }

  /** Asks for the offsets below `end`, which have been fetched. */
  cover(end: number): void {
    this.#wanted = Math.max(this.#wanted, end);
    if (this.#isShort) this.#work();
  }

  /** The tenure has taken nothing from this offset on, and will not. Should the write fail, they stay reserved. */
  giveBack(from: number): void {
    this.#givenBackFrom = from;
    this.#work();
  }

  get #isShort(): boolean {
    const ended = this.#givenBackFrom !== undefined || this.#parts.signal.aborted;
    return !ended && (this.#givingUp !== undefined || this.#wanted > (this.#ranges.at(-1)?.end ?? 0));
  }

  #work(): void {
    if (!this.#busy) this.#catchUp().catch(this.#parts.life.crash);
  }

  async #catchUp(): Promise<void> {
    const { life, signal } = this.#parts;
    this.#busy = true;
    while (this.#isShort) {
      await retry(life, () => this.#reserve(), {
        signal,
        onFailure: (failure) => ((this.#failure = failure), this.#isShort),
      });
      this.#failure = undefined;
      this.#parts.wake();
    }
    if (this.#givenBackFrom !== undefined && !signal.aborted) await this.#shrink(this.#givenBackFrom);
    this.#busy = false;
    this.#parts.wake();
  }

  async #reserve(): Promise<Failure | undefined> {
    const { definitions } = this.#parts;
    const last = (await definitions.storeOwn()) ?? this.#held ?? (await this.#table.read(this.#key));
    if (last instanceof Failure) return last;
    const before = last?.state ?? NOTHING_RESERVED;
    if (!this.#held) this.#inherited = before.reserved;
    const givingUp = this.#givingUp;
    const next = { ...this.#extended(before), given_up: this.#withGivenUp(before, givingUp) };
    const ranges = await this.#rangesOf(next);
    if (ranges instanceof Failure) return ranges;
    if (!this.#isShort) return undefined;
    this.#held = undefined;
    const saved = await this.#table.save(this.#key, next, last);
    if (saved instanceof Failure) return unavailable(`The offsets could not be reserved. ${saved.message}`);
    this.#held = saved;
    this.#ranges = ranges;
    this.#givenUp = new Set(next.given_up);
    if (givingUp) this.#givingUp = undefined;
    return undefined;
  }

  #withGivenUp({ given_up: listed }: Reserved, more: GivingUp | undefined): number[] | undefined {
    if (!more) return listed;
    const added = more.offsets.filter((offset) => more.hadLong || offset >= this.#inherited);
    const all = [...new Set([...(listed ?? []), ...added])].sort((a, b) => a - b);
    const committed = this.#parts.committedOffset();
    return all.filter((offset, index) => offset >= committed || index >= all.length - MAX_GIVEN_UP);
  }

  #extended({ spans, reserved }: Reserved): Reserved {
    const { definitions, life } = this.#parts;
    const nowMs = life.clock.nowMs();
    const committed = this.#parts.committedOffset();
    const oldestNeeded = spans.findLastIndex(
      ({ from, since_ms }) => from <= committed && nowMs - since_ms > definitions.retentionMs,
    );
    const kept = spans.slice(Math.max(0, oldestNeeded));
    if (this.#wanted > reserved && kept.at(-1)?.definition !== definitions.id)
      kept.push({ from: reserved, definition: definitions.id, since_ms: nowMs });
    return { spans: kept, reserved: Math.max(reserved, this.#wanted) };
  }

  async #rangesOf({ spans, reserved }: Reserved): Promise<DecodedRange[] | Failure> {
    const ranges: DecodedRange[] = [];
    for (const [index, { definition }] of spans.entries()) {
      const end = spans[index + 1]?.from ?? reserved;
      if (end <= this.#parts.committedOffset()) continue;
      const decoder = await this.#parts.definitions.decoderOf(definition);
      if (decoder instanceof Failure) return decoder;
      ranges.push({ end, decoder });
    }
    return ranges;
  }

  async #shrink(untaken: number): Promise<void> {
    const held = this.#held;
    const reserved = Math.max(untaken, this.#inherited);
    if (!held || reserved >= held.state.reserved) return;
    const spans = held.state.spans.filter(({ from }) => from < reserved);
    await this.#table.write(this.#key, { ...held.state, spans, reserved }, held);
  }
}
