import { z } from "zod";
import { type Clock, sleep } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { RowTable } from "../../storage/row-table.js";
import type { Rows } from "../../storage/store.js";

const RECENT_MS = 1000;
const BEING_READ = unavailable("it waits for the stream time to be read");

const timeSchema = z.object({ time_ms: z.number().optional(), rewinds: z.int().optional() });

interface Stored {
  readonly timeMs: number;
  readonly rewinds: number | undefined;
}

/**
 * One Store's stored stream times: its Log's, and that of each source whose timers it holds. They only rise, but for the
 * rewind of a source that is rebuilt. Those are counted, so that a sweep from before one can tell that its aim is void.
 */
export class StreamTimes {
  readonly #table: RowTable<z.infer<typeof timeSchema>>;
  readonly #seen = new Map<string, Stored & { askedAtMs: number }>();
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
    const stored = await this.stored(clock);
    return stored instanceof Failure ? stored : stored.timeMs;
  }

  async stored(clock: string): Promise<Stored | Failure> {
    const askedAtMs = this.#clock.elapsedMs();
    const row = await this.#table.read(keyOf(clock));
    if (row instanceof Failure) return row;
    return this.#see(
      clock,
      { timeMs: row?.state.time_ms ?? -Infinity, rewinds: row?.state.rewinds },
      askedAtMs,
    );
  }

  /** Resolves once no program in any process can be given the former time. */
  async rewind(clock: string): Promise<Failure | undefined> {
    const row = await this.#table.read(keyOf(clock));
    if (row instanceof Failure) return row;
    const saved = await this.#table.save(keyOf(clock), { rewinds: (row?.state.rewinds ?? 0) + 1 }, row);
    if (saved instanceof Failure) return saved;
    await sleep(this.#clock, RECENT_MS);
    return undefined;
  }

  /** For a program, which cannot wait for a read. While programs ask, it is read often enough that they need not. */
  recent(clock: string): number | Failure {
    const { timeMs = -Infinity, askedAtMs = -Infinity } = this.#seen.get(clock) ?? {};
    const ageMs = this.#clock.elapsedMs() - askedAtMs;
    // The watchdog may stop a program at any point, so no call of the Store may begin within one.
    if (ageMs > RECENT_MS / 2 && !this.#reading.has(clock)) void Promise.resolve(clock).then(this.#refresh);
    return ageMs > RECENT_MS ? BEING_READ : timeMs;
  }

  readonly #refresh = (clock: string): void => {
    if (this.#reading.has(clock)) return;
    this.#reading.add(clock);
    void this.read(clock).finally(() => this.#reading.delete(clock));
  };

  /** Answers may come out of order, so the later of the two stands. */
  #see(clock: string, found: Stored, askedAtMs: number): Stored {
    const known = this.#seen.get(clock) ?? found;
    const isLater =
      found.rewinds === known.rewinds
        ? found.timeMs > known.timeMs
        : (found.rewinds ?? 0) > (known.rewinds ?? 0);
    const latest = isLater ? found : known;
    this.#seen.set(clock, { ...latest, askedAtMs });
    return latest;
  }

  /** Losing a race to another sweep is no failure: that one has raised it too. */
  async raise(clock: string, timeMs: number, rewinds?: number): Promise<Failure | undefined> {
    const row = await this.#table.read(keyOf(clock));
    if (row instanceof Failure) return row;
    if (rewinds !== row?.state.rewinds || timeMs <= (row?.state.time_ms ?? -Infinity)) return undefined;
    const outcome = await this.#table.write(keyOf(clock), { time_ms: timeMs, rewinds }, row);
    if (outcome.kind === "committed") this.#see(clock, { timeMs, rewinds }, this.#clock.elapsedMs());
    return "failure" in outcome ? outcome.failure : undefined;
  }
}

function keyOf(clock: string): string {
  return `time/${clock}`;
}
