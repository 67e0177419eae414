import { LRUCache } from "lru-cache";
import { z } from "zod";
import { Failure, invalid, unavailable } from "../../model/failure.js";
import { encodeRow, type RowFormat, RowTable } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";
import type { RecordDecoder } from "../topics/consumed-topic.js";
import { digestOf } from "../topics/digest.js";

const CACHED_DECODERS = 16;

/** How a source's decoder is kept in the Store, and made again by a process that has another configuration. */
export interface DecoderRecipe {
  /** All that decides what this process makes of a record, as plain data with no secret. */
  readonly definition: object;
  /** How long a definition goes on holding for its offsets once another has followed it. */
  readonly retentionMs: number;
  /** The decoder of a definition that any process stored. */
  build(definition: unknown): Promise<RecordDecoder | Failure>;
}

const FORMAT: RowFormat<{ definition: unknown }> = {
  table: "partitions",
  name: "The definition",
  schemas: { 1: z.object({ definition: z.unknown() }) },
};

/** No topic's name has a `#`, so these keys stand apart from the partitions' own. */
const keyOf = (id: string): string => `#definitions/${id}`;

/** The definitions of one source. Each is a row that is named by its content, and so never changes. */
export class Definitions {
  /** Of this process's own. */
  readonly id: string;
  readonly retentionMs: number;
  readonly #rows: Rows;
  readonly #recipe: DecoderRecipe;
  readonly #own: RecordDecoder;
  readonly #others = new LRUCache<string, RecordDecoder>({ max: CACHED_DECODERS });
  #stored: Promise<Failure | undefined> | undefined;

  constructor(rows: Rows, recipe: DecoderRecipe, own: RecordDecoder) {
    this.id = digestOf([JSON.stringify(recipe.definition)], 22);
    this.retentionMs = recipe.retentionMs;
    this.#rows = rows;
    this.#recipe = recipe;
    this.#own = own;
  }

  /** Call it before anything names `id`. */
  storeOwn(): Promise<Failure | undefined> {
    return (this.#stored ??= this.#write());
  }

  async decoderOf(id: string): Promise<RecordDecoder | Failure> {
    const known = id === this.id ? this.#own : this.#others.get(id);
    if (known) return known;
    const row = await new RowTable(this.#rows, FORMAT).read(keyOf(id));
    if (row instanceof Failure) return row;
    const decoder = row ? await this.#recipe.build(row.state.definition) : invalid("Its row is missing.");
    if (decoder instanceof Failure) {
      return invalid(
        `These records were first taken under definition ${id}, which this process cannot use. ` +
          `${decoder.message} Run the version and configuration that took them until they are resolved.`,
      );
    }
    this.#others.set(id, decoder);
    return decoder;
  }

  async #write(): Promise<Failure | undefined> {
    const value = encodeRow(FORMAT, { definition: this.#recipe.definition });
    const [outcome] = await this.#rows.write(FORMAT.table, [{ key: keyOf(this.id), value, expect: "any" }]);
    if (outcome?.kind === "committed") return undefined;
    this.#stored = undefined;
    return outcome && "failure" in outcome ? outcome.failure : unavailable("The definition was not stored.");
  }
}
