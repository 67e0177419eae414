import { type Clock, sleep, within } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { markerRecord } from "../../model/records/marker.js";
import type { TopicView } from "../topics/topic-view.js";
import type { Caller } from "../ports/store-port.js";
import type { LogTopics } from "../topics/log-topics.js";
import { publish } from "../topics/publish.js";

const FIRST_POLL_MS = 4;
const MAX_POLL_MS = 100;

/** A partition whose committed offset has not passed the flush's marker. */
export interface Unflushed {
  readonly partition: number;
  /** Undefined when the marker could not be written. */
  readonly markerOffset: number | undefined;
  readonly committedOffset: number | undefined;
}

export interface FlushOutcome {
  readonly partitions: number;
  /** Empty when everything that was accepted before the flush is resolved. */
  readonly waiting: readonly Unflushed[];
  /** The Log's last failure, when that may be why. */
  readonly failure: Failure | undefined;
}

/** Writes a marker to every partition, and waits until the committed offsets pass them or the time is up. */
export async function flush(
  topics: LogTopics,
  view: TopicView,
  clock: Clock,
  timeoutMs: number,
  caller: Caller,
): Promise<FlushOutcome | Failure> {
  const ended = new AbortController();
  const { signal } = ended;
  let markers: (number | undefined)[] = [];
  let committed: readonly (number | undefined)[] = [];
  /**
   * The committed offsets from before the markers, until each has moved. On a topic that has lost records, an old
   * offset can lie beyond the marker although nobody has read it.
   */
  let unmoved: readonly (number | undefined)[] = [];
  let failure: Failure | undefined;
  const waiting = (): Unflushed[] =>
    markers
      .map((markerOffset, partition) => ({ partition, markerOffset, committedOffset: committed[partition] }))
      .filter(
        ({ partition, markerOffset, committedOffset }) =>
          unmoved[partition] !== undefined || (committedOffset ?? 0) <= (markerOffset ?? Infinity),
      );

  const step = async (): Promise<Failure | undefined> => {
    if (markers.length === 0) {
      // Another process may already write to partitions that were added a moment ago.
      const [info, before] = await Promise.all([view.describe(), view.committed()]);
      if (info instanceof Failure) return topics.outage(info);
      if (before instanceof Failure) return topics.outage(before);
      committed = unmoved = before;
      markers = Array.from({ length: info.partitions }, () => undefined);
    }
    const unmarked = waiting().filter(({ markerOffset }) => markerOffset === undefined);
    const records = unmarked.map(({ partition }) => ({ partition, ...markerRecord(0) }));
    const outcomes = await publish(topics, topics.writes, records);
    unmarked.forEach(({ partition }, index) => {
      if (typeof outcomes[index] === "number") markers[partition] = outcomes[index];
    });
    const offsets = await view.committed();
    if (offsets instanceof Failure) return offsets;
    committed = offsets;
    unmoved = unmoved.map((offset, partition) => (offset === offsets[partition] ? offset : undefined));
    return outcomes.find((outcome) => outcome instanceof Failure);
  };
  const poll = async (): Promise<void> => {
    for (let ms = FIRST_POLL_MS; !signal.aborted && !caller.left; ms = Math.min(MAX_POLL_MS, ms * 1.5)) {
      failure = await step();
      if (markers.length > 0 && waiting().length === 0) return;
      await sleep(clock, ms, signal);
    }
  };

  await within(clock, timeoutMs, poll());
  ended.abort();
  if (markers.length > 0) return { partitions: markers.length, waiting: waiting(), failure };
  const cause = failure ? ` ${failure.message}` : "";
  return new Failure("DEADLINE_EXCEEDED", `The Log did not answer within ${timeoutMs} ms.${cause}`, true);
}
