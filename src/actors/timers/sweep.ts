// One sweep moves a Store's stream times on and fires the timers that they pass. It reads how far each source's records
// have got, waits until all that was under way by then has come to rest, and only then takes those times for true.
// A timer fires in the commit that removes it, so any number of sweeps may run at once, in any process.
//
// A timer's messages must arrive before a later timer fires, as a minute's total must reach its hour. Waiting after
// each timer would make a replay crawl. So timers that cannot send fire together, and so do those of one path.

import { parseAddress } from "../../model/address.js";
import { LOG_CLOCK } from "../../model/effects.js";
import { Failure } from "../../model/failure.js";
import type { StorePort } from "../ports/store-port.js";
import type { Vigil } from "../topics/vigil.js";
import { readSourceTime, type TimedSource } from "./source-time.js";
import type { StreamTimes } from "./stream-times.js";
import { pathOf, type WakeRow, type WakeRows } from "./wake-rows.js";

const ROWS_PER_PAGE = 1000;
const DOCUMENTS_PER_GROUP = 4000;

export interface SweepParts {
  readonly store: Pick<StorePort, "name" | "tick">;
  readonly wakes: WakeRows;
  readonly times: StreamTimes;
  /** When the Store had its first effect. */
  readonly sinceMs: number;
  /** Of any Store of this process. A timer of a source that is no longer configured follows the Log's time alone. */
  source(name: string): TimedSource | undefined;
  /** Waits for this Store, and for those named. False when the vigil has ended. */
  settle(stores: readonly string[], vigil: Vigil): Promise<boolean>;
  ticked(documents: number): void;
}

export interface SweepOrder {
  /** The clocks to move, each with the time below which that is not worth a wait. */
  readonly clocks: ReadonlyMap<string, number>;
  readonly wallMs: number;
}

/** Says whether it woke any document. One clock's failure holds no other back. */
export async function sweep(
  parts: SweepParts,
  { clocks, wallMs }: SweepOrder,
  vigil: Vigil,
): Promise<boolean | Failure> {
  const aims = await Promise.all(
    [...clocks.keys()].map(async (clock) => [clock, await aimOf(parts, clock, wallMs, vigil)] as const),
  );
  let failure = aims.map(([, aim]) => aim).find((aim) => aim instanceof Failure);
  const worthwhile = aims.filter(
    (aim): aim is [string, number] => typeof aim[1] === "number" && aim[1] >= (clocks.get(aim[0]) ?? 0),
  );
  const stores = worthwhile.flatMap(([clock]) => parts.source(clock)?.store ?? []);
  if (worthwhile.length === 0 || !(await parts.settle(stores, vigil))) return failure ?? false;
  let woke = false;
  for (const [clock, aimMs] of worthwhile) {
    const fired = await fireUpTo(parts, clock, aimMs, vigil);
    if (fired instanceof Failure) failure ??= fired;
    else woke ||= fired;
  }
  return failure ?? woke;
}

async function aimOf(
  parts: SweepParts,
  clock: string,
  wallMs: number,
  vigil: Vigil,
): Promise<number | Failure> {
  const source = clock === LOG_CLOCK ? undefined : parts.source(clock);
  if (!source) return wallMs;
  const [reading, storedMs] = await Promise.all([
    readSourceTime(source, wallMs, parts.sinceMs, vigil.clock),
    parts.times.read(clock),
  ]);
  if (reading instanceof Failure) return reading;
  return storedMs instanceof Failure ? storedMs : Math.min(wallMs, Math.max(reading.timeMs, storedMs));
}

async function fireUpTo(
  parts: SweepParts,
  clock: string,
  aimMs: number,
  vigil: Vigil,
): Promise<boolean | Failure> {
  // A document that is woken too soon files another wake, which takes a moment to reach its row.
  for (let woke = false, mayBeRefiled = false; !vigil.signal.aborted;) {
    const page = await parts.wakes.front(clock, ROWS_PER_PAGE);
    if (page instanceof Failure) return page;
    const { rows, upToMs } = nextGroup(page, aimMs);
    if (rows.length === 0 && !mayBeRefiled) return (await parts.times.raise(clock, aimMs)) ?? woke;
    const failure = await wake(parts, rows, upToMs);
    if (failure) return failure;
    woke = true;
    mayBeRefiled ||= upToMs < aimMs;
    if (rows.length > 0 && !rows[0]?.sends) continue;
    if (!(await parts.settle([], vigil))) break;
    mayBeRefiled = false;
  }
  return false;
}

/** The first rows that may be woken together, and the time up to which their documents' timers may then fire. */
export function nextGroup(page: readonly WakeRow[], aimMs: number): { rows: WakeRow[]; upToMs: number } {
  const [first] = page;
  const rows: WakeRow[] = [];
  let documents = 0;
  for (const row of page) {
    const isAlike =
      row.sends === first?.sends && (!row.sends || pathOf(row.uris[0]) === pathOf(first.uris[0]));
    if (row.atMs > aimMs || !isAlike || documents >= DOCUMENTS_PER_GROUP)
      return { rows, upToMs: Math.min(aimMs, row.atMs) };
    rows.push(row);
    documents += row.uris.length;
  }
  return { rows, upToMs: page.length < ROWS_PER_PAGE ? aimMs : (rows.at(-1)?.atMs ?? aimMs) };
}

/** Removes each row whose documents have all been looked at. */
async function wake(
  parts: SweepParts,
  rows: readonly WakeRow[],
  upToMs: number,
): Promise<Failure | undefined> {
  const tick = async (uri: string, clock: string): Promise<Failure | undefined> => {
    const address = parseAddress(uri);
    const failure = address instanceof Failure ? address : await parts.store.tick(address, clock, upToMs);
    return failure && new Failure(failure.code, `The timers of ${uri} cannot fire. ${failure.message}`, true);
  };
  const failures = await Promise.all(
    rows.map(async ({ uris, clock }) =>
      (await Promise.all(uris.map((uri) => tick(uri, clock)))).find(Boolean),
    ),
  );
  const done = rows.filter((_, index) => !failures[index]);
  parts.ticked(done.reduce((sum, { uris }) => sum + uris.length, 0));
  return (await parts.wakes.remove(done)) ?? failures.find(Boolean);
}
