// What inspection reads from the Store about effects. It changes nothing, and any process can give it.

import type { Address } from "../../model/address.js";
import { LOG_CLOCK, type Outgoing, type Timer } from "../../model/effects.js";
import type { Clock } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { partitionOf } from "../../model/records/partitioner.js";
import type { StorePort } from "../ports/store-port.js";
import { laggingPartitions, readSourceTime } from "../timers/source-time.js";
import { rowKey } from "./journal.js";
import type { StoreEffects } from "./store-effects.js";

const MAX_ROWS = 20;
const MAX_ITEMS = 100;
/** Anything younger is simply on its way. */
const OVERDUE_MS = 2000;

export interface Outlook {
  readonly timers: readonly Timer[];
  /** The latest of the messages and events that have not left the Store, oldest first. */
  readonly undelivered: readonly Outgoing[];
  readonly hasMore: boolean;
}

/** Follows the document's entries back from the row that it names, until one has been passed on. */
export async function outlookOf(
  store: StorePort,
  effects: StoreEffects,
  address: Address,
): Promise<Outlook | Failure> {
  const agenda = await store.agendaOf(address);
  if (agenda instanceof Failure) return agenda;
  const relay = partitionOf(address.uri, effects.layout.known?.relays ?? 1);
  let items: Outgoing[] = [];
  let id = agenda.sent;
  for (let rows = 0; id && rows < MAX_ROWS && items.length <= MAX_ITEMS; rows++) {
    const row = await effects.journal.table.read(rowKey(relay, id));
    if (row instanceof Failure) return row;
    const entry = row?.state.entries.find(({ uri }) => uri === address.uri);
    items = [...(entry?.items.filter(([kind]) => kind !== "wake") ?? []), ...items];
    id = entry?.after;
  }
  return {
    timers: agenda.timers,
    undelivered: items.slice(-MAX_ITEMS),
    hasMore: id !== undefined || items.length > MAX_ITEMS,
  };
}

export interface ClockReport {
  readonly clock: string;
  /** Undefined until it has first been stored. */
  readonly timeMs: number | undefined;
  readonly nextWakeMs: number | undefined;
  /** Undefined when it follows the wall clock, less any lateness. */
  readonly heldBy: string | undefined;
}

/** Empty for a Store that has never had an effect. */
export async function reportClocks(effects: StoreEffects, clock: Clock): Promise<ClockReport[] | Failure> {
  const layout = await effects.layout.read();
  if (!layout || layout instanceof Failure) return layout ?? [];
  const [heads, logLags] = await Promise.all([
    effects.wakes.heads(),
    laggingPartitions(effects.logView, clock),
  ]);
  if (heads instanceof Failure) return heads;
  const nowMs = clock.nowMs();
  const { pending, oldestPendingMs = nowMs } = effects.report();
  const lagging = logLags instanceof Failure ? logLags.message : logLags.indexOf(true);
  const ofStore =
    (typeof lagging === "string" && `the Log cannot be read: ${lagging}`) ||
    (lagging !== -1 && `partition ${lagging} of the Log has records that are not resolved`) ||
    (nowMs - oldestPendingMs > OVERDUE_MS && `${pending} messages and events are not yet relayed`);

  const report = async (name: string): Promise<ClockReport | Failure> => {
    const source =
      name === LOG_CLOCK ? undefined : effects.network.sources.find((each) => each.name === name);
    const [timeMs, reading] = await Promise.all([
      effects.times.read(name),
      source && readSourceTime(source, nowMs, layout.created_ms, clock),
    ]);
    if (timeMs instanceof Failure) return timeMs;
    const nextWakeMs = heads.find((head) => head.clock === name)?.atMs;
    const ofSource =
      reading instanceof Failure ? `the source cannot be read: ${reading.message}` : reading?.heldBy;
    const dueMs = nowMs - (source?.latenessMs ?? 0) - OVERDUE_MS;
    const ofTimers = (nextWakeMs ?? Infinity) < dueMs && "earlier timers have not fired yet";
    return {
      clock: name,
      timeMs: timeMs === -Infinity ? undefined : timeMs,
      nextWakeMs,
      heldBy: ofSource ?? (ofStore || ofTimers || undefined),
    };
  };
  const reports = await Promise.all(
    [...new Set([...effects.clocks, ...heads.map((head) => head.clock)])].map(report),
  );
  return reports.find((each) => each instanceof Failure) ?? (reports as ClockReport[]);
}
