import type { BrokerConnection } from "./broker-connection.js";
import type { BrokerAddress } from "./kafka-options.js";
import { wireExchange } from "./wire.js";

const NO_TOPIC_ID = Buffer.alloc(16);

export interface TopicMetadata {
  readonly name: string;
  /** Differs each time the topic is made. Undefined before Kafka 3.1. */
  readonly id: Buffer | undefined;
  readonly cluster: string;
  /** By partition; undefined while one has no leader. */
  readonly leaders: readonly (BrokerAddress | undefined)[];
}

export interface MetadataReply {
  readonly brokers: readonly BrokerAddress[];
  readonly controller: BrokerAddress | undefined;
  readonly errorCode: number;
  readonly topic: TopicMetadata;
}

/** Names this making of the topic, on this cluster. */
export function incarnationOf({ cluster, id }: TopicMetadata): string {
  return `${cluster}/${id?.toString("base64url") ?? ""}`;
}

/** Never creates the topic, whatever the broker's `auto.create.topics.enable` says. */
export function requestMetadata(connection: BrokerConnection, name: string): Promise<MetadataReply> {
  const flexible = connection.knowsTopicIds;
  const exchange = wireExchange(
    { name: "Metadata", version: flexible ? 12 : 5, flexible },
    (writer) => {
      writer.structures([name], () => {
        if (flexible) writer.writeBuffer(NO_TOPIC_ID);
        writer.text(name);
      });
      writer.writeInt8(0); // allow_auto_topic_creation
      if (flexible) writer.writeInt8(0); // include_topic_authorized_operations
    },
    (reader) => {
      const brokers = new Map<number, BrokerAddress>();
      reader.structures(() => {
        brokers.set(reader.readInt32(), { host: reader.text(), port: reader.readInt32() });
        reader.text(); // rack
      });
      const cluster = reader.text();
      const controller = brokers.get(reader.readInt32());
      const leaders: (BrokerAddress | undefined)[] = [];
      const [found] = reader.structures(() => {
        const errorCode = reader.readInt16();
        reader.text(); // name
        const id = flexible ? reader.readBytes(16) : NO_TOPIC_ID;
        reader.forward(1); // is_internal
        reader.structures(() => {
          reader.readInt16(); // an error here shows as a missing leader
          leaders[reader.readInt32()] = brokers.get(reader.readInt32());
          if (flexible) reader.readInt32(); // leader_epoch
          for (let list = 0; list < 3; list++) reader.skipInt32s(); // replicas: all, in sync, offline
        });
        if (flexible) reader.readInt32(); // topic_authorized_operations
        return { errorCode, id: id.equals(NO_TOPIC_ID) ? undefined : id };
      });
      if (!found) throw new Error(`the broker's metadata leaves out topic ${name}`);
      const topic = { name, id: found.id, cluster, leaders };
      return { brokers: [...brokers.values()], controller, errorCode: found.errorCode, topic };
    },
  );
  return connection.send(exchange);
}
