import { z } from "zod";
import type { Watermarks } from "../../mailboxes/log.js";
import { Failure } from "../../model/failure.js";
import { RowTable } from "../../storage/row-table.js";
import { FEED_HEADER } from "./injectors.js";
import { readRange } from "../topics/read-range.js";
import { parseStamp } from "./event-stamp.js";
import { feedFormat, type FeedRows, type ListedKey } from "./feed-rows.js";
import type { OutputTopic } from "./output-topic.js";

const OFFSETS_PER_STEP = 20_000;

const auditSchema = z.object({
  offset: z.number(),
  /** The highest seen so far, by the Log partition that published it. */
  epochs: z.record(z.string(), z.number()),
});

/**
 * Reads a feed's topic back. A publisher that was frozen, or an append that was given up, can put an old state after
 * a newer one. Such an event has a lower epoch than one before it, and its key is listed again.
 */
export class TopicAudit {
  /** Events that came too late. */
  stale = 0;
  /** Rises whenever the topic is found to have grown. */
  steps = 0;
  readonly #feed: string;
  readonly #topic: OutputTopic;
  readonly #rows: FeedRows;
  /** Spares a quiet partition the look at its row. */
  readonly #reached = new Map<number, number>();

  constructor(feed: string, topic: OutputTopic, rows: FeedRows) {
    this.#feed = feed;
    this.#topic = topic;
    this.#rows = rows;
  }

  /** `isOurs` divides the topic's partitions among the workers. */
  async catchUp(isOurs: (partition: number) => boolean): Promise<Failure | undefined> {
    const topic = this.#topic;
    const opened = topic.isOpen || (await topic.open());
    const all = opened instanceof Failure ? opened : await topic.log.watermarks(topic.name);
    if (all instanceof Failure) return topic.outage(all);
    for (const [partition, watermarks] of all.entries()) {
      while (isOurs(partition) && this.#reached.get(partition) !== watermarks.end) {
        const reached = await this.#step(partition, watermarks);
        if (reached instanceof Failure) return reached;
        if (reached > watermarks.start) this.steps++;
        this.#reached.set(partition, reached);
      }
    }
    return undefined;
  }

  async #step(partition: number, { start, end }: Watermarks): Promise<number | Failure> {
    const { log, name } = this.#topic;
    const table = new RowTable(this.#rows.rows, feedFormat(auditSchema));
    const key = `audits/${this.#feed}/${name}/${partition}`;
    const last = await table.read(key);
    if (last instanceof Failure) return last;
    if ((last?.state.offset ?? 0) === end) return end;
    // An offset past the end is of a topic that has been made again, or of a worker that saw a later end.
    const known = last && last.state.offset < end ? last.state : { offset: start, epochs: {} };
    const from = Math.max(start, known.offset);
    const to = Math.min(end, from + OFFSETS_PER_STEP);
    const epochs: Record<string, number> = { ...known.epochs };
    const again: ListedKey[] = [];
    for await (const record of readRange(log, name, partition, from, to)) {
      if (record instanceof Failure) return record;
      const stamp = parseStamp(record.headers[FEED_HEADER]);
      if (stamp?.feed !== this.#feed || !record.key) continue;
      if (stamp.epoch >= (epochs[stamp.partition] ?? 0)) epochs[stamp.partition] = stamp.epoch;
      else again.push([stamp.segment, record.key.toString("base64")]);
    }
    const saved = (await this.#rows.add(again)) ?? (await table.save(key, { offset: to, epochs }, last));
    if (saved instanceof Failure) return saved;
    this.stale += again.length;
    return to;
  }
}
