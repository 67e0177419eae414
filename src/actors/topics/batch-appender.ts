import type { Environment } from "../../model/environment.js";
import { retry } from "../../model/retry.js";
import { Failure } from "../../model/failure.js";
import { invariant } from "../../model/invariant.js";
import { parseWriterTag } from "../../model/records/writer-tag.js";
import type { LogTopics } from "./log-topics.js";
import { byPartition, isOversize, type PlacedRecord } from "./publish.js";
import { readRange } from "./read-range.js";
import { TopicView } from "./topic-view.js";

/** For each partition that gets records, an offset that none of them lies before. */
export type Starts = [partition: number, offset: number][];
export type OffsetRange = [partition: number, first: number, last: number];

const APPEND_TRIES = 3;
/** An end offset that is this old still bounds a resend's search, at the cost of reading that much more. */
const ENDS_FRESH_MS = 1000;

export interface TaggedBatch {
  readonly writer: string;
  readonly sequence: number;
  /** The one that holds each record's tag. */
  readonly header: string;
  /** By rank. */
  readonly records: readonly PlacedRecord[];
}

/** Gets a writer's or a relay's batch onto a topic, adding only what an earlier try left out. */
export class BatchAppender {
  readonly #topics: Pick<LogTopics, "log" | "outage">;
  readonly #topic: string;
  readonly #view: Pick<TopicView, "watermarks">;
  readonly #environment: Environment;
  #ends: number[] = [];
  #endsAtMs = -Infinity;

  constructor(topics: Pick<LogTopics, "log" | "outage">, topic: string, environment: Environment) {
    this.#topics = topics;
    this.#topic = topic;
    this.#view = new TopicView(topics.log, topic, "");
    this.#environment = environment;
  }

  async starts(records: readonly PlacedRecord[]): Promise<Starts | Failure> {
    const nowMs = this.#environment.clock.elapsedMs();
    if (nowMs - this.#endsAtMs > ENDS_FRESH_MS) {
      const watermarks = await this.#view.watermarks();
      if (watermarks instanceof Failure) return this.#topics.outage(watermarks);
      this.#ends = watermarks.map(({ end }) => end);
      this.#endsAtMs = nowMs;
    }
    return [...byPartition(records).keys()].map((partition) => [partition, this.#ends[partition] ?? 0]);
  }

  /** `resend`: some of the batch may be in the Log already. */
  async append(batch: TaggedBatch, from: Starts, resend: boolean): Promise<OffsetRange[] | Failure> {
    const starts = new Map(from);
    const outcomes = await Promise.all(
      [...byPartition(batch.records)]
        .sort(([a], [b]) => a - b)
        .map(([partition, ranks]) =>
          this.#appendPart(batch, { partition, ranks, from: starts.get(partition) ?? 0 }, resend),
        ),
    );
    const failure = outcomes.find((outcome) => outcome instanceof Failure);
    if (failure) this.#endsAtMs = -Infinity;
    return failure ?? (outcomes as OffsetRange[]);
  }

  #appendPart(batch: TaggedBatch, part: Part, resend: boolean): Promise<OffsetRange | Failure> {
    const topics = this.#topics;
    const { partition, ranks } = part;
    const progress: Progress = { done: 0, first: undefined, last: 0 };
    let unsure = resend;
    const attempt = async (): Promise<OffsetRange | Failure> => {
      let failure = unsure ? await this.#search(batch, part, progress) : undefined;
      if (!failure && progress.done < ranks.length) {
        const records = ranks.slice(progress.done).map((rank) => batch.records[rank] as PlacedRecord);
        const outcome = await topics.log.append(this.#topic, partition, records);
        progress.done += outcome.offsets.length;
        progress.first ??= outcome.offsets[0];
        progress.last = outcome.offsets.at(-1) ?? progress.last;
        unsure = outcome.uncertain > 0;
        failure = outcome.failure;
      }
      if (failure) return topics.outage(failure);
      invariant(progress.done === ranks.length, "a finished batch has every record in the Log");
      this.#ends[partition] = progress.last + 1;
      return [partition, progress.first ?? progress.last, progress.last];
    };
    const onFailure = (failure: Failure, tries: number) => tries < APPEND_TRIES && !isOversize(failure);
    return retry(this.#environment, attempt, { firstMs: 100, onFailure });
  }

  /**
   * Every try appends in order, from the first record that it did not find. So all ranks before one that is in the
   * Log have been there too, even if retention has taken them since.
   */
  async #search(
    batch: TaggedBatch,
    { partition, ranks, from }: Part,
    progress: Progress,
  ): Promise<Failure | undefined> {
    const watermarks = await this.#view.watermarks();
    if (watermarks instanceof Failure) return watermarks;
    const end = watermarks[partition]?.end ?? 0;
    for await (const record of readRange(this.#topics.log, this.#topic, partition, from, end)) {
      if (record instanceof Failure) return record;
      const header = record.headers[batch.header];
      const tag = header && parseWriterTag(header);
      if (!tag || tag instanceof Failure || tag.writer !== batch.writer || tag.sequence !== batch.sequence)
        continue;
      const found = ranks.indexOf(tag.rank, progress.done);
      if (found < 0) continue;
      progress.done = found + 1;
      progress.first ??= record.offset;
      progress.last = record.offset;
      if (progress.done === ranks.length) break;
    }
    return undefined;
  }
}

/** The records of a batch that go to one partition. */
interface Part {
  readonly partition: number;
  readonly ranks: readonly number[];
  readonly from: number;
}

interface Progress {
  /** How many of the part's records are known to have reached the Log. */
  done: number;
  first: number | undefined;
  last: number;
}
