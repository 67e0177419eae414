import { sleep, type Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { Rows, Table } from "../../storage/store.js";

const EXPIRING_TABLES: readonly Table[] = ["sides", "transactions", "writers", "feeds", "letters", "keys"];
const ROWS_PER_CALL = 1000;
const PERIOD_MS = 60_000;

/** Removes expired rows until the signal aborts. Every process does; the jitter keeps them apart. */
export async function expireRows(
  rows: Rows,
  { clock, random, logger }: Environment,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    await sleep(clock, PERIOD_MS * (0.5 + random.fraction()), signal);
    for (const table of EXPIRING_TABLES) {
      let removed: number | Failure = ROWS_PER_CALL;
      while (removed === ROWS_PER_CALL && !signal.aborted)
        removed = await rows.expire(table, clock.nowMs(), ROWS_PER_CALL);
      if (removed instanceof Failure)
        logger.debug({ table, reason: removed.message }, "expired rows stay for now");
    }
  }
}
