import { createRequire } from "node:module";
import kafkajs, { type Batch, type IHeaders } from "kafkajs";
import { unreadableBatch } from "../log-failures.js";
import { type LogRecord, NO_HEADERS, type RecordBatch } from "../log.js";
import { decompress } from "./decompress.js";
import { FailureError } from "./kafka-errors.js";

// kafkajs decodes the records. This file bounds that work and mends its result, below the public API.

/** What one reply may unpack to. The batch that passes it is the last; the rest are fetched again. */
const REPLY_BYTES = 8 * 1024 * 1024;
/** What a decoded record costs beyond its bytes. */
const RECORD_OVERHEAD_BYTES = 256;
/** kafkajs passes a batch's records as the arguments of one call, which overflows the stack not far above this. */
const MAX_BATCH_RECORDS = 100_000;

export interface Message {
  readonly offset: string;
  readonly timestamp: string;
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly headers?: IHeaders;
  /** Also set on whatever else must move the position without being delivered. */
  isControlRecord?: boolean;
  readonly batchContext?: { readonly producerId: string; readonly inTransaction: boolean };
  /** It stands for a batch that cannot be decoded. */
  readonly unreadable?: Error;
}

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

let unpackedBytes = 0;
const { GZIP, Snappy, LZ4, ZSTD } = kafkajs.CompressionTypes;
for (const codec of [GZIP, Snappy, LZ4, ZSTD] as const) {
  // Sluice packs nothing, so only gzip, which kafkajs brings, can still compress.
  const builtIn = codec === GZIP ? (kafkajs.CompressionCodecs[codec]() as object) : {};
  const unpack = (packed: Buffer): Buffer => {
    const bytes = decompress(codec, packed);
    unpackedBytes += bytes.length;
    return bytes;
  };
  kafkajs.CompressionCodecs[codec] = () => ({ ...builtIn, decompress: unpack });
}

/** By the memory that holds the reply. */
const spentBytes = new WeakMap<ArrayBufferLike, number>();

interface Decoder {
  readonly buffer: Buffer;
  readonly offset: number;
}
type DecodeBatch = (
  decoder: Decoder,
) => Promise<{ firstOffset: string; lastOffsetDelta: number; records: Message[] }>;

/** kafkajs takes this for the cut-off tail of a fetch, and keeps the batches before it. */
const ENOUGH = Object.assign(new Error("the rest is left for the next fetch"), {
  name: "KafkaJSPartialMessageError",
});

function placeholder(offset: number): Message {
  return { offset: String(offset), timestamp: "0", key: null, value: null, isControlRecord: true };
}

function bounded(decodeBatch: DecodeBatch): (decoder: Decoder) => Promise<{ records: Message[] }> {
  return async (decoder) => {
    const reply = decoder.buffer.buffer;
    const first = decoder.offset === 0;
    const spent = spentBytes.get(reply) ?? 0;
    if (spent >= REPLY_BYTES) throw ENOUGH;
    const before = unpackedBytes;
    const decoding = decodeBatch(decoder);
    const unpacked = unpackedBytes - before;
    try {
      const { firstOffset, lastOffsetDelta, records } = await decoding;
      if (records.length > MAX_BATCH_RECORDS) throw new Error(`it holds over ${MAX_BATCH_RECORDS} records`);
      spentBytes.set(reply, spent + unpacked + records.length * RECORD_OVERHEAD_BYTES);
      // Compaction leaves batches that end early or are empty. kafkajs would fetch an empty one for ever.
      const last = Number(firstOffset) + lastOffsetDelta;
      if (Number(records.at(-1)?.offset) !== last) records.push(placeholder(last));
      return { records };
    } catch (error) {
      // Thrown on, it would fail the other partitions of the reply too.
      if (!first || (error as Error).name === ENOUGH.name) throw ENOUGH;
      spentBytes.set(reply, REPLY_BYTES);
      return { records: [{ ...placeholder(-1), unreadable: error as Error }] };
    }
  };
}

// kafkajs loads the user of this module with its first fetch, which comes later.
const load = createRequire(import.meta.url);
const decoderPath = load.resolve("kafkajs/src/protocol/recordBatch/v0/decoder.js");
const decodeBatch = bounded(load(decoderPath) as DecodeBatch);
Object.assign(load.cache[decoderPath] ?? {}, { exports: decodeBatch });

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
  const aborting = new Set<string>();
  fetched.abortedTransactions = [];
  for (const message of fetched.messages) {
    if (!message.batchContext?.inTransaction) continue;
    for (let next; (next = ahead.at(-1)) && Number(next.firstOffset) <= Number(message.offset); ahead.pop()) {
      aborting.add(next.producerId);
    }
    // A producer has one transaction at a time, so its next marker ends the aborted one.
    if (message.isControlRecord) aborting.delete(message.batchContext.producerId);
    else message.isControlRecord = aborting.has(message.batchContext.producerId);
  }
}

/** The committed records from `from` on. Throws when the batch there cannot be read. */
export function batchOf(
  messages: readonly Message[],
  topic: string,
  partition: number,
  from: number,
): RecordBatch {
  const cause = messages[0]?.unreadable;
  if (cause) throw new FailureError(unreadableBatch(topic, partition, from, cause));
  const records: LogRecord[] = [];
  let offset = -1;
  for (const message of messages) {
    offset = Number(message.offset);
    if (offset < from || message.isControlRecord) continue;
    const { key, value } = message;
    records.push({ offset, timestampMs: Number(message.timestamp), key, value, headers: headersOf(message) });
  }
  return { records, nextOffset: Math.max(from, offset + 1) };
}

function headersOf({ headers }: Message): LogRecord["headers"] {
  let last: Record<string, Buffer | undefined> | undefined;
  for (const name in headers) {
    const value = headers[name];
    last ??= Object.create(NO_HEADERS) as Record<string, Buffer | undefined>;
    last[name] = ((Array.isArray(value) ? value.at(-1) : value) as Buffer | null) ?? undefined;
  }
  return last ?? NO_HEADERS;
}
