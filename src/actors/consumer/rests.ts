// A pause is only an order, and a partition's holder still finishes what it has in flight. Once it has, it notes the
// edition of the switch that it obeys. Any later holder reads the switch before it takes a record, so from that note
// until the source is resumed, nobody works on the partition.

import { z } from "zod";
import { Failure } from "../../model/failure.js";
import { RowTable } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";

const ROWS_PER_PAGE = 500;

const restSchema = z.object({ edition: z.int() });

/** Which of a source's partitions have come to rest. */
export class Rests {
  readonly #table: RowTable<z.infer<typeof restSchema>>;
  readonly #prefix: string;

  constructor(rows: Rows, source: string) {
    this.#table = new RowTable(rows, { table: "partitions", name: "The row", schemas: { 1: restSchema } });
    this.#prefix = `#rests/${source}/`;
  }

  async note(partition: number, edition: number): Promise<Failure | undefined> {
    const key = this.#prefix + partition;
    const row = await this.#table.read(key);
    if (row instanceof Failure) return row;
    if (row && row.state.edition >= edition) return undefined;
    const saved = await this.#table.save(key, { edition }, row);
    return saved instanceof Failure ? saved : undefined;
  }

  /** Whether every partition rests under that edition. */
  async all(partitions: number, edition: number): Promise<boolean | Failure> {
    const resting = new Set<string>();
    for await (const page of this.#table.list(this.#prefix, ROWS_PER_PAGE)) {
      if (page instanceof Failure) return page;
      for (const { key, state } of page) {
        if (state instanceof Failure) return state;
        if (state.edition === edition) resting.add(key);
      }
    }
    return Array.from({ length: partitions }).every((_, partition) => resting.has(this.#prefix + partition));
  }
}
