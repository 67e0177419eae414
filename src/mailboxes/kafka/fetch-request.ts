import type { BrokerConnection } from "./broker-connection.js";
import { errorOfCode } from "./kafka-errors.js";
import type { TopicMetadata } from "./topic-metadata.js";
import { wireExchange } from "./wire.js";

export const READ_COMMITTED = 1;

export interface FetchPlan {
  readonly positions: readonly { readonly partition: number; readonly offset: number }[];
  /** How long the broker may wait for a first record. */
  readonly waitMs: number;
  /** The first batch of a reply comes whole, even when it is over these limits. */
  readonly partitionBytes: number;
  readonly totalBytes: number;
}

export interface FetchedPartition {
  readonly partition: number;
  readonly errorCode: number;
  /** The end, short of transactions that are still open. */
  readonly stableEnd: number;
  readonly aborted: readonly { readonly producer: bigint; readonly firstOffset: number }[];
  readonly batches: Buffer;
}

/** By topic id where the broker can, so that a position is never applied to a topic that was made again. */
export async function requestFetch(
  connection: BrokerConnection,
  topic: TopicMetadata,
  plan: FetchPlan,
  timeoutMs?: number,
): Promise<FetchedPartition[]> {
  const id = connection.knowsTopicIds ? topic.id : undefined;
  const exchange = wireExchange(
    { name: "Fetch", version: id ? 13 : 11, flexible: id !== undefined },
    (writer) => {
      writer.writeInt32(-1); // not a replica
      writer.writeInt32(plan.waitMs).writeInt32(1).writeInt32(plan.totalBytes).writeInt8(READ_COMMITTED);
      writer.writeInt32(0).writeInt32(-1); // no fetch session
      writer.structures([topic], () => {
        if (id) writer.writeBuffer(id);
        else writer.text(topic.name);
        writer.structures(plan.positions, ({ partition, offset }) => {
          writer.writeInt32(partition).writeInt32(-1).writeInt64(offset); // any leader epoch
          if (id) writer.writeInt32(-1); // last_fetched_epoch
          writer.writeInt64(-1).writeInt32(plan.partitionBytes); // only replicas send a log start
        });
      });
      writer.structures([], () => undefined); // forgotten topics
      writer.text(""); // rack
    },
    (reader) => {
      const errorCode = reader.readInt16();
      reader.readInt32(); // session
      const topics = reader.structures(() => {
        if (id) reader.forward(id.length);
        else reader.text();
        return reader.structures((): FetchedPartition => {
          const partition = reader.readInt32();
          const errorCode = reader.readInt16();
          reader.forward(8); // high watermark
          const stableEnd = Number(reader.readInt64());
          reader.forward(8); // log start
          const aborted = reader.structures(() => ({
            producer: reader.readInt64(),
            firstOffset: Number(reader.readInt64()),
          }));
          reader.readInt32(); // preferred replica
          return { partition, errorCode, stableEnd, aborted, batches: reader.bytes() };
        });
      });
      return { errorCode, partitions: topics.flat() };
    },
  );
  const { errorCode, partitions } = await connection.send(exchange, timeoutMs);
  if (errorCode !== 0) throw errorOfCode(errorCode);
  return partitions;
}
