import { z } from "zod";
import type { Clock } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { RowTable } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";

const RECENT_MS = 1000;
const BEING_READ = unavailable("it waits for the stream time to be read");

const timeSchema = z.object({ time_ms: z.number() });

/** One Store's stored stream times: its Log's, and that of each source whose timers it holds. They only rise. */
export class StreamTimes {
  readonly #table: RowTable<z.infer<typeof timeSchema>>;
  readonly #seen = new Map<string, { timeMs: number; askedAtMs: number }>();
  readonly #reading = new Set<string>();
  readonly #clock: Clock;

  constructor(rows: Rows, clock: Clock) {
    this.#clock = clock;
    this.#table = new RowTable(rows, {
      table: "effects",
      name: "The stream time",
      schemas: { 1: timeSchema },
    });
  }

  /** -Infinity until it has first been raised. */
  async read(clock: string): Promise<number | Failure> {
    const askedAtMs = this.#clock.elapsedMs();
    const row = await this.#table.read(keyOf(clock));
    return row instanceof Failure ? row : this.#see(clock, row?.state.time_ms ?? -Infinity, askedAtMs);
  }

  /** For a program, which cannot wait for a read. While programs ask, it is read often enough that they need not. */
  recent(clock: string): number | Failure {
    const { timeMs = -Infinity, askedAtMs = -Infinity } = this.#seen.get(clock) ?? {};
    const ageMs = this.#clock.elapsedMs() - askedAtMs;
    if (ageMs > RECENT_MS / 2 && !this.#reading.has(clock)) {
      this.#reading.add(clock);
      void this.read(clock).finally(() => this.#reading.delete(clock));
    }
    return ageMs > RECENT_MS ? BEING_READ : timeMs;
  }

  #see(clock: string, timeMs: number, askedAtMs: number): number {
    const latestMs = Math.max(timeMs, this.#seen.get(clock)?.timeMs ?? timeMs);
    this.#seen.set(clock, { timeMs: latestMs, askedAtMs });
    return latestMs;
  }

  /** Losing a race to another sweep is no failure: that one has raised it too. */
  async raise(clock: string, timeMs: number): Promise<Failure | undefined> {
    const row = await this.#table.read(keyOf(clock));
    if (row instanceof Failure) return row;
    if (timeMs <= (row?.state.time_ms ?? -Infinity)) return undefined;
    const outcome = await this.#table.write(keyOf(clock), { time_ms: timeMs }, row);
    if (outcome.kind === "committed") this.#see(clock, timeMs, this.#clock.elapsedMs());
    return "failure" in outcome ? outcome.failure : undefined;
  }
}

function keyOf(clock: string): string {
  return `time/${clock}`;
}
