import type { Log, TopicInfo } from "../../mailboxes/log.js";
import type { Clock } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { markerRecord, markerTargets } from "../../model/records/marker.js";
import { publish } from "../topics/publish.js";
import type { OutputSpec } from "./feed-settings.js";

const REFRESH_MS = 30_000;

/** A topic that a feed appends to. */
export class OutputTopic {
  readonly log: Log;
  readonly name: string;
  readonly #spec: OutputSpec;
  readonly #clock: Clock;
  #known: { info: TopicInfo; atMs: number } | undefined;
  /** A compacted topic refuses a record without a key, and takes an empty one. */
  #markerKey: Buffer | null = null;

  constructor(spec: OutputSpec, clock: Clock) {
    this.log = spec.log;
    this.name = spec.topic.name;
    this.#spec = spec;
    this.#clock = clock;
  }

  /** It has been found, and nothing has failed since. */
  get isOpen(): boolean {
    return this.#known !== undefined;
  }

  async open(): Promise<TopicInfo | Failure> {
    const nowMs = this.#clock.elapsedMs();
    if (this.#known && nowMs - this.#known.atMs < REFRESH_MS) return this.#known.info;
    const info = await this.log.ensureTopic(this.#spec.topic);
    if (!(info instanceof Failure)) this.#known = { info, atMs: nowMs };
    return info;
  }

  /** A missing topic is made again for the next try. */
  outage(failure: Failure): Failure {
    this.#known = undefined;
    return failure.code === "NOT_FOUND" ? unavailable(failure.message) : failure;
  }

  /** Sends the markers that these of the `upstream` partitions owe. */
  async forwardMarkers(
    partitions: readonly number[],
    upstream: number,
    hops: number,
  ): Promise<Failure | undefined> {
    const info = await this.open();
    if (info instanceof Failure) return info;
    const records = partitions.flatMap((from) => {
      const targets = markerTargets(from, upstream, info.partitions);
      return targets instanceof Failure
        ? []
        : targets.map((partition) => ({ partition, ...markerRecord(hops), key: this.#markerKey }));
    });
    const failure = (await publish(this, this.name, records)).find((outcome) => outcome instanceof Failure);
    if (failure?.code !== "INVALID_ARGUMENT" || this.#markerKey) return failure;
    this.#markerKey = Buffer.alloc(0);
    return this.forwardMarkers(partitions, upstream, hops);
  }
}
