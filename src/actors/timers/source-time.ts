import { type Clock, sleep } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import type { Rows } from "../../storage/store.js";
import type { SourceTime } from "../topics/consumed-topic.js";
import { type PartitionTime, progressKey, progressTable } from "../topics/progress-rows.js";
import type { TopicView } from "../topics/topic-view.js";

const ROWS_PER_PAGE = 500;
/** Under steady traffic a partition always has some lag. It counts as having none if it works that off this soon. */
const CATCH_UP = { looks: 8, everyMs: 50 };

/** A source, as far as timers follow it. */
export interface TimedSource extends SourceTime {
  readonly name: string;
  readonly store: string;
  readonly rows: Rows;
  readonly view: TopicView;
}

export interface SourceReading {
  /** How far the records allow the stream time to go. -Infinity before a partition with lag has resolved any. */
  readonly timeMs: number;
  /** Which partition keeps it from the wall clock, and why. */
  readonly heldBy: string | undefined;
}

/** `sinceMs` is when a partition that has never had a record began to be idle. `wallMs` is now, or earlier. */
export async function readSourceTime(
  source: TimedSource,
  wallMs: number,
  sinceMs: number,
  clock: Clock,
): Promise<SourceReading | Failure> {
  const lagging = await laggingPartitions(source.view, clock);
  if (lagging instanceof Failure) return lagging;
  const { name, idleMs, latenessMs } = source;
  const progress =
    idleMs !== undefined || lagging.includes(true) ? await readProgress(source) : new Map<never, never>();
  if (progress instanceof Failure) return progress;

  let reading: SourceReading = { timeMs: wallMs, heldBy: undefined };
  lagging.forEach((lags, partition) => {
    const { time_ms: timeMs = -Infinity, record_at_ms: recordAtMs = sinceMs } =
      progress.get(progressKey(name, partition)) ?? {};
    const standsAtWall = !lags && (idleMs === undefined || wallMs - recordAtMs >= idleMs);
    if (standsAtWall || timeMs >= reading.timeMs) return;
    const why = lags ? "has records that are not resolved" : `has not yet been idle for ${idleMs} ms`;
    reading = { timeMs, heldBy: `partition ${partition} of source ${name} ${why}` };
  });
  return { timeMs: reading.timeMs - latenessMs, heldBy: reading.heldBy };
}

/** By partition, whether some record that it holds now stays unresolved for a moment longer. */
export async function laggingPartitions(view: TopicView, clock: Clock): Promise<boolean[] | Failure> {
  const ends = await view.watermarks();
  if (ends instanceof Failure) return ends;
  for (let looks = 1; ; looks++) {
    const committed = await view.committed();
    if (committed instanceof Failure) return committed;
    const lagging = ends.map(({ start, end }, partition) => (committed[partition] ?? start) < end);
    if (!lagging.includes(true) || looks === CATCH_UP.looks) return lagging;
    await sleep(clock, CATCH_UP.everyMs);
  }
}

async function readProgress({ rows, name }: TimedSource): Promise<Map<string, PartitionTime> | Failure> {
  const progress = new Map<string, PartitionTime>();
  for await (const page of progressTable(rows).list(progressKey(name, ""), ROWS_PER_PAGE)) {
    if (page instanceof Failure) return page;
    for (const { key, state } of page) {
      if (state instanceof Failure) return state;
      progress.set(key, state);
    }
  }
  return progress;
}
