import type { Log, TopicSpec } from "../../mailboxes/log.js";
import type { Dialect, Document } from "../../model/document.js";
import type { Event } from "../../model/effects.js";
import type { Environment } from "../../model/environment.js";
import { Failure } from "../../model/failure.js";
import { EventEncoder, type EventFormat } from "../feeds/feed-event.js";
import { OutputTopic } from "../feeds/output-topic.js";
import { BatchAppender } from "../topics/batch-appender.js";
import type { Output } from "./network.js";
import type { Destination } from "./relay.js";

export interface OutputOptions {
  /** Without one, events go to the Log of the Store that they come from. */
  readonly log: Log | undefined;
  readonly topic: TopicSpec;
  readonly format: EventFormat;
  readonly maxRecordBytes: number;
  readonly environment: Environment;
}

/** A topic that programs emit events on. */
export class EventOutput implements Output {
  /** The configured limit, or the topic's own once that is known to be lower. */
  maxRecordBytes: number;
  events = 0;
  failure: Failure | undefined;
  readonly #options: OutputOptions;
  readonly #encoders: Record<Dialect, EventEncoder>;
  readonly #destinations = new Map<Log, Destination>();

  constructor(options: OutputOptions) {
    const encoder = (dialect: Dialect): EventEncoder => new EventEncoder(options.format, dialect, false);
    this.maxRecordBytes = options.maxRecordBytes;
    this.#options = options;
    this.#encoders = { json: encoder("json"), bson: encoder("bson") };
  }

  encode(output: string, fields: Document, dialect: Dialect): Event | Failure {
    const event = this.#encoders[dialect].emitted(fields);
    if (event instanceof Failure) return event;
    const headers = event.headers.map(([name, text]) => [name, text.toString("base64")] as const);
    const [key, value] = [event.key?.toString("base64") ?? null, event.value?.toString("base64") ?? null];
    const untimed = ["event", output, key, value, headers] as const;
    return event.timeMs === undefined ? untimed : [...untimed, event.timeMs];
  }

  destination(own: Log): Destination {
    const log = this.#options.log ?? own;
    const destination = this.#destinations.get(log) ?? this.#open(log);
    this.#destinations.set(log, destination);
    return destination;
  }

  #noted<Outcome>(outcome: Outcome): Outcome {
    if (outcome instanceof Failure) this.failure = outcome;
    return outcome;
  }

  #open(log: Log): Destination {
    const { topic: spec, maxRecordBytes, environment } = this.#options;
    const topic = new OutputTopic({ log, topic: spec }, environment.clock);
    const appender = new BatchAppender(topic, topic.name, environment);
    return {
      appender: {
        starts: async (records) => this.#noted(await appender.starts(records)),
        append: async (batch, from, resend) => {
          const ranges = this.#noted(await appender.append(batch, from, resend));
          if (ranges instanceof Failure) return ranges;
          this.events += batch.records.length;
          this.failure = undefined;
          return ranges;
        },
      },
      partitions: async () => {
        const info = this.#noted(await topic.open());
        if (info instanceof Failure) return info;
        this.maxRecordBytes = Math.min(maxRecordBytes, info.maxRecordBytes);
        return info.partitions;
      },
    };
  }
}
