import type { PartitionMetadata } from "kafkajs";
import { kafkaRequest, withAdmin } from "../../../test/support/kafka.js";
import { launchKafka } from "../../servers/kafka.js";
import { LOOPBACK } from "../../servers/ports.js";
import { waitFor } from "../../servers/wait-for.js";
import { type Fault, killMidWrite } from "../fault.js";
import { TIMEOUT_MS } from "../timeouts.js";
import { Wire } from "../wire.js";

export const TOPICS = {
  log: "writes",
  deadLetters: "writes.dlq",
  feed: "latest",
  source: "clicks",
  output: "entries",
};

type Broker = Awaited<ReturnType<typeof launchKafka>>["nodes"][number];

export interface KafkaCluster extends AsyncDisposable {
  /** Past the proxies. */
  readonly brokers: readonly string[];
  readonly log: object;
  readonly faults: readonly Fault[];
}

export async function startKafkaCluster(count: 1 | 3): Promise<KafkaCluster> {
  const { brokers, nodes, stop } = await launchKafka({
    brokers: count,
    properties: {
      "min.insync.replicas": Math.min(count, 2),
      ...(count > 1 && { "broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 500 }),
    },
  });
  const ports = nodes.map(({ port }) => port);
  const wire = await Wire.before(ports, spell);
  const [isAppend, isCommit] = [kafkaRequest("Produce"), kafkaRequest("OffsetCommit")];
  return {
    brokers,
    log: {
      driver: "kafka",
      brokers: wire.addresses,
      topic: TOPICS.log,
      replication_factor: count,
      session_timeout: `${TIMEOUT_MS}ms`,
      request_timeout: `${TIMEOUT_MS}ms`,
    },
    faults: [
      wire.cutting("cut-kafka-reply", (chunk) => isAppend(chunk) || isCommit(chunk)),
      wire.delaying("delay-kafka-append", isAppend),
      ...(count > 1 ? [killingLeader(nodes)] : []),
    ],
    async [Symbol.asyncDispose]() {
      await wire[Symbol.asyncDispose]();
      await stop();
    },
  };
}

function spell(port: number): Buffer {
  const bytes = Buffer.concat([Buffer.from(LOOPBACK), Buffer.alloc(4)]);
  bytes.writeInt32BE(port, LOOPBACK.length);
  return bytes;
}

function killingLeader(nodes: readonly Broker[]): Fault {
  const untilInSync = () => untilPartitions(nodes, "be in sync", ({ isr }) => isr.length === nodes.length);
  return {
    kind: "kill-leader",
    lane: "servers",
    async inject(random) {
      const { leader } = random.pick(await untilInSync());
      const others = nodes.filter(({ id }) => id !== leader);
      const followers = others.map(({ process }) => process);
      await killMidWrite(nodes[leader]!.process, followers, random);
      await untilPartitions(others, "have new leaders", (partition) => partition.leader !== leader);
      await nodes[leader]!.process.start();
      await untilInSync();
    },
  };
}

function untilPartitions(
  nodes: readonly Broker[],
  what: string,
  test: (partition: PartitionMetadata) => boolean,
) {
  const addresses = nodes.map(({ address }) => address);
  const check = async () => {
    const { topics } = await withAdmin(addresses, (admin) =>
      admin.fetchTopicMetadata({ topics: [TOPICS.log] }),
    );
    return topics[0]!.partitions.every(test) ? topics[0]!.partitions : undefined;
  };
  return waitFor(`the Log's partitions to ${what}`, check, { intervalMs: 250 });
}
