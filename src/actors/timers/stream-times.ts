import { z } from "zod";
import { Failure } from "../../model/failure.js";
import { RowTable } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";

const timeSchema = z.object({ time_ms: z.number() });

/** One Store's stored stream times: its Log's, and that of each source whose timers it holds. They only rise. */
export class StreamTimes {
  readonly #table: RowTable<z.infer<typeof timeSchema>>;

  constructor(rows: Rows) {
    this.#table = new RowTable(rows, {
      table: "effects",
      name: "The stream time",
      schemas: { 1: timeSchema },
    });
  }

  /** -Infinity until it has first been raised. */
  async read(clock: string): Promise<number | Failure> {
    const row = await this.#table.read(keyOf(clock));
    return row instanceof Failure ? row : (row?.state.time_ms ?? -Infinity);
  }

  /** Losing a race to another sweep is no failure: that one has raised it too. */
  async raise(clock: string, timeMs: number): Promise<Failure | undefined> {
    const row = await this.#table.read(keyOf(clock));
    if (row instanceof Failure) return row;
    if (timeMs <= (row?.state.time_ms ?? -Infinity)) return undefined;
    const outcome = await this.#table.write(keyOf(clock), { time_ms: timeMs }, row);
    return "failure" in outcome ? outcome.failure : undefined;
  }
}

function keyOf(clock: string): string {
  return `time/${clock}`;
}
