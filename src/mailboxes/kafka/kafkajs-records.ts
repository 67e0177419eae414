import type { Batch } from "kafkajs";
import { unreadableBatch } from "../log-failures.js";
import type { LogRecord, RecordBatch } from "../log.js";
import { PackedRecords } from "../packed-records.js";
import { StoredBatch } from "../record-batch.js";
import { NO_HEADERS } from "../record-fields.js";
import { decompress } from "./decompress.js";
import { FailureError } from "./kafka-errors.js";
import { kafkajs, kafkajsFile } from "./private-kafkajs.js";

// kafkajs decodes a fetch down to its batches, and is handed each batch as one message. Its own decoder of records
// checks no checksum, bounds nothing, and spends several big integers on every record.

/** What one reply may unpack to. The batch that passes it is the last; the rest are fetched again. */
const REPLY_BYTES = 8 * 1024 * 1024;
const MAX_BATCH_RECORDS = 100_000;
/** What the objects of one batch cost, until the batches of a partition are joined. */
const BATCH_OVERHEAD_BYTES = 512;

interface WholeBatch {
  /** The last that it covers. Compaction may have removed that record, or all of them. */
  readonly offset: string;
  readonly records: PackedRecords;
  /** The producer, when the batch is part of a transaction. */
  readonly transaction?: bigint | undefined;
  /** Also set on an aborted batch, which must likewise move the position without being delivered. */
  isControlRecord: boolean;
  readonly unreadable?: Error;
}

/** A record of a format before Kafka 0.11, which kafkajs decodes by itself. */
interface OldRecord extends Partial<
  Record<"records" | "transaction" | "isControlRecord" | "unreadable", never>
> {
  readonly offset: string;
  readonly timestamp?: string;
  readonly key: Buffer | null;
  readonly value: Buffer | null;
}

type Message = WholeBatch | OldRecord;

export interface FetchedPartition {
  readonly lastStableOffset: string;
  readonly messages: Message[];
  abortedTransactions: { readonly producerId: string; readonly firstOffset: string }[];
}

export interface FetchReply {
  readonly responses: readonly { readonly partitions: readonly FetchedPartition[] }[];
}

export interface FetchedBatch extends Batch {
  readonly fetchedOffset: string;
  readonly rawMessages: readonly Message[];
}

export interface ReplyDecoding<Reply> {
  readonly decode: (payload: Buffer) => Promise<Reply>;
  readonly parse: (reply: Reply) => Promise<Reply>;
}

// For the old formats, which kafkajs unpacks. Sluice packs nothing, so only gzip, which kafkajs brings, can compress.
const { GZIP, Snappy, LZ4 } = kafkajs.CompressionTypes;
for (const codec of [GZIP, Snappy, LZ4] as const) {
  const builtIn = codec === GZIP ? (kafkajs.CompressionCodecs[codec]() as object) : {};
  kafkajs.CompressionCodecs[codec] = () => ({
    ...builtIn,
    decompress: (packed: Buffer) => decompress(codec, packed),
  });
}

/** By the memory that holds the reply. */
const spentBytes = new WeakMap<ArrayBufferLike, number>();

/** kafkajs takes this for the cut-off tail of a fetch, and keeps the batches before it. */
const ENOUGH = Object.assign(new Error("the rest is left for the next fetch"), {
  name: "KafkaJSPartialMessageError",
});

function decodeBatch(decoder: { readonly buffer: Buffer; offset: number }): { records: [WholeBatch] } {
  const reply = decoder.buffer.buffer;
  const first = decoder.offset === 0;
  const spent = spentBytes.get(reply) ?? 0;
  const batch = spent < REPLY_BYTES ? StoredBatch.at(decoder.buffer, decoder.offset) : undefined;
  if (!batch) throw ENOUGH;
  decoder.offset += batch.bytes.length;
  try {
    if (batch.count > MAX_BATCH_RECORDS) throw new Error(`it holds over ${MAX_BATCH_RECORDS} records`);
    const records = batch.unpack(decompress);
    spentBytes.set(reply, spent + records.weight + BATCH_OVERHEAD_BYTES);
    const { nextOffset, transaction, isControl } = batch;
    return {
      records: [{ offset: String(nextOffset - 1), records, transaction, isControlRecord: isControl }],
    };
  } catch (error) {
    // Thrown on, it would fail the other partitions of the reply too.
    if (!first) throw ENOUGH;
    spentBytes.set(reply, REPLY_BYTES);
    return {
      records: [
        { offset: "-1", records: PackedRecords.NONE, isControlRecord: true, unreadable: error as Error },
      ],
    };
  }
}

// kafkajs loads the user of this module with its first fetch, which comes later.
kafkajsFile("protocol/recordBatch/v0/decoder.js").exports = decodeBatch;

export function fetchDecoding({ decode, parse }: ReplyDecoding<unknown>): ReplyDecoding<unknown> {
  return {
    parse,
    decode: async (payload) => {
      spentBytes.delete(payload.buffer);
      const reply = (await decode(payload)) as FetchReply;
      for (const { partitions } of reply.responses) partitions.forEach(hideAborted);
      return reply;
    },
  };
}

/** The filter of kafkajs takes any key of four zero bytes for an abort marker, and lets aborted records through. */
function hideAborted(fetched: FetchedPartition): void {
  if (fetched.abortedTransactions.length === 0) return;
  const ahead = fetched.abortedTransactions.toSorted((a, b) => Number(b.firstOffset) - Number(a.firstOffset));
  const aborting = new Set<bigint>();
  fetched.abortedTransactions = [];
  for (const message of fetched.messages) {
    if (message.transaction === undefined) continue;
    for (let next; (next = ahead.at(-1)) && Number(next.firstOffset) <= Number(message.offset); ahead.pop()) {
      aborting.add(BigInt(next.producerId));
    }
    // A producer has one transaction at a time, so its next marker ends the aborted one.
    if (message.isControlRecord) aborting.delete(message.transaction);
    else message.isControlRecord = aborting.has(message.transaction);
  }
}

/** The committed records from `from` on. Throws when the batch there cannot be read. */
export function batchOf(
  messages: readonly Message[],
  topic: string,
  partition: number,
  from: number,
): RecordBatch {
  checkReadable(messages, topic, partition, from);
  const committed = messages.filter((message) => !message.isControlRecord);
  const records = PackedRecords.join(committed.map(recordsOf), from);
  return { records, nextOffset: Math.max(from, Number(messages.at(-1)?.offset ?? -1) + 1) };
}

/** The record at `offset`, committed or not. Undefined when the fetch ends before it. Throws as `batchOf` does. */
export function recordIn(
  messages: readonly Message[],
  topic: string,
  partition: number,
  offset: number,
): LogRecord | "removed" | undefined {
  checkReadable(messages, topic, partition, offset);
  const covering = messages.find((message) => Number(message.offset) >= offset);
  return covering && (recordsOf(covering).find(offset) ?? "removed");
}

function checkReadable([first]: readonly Message[], topic: string, partition: number, offset: number): void {
  if (first?.unreadable) throw new FailureError(unreadableBatch(topic, partition, offset, first.unreadable));
}

function recordsOf(message: Message): PackedRecords {
  if (message.records) return message.records;
  const { offset, timestamp = -1, key, value } = message;
  return PackedRecords.of([
    { offset: Number(offset), timestampMs: Number(timestamp), key, value, headers: NO_HEADERS },
  ]);
}
