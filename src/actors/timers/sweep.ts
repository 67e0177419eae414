// One sweep moves a Store's stream times on and fires the timers that they pass. It reads how far each source's records
// have got, waits until all that was under way by then has come to rest, and only then takes those times for true.
// A timer fires in the commit that removes it, so any number of sweeps may run at once, in any process.
//
// A timer's messages must arrive before a later timer fires, as a minute's total must reach its hour. Waiting after
// each timer would make a replay crawl. So timers that cannot send fire together, and so do those of one path.
//
// A wake row is removed only when what its timers sent has arrived. Another sweep or a deep flush knows of a timer by
// that row alone, and would otherwise go on as if the timer had never been.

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
/** Late records can set timers in the past without end. After this many such groups in a row, later timers get a turn. */
const MAX_STEPS_BACK = 8;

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
  /** Waits only until the effects in this Store's journal have been passed on. */
  relayed(vigil: Vigil): Promise<boolean>;
  ticked(documents: number): void;
}

export interface SweepOrder {
  /** The clocks to move, each with the time below which that is not worth a wait. */
  readonly clocks: ReadonlyMap<string, number>;
  readonly wallMs: number;
  /** How far to move each clock. The sweep adds those that it reads, so that the next with this map goes no further. */
  readonly aims?: Map<string, Aim>;
}

export interface Aim {
  readonly timeMs: number;
  /** Of the stream time, when the aim was taken. */
  readonly rewinds: number | undefined;
}

/** Says whether it woke any document, whose timers may have set more that are due. One clock's failure holds no other back. */
export async function sweep(
  parts: SweepParts,
  { clocks, wallMs, aims = new Map<string, Aim>() }: SweepOrder,
  vigil: Vigil,
): Promise<boolean | Failure> {
  let failure: Failure | undefined;
  await Promise.all(
    [...clocks.keys()].map(async (clock) => {
      const aim = aims.get(clock) ?? (await aimOf(parts, clock, wallMs, vigil));
      if (aim instanceof Failure) failure ??= aim;
      else aims.set(clock, aim);
    }),
  );
  const worthwhile = [...aims].filter(([clock, { timeMs }]) => timeMs >= (clocks.get(clock) ?? Infinity));
  const stores = worthwhile.flatMap(([clock]) => parts.source(clock)?.store ?? []);
  if (worthwhile.length === 0 || !(await parts.settle(stores, vigil))) return failure ?? false;
  let woke = false;
  for (const [clock, aim] of worthwhile) {
    const fired = await fireUpTo(parts, clock, aim, vigil);
    if (fired instanceof Failure) failure ??= fired;
    else woke ||= fired;
  }
  return failure ?? woke;
}

async function aimOf(parts: SweepParts, clock: string, wallMs: number, vigil: Vigil): Promise<Aim | Failure> {
  const source = clock === LOG_CLOCK ? undefined : parts.source(clock);
  // A rebuild moves the offsets back and then rewinds the time, so the time is read first.
  const stored =
    clock === LOG_CLOCK ? { timeMs: wallMs, rewinds: undefined } : await parts.times.stored(clock);
  if (stored instanceof Failure) return stored;
  const reading = source
    ? await readSourceTime(source, wallMs, parts.sinceMs, vigil.clock)
    : { timeMs: wallMs };
  if (reading instanceof Failure) return reading;
  return { ...stored, timeMs: Math.min(wallMs, Math.max(reading.timeMs, stored.timeMs)) };
}

async function fireUpTo(
  parts: SweepParts,
  clock: string,
  { timeMs: aimMs, rewinds }: Aim,
  vigil: Vigil,
): Promise<boolean | Failure> {
  for (let woke = false, reachedMs = 0, stepsBack = 0; ; woke = true) {
    const page = await parts.wakes.front(clock, ROWS_PER_PAGE, stepsBack < MAX_STEPS_BACK ? 0 : reachedMs);
    if (page instanceof Failure) return page;
    const { rows, upToMs } = nextGroup(page, aimMs);
    const stored = clock === LOG_CLOCK || rows.length === 0 ? { rewinds } : await parts.times.stored(clock);
    if (stored instanceof Failure) return stored;
    if (stored.rewinds !== rewinds) return woke;
    const failure = rows.length > 0 ? await wake(parts, rows, upToMs, vigil) : undefined;
    if (failure !== undefined) return failure;
    const isLast = upToMs === aimMs && rows.length < ROWS_PER_PAGE && !isDue(page[rows.length], aimMs);
    if (isLast) return (await parts.times.raise(clock, aimMs, rewinds)) ?? (woke || rows.length > 0);
    stepsBack = upToMs > reachedMs ? 0 : stepsBack + 1;
    reachedMs = Math.max(reachedMs, upToMs);
  }
}

function isDue(row: WakeRow | undefined, aimMs: number): boolean {
  return row !== undefined && row.atMs <= aimMs;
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

/** Removes each row whose documents have all been looked at. False when the vigil has ended. */
async function wake(
  parts: SweepParts,
  rows: readonly WakeRow[],
  upToMs: number,
  vigil: Vigil,
): Promise<Failure | false | undefined> {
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
  // A document that was woken too soon has filed another wake, which this waits for too.
  if (!(await (rows[0]?.sends ? parts.settle([], vigil) : parts.relayed(vigil)))) return false;
  return (await parts.wakes.remove(done)) ?? failures.find(Boolean);
}
