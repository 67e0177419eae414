// The effects of a commit must happen exactly if it lands, and no Store writes a document and a row in one step. So the
// effects go first, into an **entry** of a journal row, and the commit stores that row's id in the document's marks.
// Whoever filed the entry then closes the row: entries that missed are dropped, and those that landed are cleared for
// the relay. If the filer dies, the document still says which row it went with, and each entry says which row came
// before it, so the relay can tell (`settle-row.ts`). An entry in doubt therefore never times out.
//
// A document's entries all lie in the rows of one relay, and a row's stamp is higher than that of every row which one
// of its entries follows. So key order is each document's order, whatever the processes' clocks say.

import { z } from "zod";
import type { RowId } from "../../model/agenda.js";
import type { Outgoing } from "../../model/effects.js";
import type { Failure } from "../../model/failure.js";
import type { RowBatching } from "../../storage/batcher.js";
import { type Listed, RowTable } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";

const PREFIX = "journal/";
const RELAY_DIGITS = 6;
const STAMP_DIGITS = 9;
/** A row may hold megabytes, so pages start short and grow while rows are small. */
const PAGE_ROWS = { first: 16, most: 200 };
const PAGE_ITEMS = 20_000;

const idSchema = z.object({ stamp: z.int(), nonce: z.int() });

const itemSchema: z.ZodType<Outgoing> = z.union([
  z.tuple([z.literal("message"), z.string(), z.int(), z.string(), z.string()]),
  z.tuple([
    z.literal("event"),
    z.string(),
    z.string().nullable(),
    z.string().nullable(),
    z.array(z.tuple([z.string(), z.string()])),
    z.number().optional(),
  ]),
  z.tuple([z.literal("wake"), z.string(), z.number(), z.boolean()]),
]);

const entrySchema = z.object({
  uri: z.string(),
  after: idSchema.optional(),
  /** Its commit was sent, and the filer never learned what became of it. */
  doubt: z.literal(true).optional(),
  items: z.array(itemSchema).readonly(),
});

const rowSchema = z.object({
  /** Its commits may still be on their way, so every entry is in doubt. */
  open: z.literal(true).optional(),
  entries: z.array(entrySchema),
});

export type Entry = z.infer<typeof entrySchema>;
export type JournalRow = z.infer<typeof rowSchema>;

export function isSettled({ open, entries }: JournalRow): boolean {
  return !open && !entries.some(({ doubt }) => doubt);
}

export function itemCount({ entries }: JournalRow): number {
  return entries.reduce((sum, { items }) => sum + items.length, 0);
}

/** The most hops of any message in it; 0 with none. */
export function deepestHop({ entries }: JournalRow): number {
  let deepest = 0;
  for (const { items } of entries)
    for (const item of items) if (item[0] === "message") deepest = Math.max(deepest, item[2]);
  return deepest;
}

export function relayPrefix(relay: number): string {
  return `${PREFIX}${String(relay).padStart(RELAY_DIGITS, "0")}/`;
}

export function rowKey(relay: number, { stamp, nonce }: RowId): string {
  return `${relayPrefix(relay)}${stamp.toString(36).padStart(STAMP_DIGITS, "0")}.${nonce.toString(36)}`;
}

export function parseRowKey(key: string): RowId & { readonly relay: number } {
  const [, relay = "", stamp = "", nonce = ""] = key.split(/[/.]/);
  return { relay: Number(relay), stamp: parseInt(stamp, 36), nonce: parseInt(nonce, 36) };
}

export class Journal {
  readonly table: RowTable<JournalRow>;
  readonly rows: Rows;

  constructor(rows: Rows, batching?: RowBatching) {
    this.rows = rows;
    this.table = new RowTable(
      rows,
      { table: "effects", name: "The journal's row", schemas: { 1: rowSchema } },
      batching,
    );
  }

  /** One call. With no relay, it is over the rows of all. */
  async page(
    relay: number | undefined,
    size: number,
    after?: string,
  ): Promise<Listed<JournalRow>[] | Failure> {
    const { value } = await this.table
      .list(relay === undefined ? PREFIX : relayPrefix(relay), size, after)
      .next();
    return value ?? [];
  }

  /** A Failure is the last item. */
  async *all(relay?: number): AsyncGenerator<Listed<JournalRow> | Failure, void, undefined> {
    for (let size = PAGE_ROWS.first, after: string | undefined; ;) {
      const page = await this.page(relay, size, after);
      if (!Array.isArray(page)) return yield page;
      yield* page;
      if (page.length < size) return;
      after = page.at(-1)?.key;
      size = nextPageSize(page);
    }
  }
}

/** How many rows to ask for, after a page of these. */
export function nextPageSize(page: readonly Listed<JournalRow>[]): number {
  if (page.length === 0) return PAGE_ROWS.first;
  const items = page.reduce((sum, { state }) => sum + ("entries" in state ? itemCount(state) : 1), 1);
  return Math.max(
    2,
    Math.min(PAGE_ROWS.most, 4 * Math.max(page.length, 4), Math.floor((PAGE_ITEMS * page.length) / items)),
  );
}
