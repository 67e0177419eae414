import type { Log, TopicInfo, Watermarks } from "../../mailboxes/log.js";
import { type Environment, sleep } from "../../model/environment.js";
import { retry } from "../../model/retry.js";
import { Failure, unavailable } from "../../model/failure.js";
import type { LogSettings } from "../ports/log-settings.js";
import { reportBug } from "../supervision/supervised.js";
import { digestOf } from "./digest.js";

const REFRESH_MS = 30_000;
const BACKOFF = { firstMs: 200, maxMs: 5000 };

export interface OpenTopics {
  readonly writes: TopicInfo;
  readonly letters: TopicInfo;
  /** Tells this Log's receipts from another's. */
  readonly digest: string;
  /** By partition, an offset that the dead-letter topic had reached before now. */
  readonly letterEnds: readonly number[];
}

/** A Store's Log topic and its dead-letter topic. It creates them, and keeps what is known of them fresh. */
export class LogTopics {
  readonly log: Log;
  readonly writes: string;
  readonly letters: string;
  readonly #settings: LogSettings;
  readonly #environment: Environment;
  #known: OpenTopics | undefined;
  #failure: Failure | undefined = unavailable("The Log has not been reached yet.");
  #refreshing: Promise<OpenTopics | Failure> | undefined;

  constructor(log: Log, settings: LogSettings, environment: Environment) {
    this.log = log;
    this.writes = settings.topic;
    this.letters = `${settings.topic}.dlq`;
    this.#settings = settings;
    this.#environment = environment;
  }

  get known(): OpenTopics | undefined {
    return this.#known;
  }

  /** Why the last look at the topics failed, or why one of them takes no appends. */
  get failure(): Failure | undefined {
    return this.#failure ?? this.log.refusal?.(this.writes) ?? this.log.refusal?.(this.letters);
  }

  async open(): Promise<OpenTopics | Failure> {
    return this.#known ?? this.refresh();
  }

  refresh(): Promise<OpenTopics | Failure> {
    return (this.#refreshing ??= this.#look()
      .finally(() => (this.#refreshing = undefined))
      .then((topics) => {
        this.#failure = topics instanceof Failure ? topics : undefined;
        if (!(topics instanceof Failure)) this.#known = topics;
        return topics;
      }));
  }

  /** A missing topic is an outage, where NOT_FOUND would speak of the document. It is made again for the next try. */
  outage(failure: Failure): Failure {
    if (failure.code !== "NOT_FOUND") return failure;
    const identity = { kind: "topic", fields: { topic: this.writes }, environment: this.#environment };
    this.refresh().catch((error) => reportBug(identity, error, "A look at the topics met a bug"));
    return unavailable(failure.message);
  }

  async letterWatermarks(): Promise<Watermarks[] | Failure> {
    const open = await this.open();
    const watermarks = open instanceof Failure ? open : await this.log.watermarks(this.letters);
    return watermarks instanceof Failure ? this.outage(watermarks) : watermarks;
  }

  async keepFresh(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      // A topic that refuses appends is seen to be mended only by another look.
      const restMs = this.failure ? BACKOFF.maxMs : REFRESH_MS;
      await sleep(this.#environment.clock, this.#failure ? BACKOFF.firstMs : restMs, signal);
      if (!signal.aborted) await retry(this.#environment, () => this.refresh(), { ...BACKOFF, signal });
    }
  }

  async #look(): Promise<OpenTopics | Failure> {
    const { partitions, replicationFactor } = this.#settings;
    const spec = { partitions, replicationFactor, keepsEveryRecord: true };
    const writes = await this.log.ensureTopic({ ...spec, name: this.writes });
    if (writes instanceof Failure) return writes;
    const letters = await this.log.ensureTopic({ ...spec, name: this.letters });
    if (letters instanceof Failure) return letters;
    const watermarks = await this.log.watermarks(this.letters);
    if (watermarks instanceof Failure) return watermarks;
    // The count decides on which partition a receipt's dead letter is looked for.
    const digest = digestOf([writes.cluster, this.writes, letters.partitions], 6);
    return { writes, letters, digest, letterEnds: watermarks.map(({ end }) => end) };
  }
}
