import type { OutgoingRecord } from "../../mailboxes/log.js";
import { storeOf } from "../../model/address.js";
import type { Event, Message } from "../../model/effects.js";
import { MESSAGE_HEADER } from "../../model/records/message.js";
import { partitionOf } from "../../model/records/partitioner.js";
import { WRITER_HEADER, writerTagText } from "../../model/records/writer-tag.js";
import type { TaggedBatch } from "../topics/batch-appender.js";
import type { WakeUp } from "../timers/wake-rows.js";
import type { JournalRow } from "./journal.js";

export const EVENT_ID_HEADER = "sluice-event-id";

/** A record, and the key that picks its partition. */
interface Parcel extends OutgoingRecord {
  readonly by: Buffer | string;
  readonly headers: Record<string, Buffer | string>;
}

function storeLeg(store: string): string {
  return `store:${store}`;
}

function outputLeg(output: string): string {
  return `output:${output}`;
}

export function parseLeg(leg: string): { kind: string; name: string } {
  const [kind = "", name = ""] = leg.split(":");
  return { kind, name };
}

/** The items of some journal rows, sorted by where they go. It depends on nothing else, so every try makes the same. */
export class Shipment {
  readonly wakes: WakeUp[] = [];
  readonly stores = new Set<string>();
  readonly #legs = new Map<string, Parcel[]>();
  messages = 0;
  events = 0;

  constructor(rows: readonly JournalRow[]) {
    for (const { uri, items } of rows.flatMap(({ entries }) => entries)) {
      for (const item of items) {
        if (item[0] === "message") this.#addMessage(item);
        else if (item[0] === "event") this.#addEvent(item, uri);
        else this.wakes.push({ uri, clock: item[1], atMs: item[2], sends: item[3] });
      }
    }
  }

  get legs(): string[] {
    return [...this.#legs.keys()];
  }

  /** A receiver keeps one mark for each `relay`. Two outputs may share a topic, so each leg of events has its own name. */
  tagged(leg: string, partitions: number, relay: string, sequence: number): TaggedBatch {
    const isLog = parseLeg(leg).kind === "store";
    const writer = isLog ? relay : `${relay}.${this.legs.indexOf(leg)}`;
    const header = isLog ? WRITER_HEADER : EVENT_ID_HEADER;
    const records = (this.#legs.get(leg) ?? []).map(({ by, key, value, headers, timeMs }, rank) => {
      headers[header] = writerTagText({ writer, sequence, rank });
      return { partition: partitionOf(by, partitions), key, value, headers, timeMs };
    });
    return { writer, sequence, header, records };
  }

  #addMessage([, uri, , value, header]: Message): void {
    const store = storeOf(uri);
    const key = Buffer.from(uri, "latin1");
    this.stores.add(store);
    this.#add(storeLeg(store), {
      by: key,
      key,
      value: Buffer.from(value),
      headers: { [MESSAGE_HEADER]: header },
    });
    this.messages++;
  }

  /** Events with no key keep their order too, since those of one document share a partition. */
  #addEvent([, output, keyText, value, named, timeMs]: Event, sender: string): void {
    const key = fromBase64(keyText);
    const headers = Object.fromEntries(named.map(([name, text]) => [name, Buffer.from(text, "base64")]));
    this.#add(outputLeg(output), { by: key ?? sender, key, value: fromBase64(value), headers, timeMs });
    this.events++;
  }

  #add(leg: string, parcel: Parcel): void {
    const parcels = this.#legs.get(leg);
    if (parcels) parcels.push(parcel);
    else this.#legs.set(leg, [parcel]);
  }
}

function fromBase64(text: string | null): Buffer | null {
  return text === null ? null : Buffer.from(text, "base64");
}
