import kafkajs from "kafkajs";
import { LOOPBACK } from "../../scripts/servers/ports.js";
import { TcpProxy } from "./tcp-proxy.js";

/** The stock client, as another program would use it. */
export function stockKafka(brokers: readonly string[]): kafkajs.Kafka {
  return new kafkajs.Kafka({
    brokers: [...brokers],
    logLevel: kafkajs.logLevel.NOTHING,
    connectionTimeout: 30_000,
  });
}

export async function withAdmin<T>(
  brokers: readonly string[],
  use: (admin: kafkajs.Admin) => Promise<T>,
): Promise<T> {
  const admin = stockKafka(brokers).admin();
  await admin.connect();
  try {
    return await use(admin);
  } finally {
    await admin.disconnect();
  }
}

export function dropTopics(brokers: readonly string[], prefix: string): Promise<void> {
  return withAdmin(brokers, async (admin) => {
    const topics = (await admin.listTopics()).filter((topic) => topic.startsWith(prefix));
    if (topics.length > 0) await admin.deleteTopics({ topics, timeout: 60_000 });
  });
}

/** Removes the records of partition 0 below that offset, as retention does. */
export function deleteRecords(brokers: readonly string[], topic: string, offset: number): Promise<void> {
  return withAdmin(brokers, async (admin) => {
    await admin.fetchTopicOffsets(topic); // loads the metadata, which the next call takes for granted
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: String(offset) }] });
  });
}

/** A broker tells its clients where to connect, so the proxy puts its own port into those replies. */
export async function startKafkaProxy(brokerPort: number): Promise<TcpProxy> {
  const proxy = await TcpProxy.start(brokerPort);
  const advertised = Buffer.concat([Buffer.from(LOOPBACK), Buffer.alloc(4)]);
  advertised.writeInt32BE(brokerPort, LOOPBACK.length);
  proxy.onReply = (chunk) => {
    const at = chunk.indexOf(advertised);
    if (at >= 0) chunk.writeInt32BE(proxy.port, at + LOOPBACK.length);
  };
  return proxy;
}

const API_KEYS = { Produce: 0, Fetch: 1, OffsetCommit: 8, JoinGroup: 11, Heartbeat: 12 };

/** Matches the chunk in which such a request starts, alone or behind others. */
export function kafkaRequest(api: keyof typeof API_KEYS): (chunk: Buffer) => boolean {
  return (chunk) => {
    for (let at = 0; at + 14 < chunk.length; at += 4 + chunk.readUInt32BE(at)) {
      if (chunk.readInt16BE(at + 4) === API_KEYS[api] && chunk.includes("sluice", at + 14)) return true;
    }
    return false;
  };
}
