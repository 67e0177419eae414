import type { OutgoingRecord, TopicInfo } from "../../mailboxes/log.js";
import { recordBytes, recordTooLarge } from "../../mailboxes/record-size.js";
import { keySegment } from "../../model/address.js";
import { Failure, unavailable } from "../../model/failure.js";
import type { EventEncoder } from "./feed-event.js";
import { FEED_HEADER } from "./injectors.js";
import { partitionOf } from "../../model/records/partitioner.js";
import { isOversize, publish, type PlacedRecord } from "../topics/publish.js";
import { formatStamp } from "./event-stamp.js";
import type { Delivery, FeedTarget, Pending } from "./feed-target.js";
import type { FeedView, Shown } from "./feed-view.js";
import type { OutputTopic } from "./output-topic.js";
import type { PublisherTenure } from "./publisher-tenure.js";

type Event = OutgoingRecord & { readonly key: Buffer };

/** Publishes each key's latest state as an event. */
export class TopicTarget implements FeedTarget {
  readonly chunkKeys = 500;
  readonly #feed: string;
  readonly #view: FeedView;
  readonly #encoder: EventEncoder;
  readonly #topic: OutputTopic;

  constructor(feed: string, view: FeedView, encoder: EventEncoder, topic: OutputTopic) {
    this.#feed = feed;
    this.#view = view;
    this.#encoder = encoder;
    this.#topic = topic;
  }

  async deliver(keys: readonly Pending[], tenure: PublisherTenure): Promise<Delivery | Failure> {
    const info = await this.#topic.open();
    if (info instanceof Failure) return info;
    const addresses = keys.map(({ address }) => address);
    return this.#view.withLatest(addresses, (shown) => this.#publish(keys, shown, info, tenure));
  }

  async #publish(
    keys: readonly Pending[],
    shown: readonly Shown[],
    info: TopicInfo,
    tenure: PublisherTenure,
  ): Promise<Delivery | Failure> {
    const topic = this.#topic;
    const epoch = await tenure.confirm();
    if (epoch instanceof Failure) return epoch;

    const failures: (Failure | undefined)[] = keys.map(() => undefined);
    const records: (PlacedRecord & { index: number })[] = [];
    for (const [index, pending] of keys.entries()) {
      const segment = keySegment(pending.address.key);
      const stamp = formatStamp({ feed: this.#feed, partition: tenure.partition, epoch, segment });
      for (const event of this.#eventsOf(pending, shown[index])) {
        if (event instanceof Failure) {
          failures[index] = event;
          continue;
        }
        const partition = partitionOf(event.key, info.partitions);
        const record = { ...event, headers: { ...event.headers, [FEED_HEADER]: stamp }, partition, index };
        const bytes = recordBytes(record);
        if (bytes > info.maxRecordBytes)
          failures[index] = recordTooLarge(topic.name, bytes, info.maxRecordBytes);
        else records.push(record);
      }
    }
    // Nulls go first, since another document may have taken over the key that one has given up.
    records.sort((a, b) => Number(a.value !== null) - Number(b.value !== null));

    let events = 0;
    for (const [at, outcome] of (await publish(topic, topic.name, records)).entries()) {
      if (!(outcome instanceof Failure)) {
        events++;
      } else if (isOversize(outcome)) {
        failures[records[at]?.index ?? 0] = outcome;
      } else {
        tenure.drop();
        return unavailable(outcome.message);
      }
    }
    return { events, failures };
  }

  #eventsOf({ address: { key }, formerKeys, quiet }: Pending, shown: Shown): (Event | Failure)[] {
    if (shown instanceof Failure && shown.retryable) return [shown];
    const encoder = this.#encoder;
    const current = shown instanceof Failure ? shown : shown && encoder.event(key, shown);
    if (!encoder.injectsKey) {
      if (current) return [current];
      const nullKey = encoder.documentKey(key);
      return quiet ? [] : [nullKey instanceof Failure ? nullKey : { key: nullKey, value: null }];
    }
    // A document that fails keeps the event that it has under its key, but not those under keys that it has left.
    const keptKey = shown && !(shown instanceof Failure) ? encoder.eventKey(key, shown) : undefined;
    const kept = keptKey instanceof Failure ? undefined : keptKey?.toString("base64");
    const nulls = [...(formerKeys ?? [])].filter((former) => former !== kept);
    return [
      ...nulls.map((former) => ({ key: Buffer.from(former, "base64"), value: null })),
      ...(current ? [current] : []),
    ];
  }
}
