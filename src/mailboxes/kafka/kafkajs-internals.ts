import type { Socket } from "node:net";
import type { Broker, Cluster, Kafka, TopicOffsets } from "kafkajs";
import type { Clock } from "../../model/environment.js";
import type { KafkaSettings } from "./kafka-options.js";
import { type FetchedBatch, fetchDecoding, type ReplyDecoding } from "./kafkajs-records.js";
import { kafkajsFile } from "./private-kafkajs.js";

// With kafkajs-records.ts, this is all that reaches below the public API of kafkajs, whose version is pinned for it.
// Both patch only Sluice's private copy. docs/kafka.md lists every patch, with its reason.

interface Exchange {
  readonly request: { readonly apiName: string };
  readonly response: ReplyDecoding<unknown>;
  /** Set on requests that the broker may hold. */
  readonly requestTimeout?: number;
}

interface Connection {
  readonly requestQueue: { readonly pending: unknown[]; scheduleCheckPendingRequests: () => void };
  readonly socket?: Socket;
  isConnected(): boolean;
  connect: () => Promise<unknown>;
  send: (exchange: Exchange) => Promise<unknown>;
}

export interface InnerCluster extends Cluster {
  readonly connectionPoolBuilder: { build: (address?: object) => Promise<{ pool: Connection[] }> };
  readonly brokerPool: {
    readonly metadata: { readonly clusterId: string } | null;
    createBroker: (options: object) => Broker;
    withBroker: (ask: (node: object) => Promise<unknown>) => Promise<unknown>;
  };
}

/** Added to the time for which a broker may hold a request. */
const HELD_REQUEST_MARGIN_MS = 500;

/** Runs `create`, which makes one producer, consumer or admin, and also gives the Cluster that kafkajs made for it. */
export function withCluster<Role>(
  kafka: Kafka,
  create: (kafka: Kafka) => Role,
  settings: KafkaSettings,
  clock: Clock,
): { role: Role; cluster: InnerCluster } {
  const factories = kafka as unknown as Record<symbol, (options: object) => InnerCluster>;
  const key = Object.getOwnPropertySymbols(kafka).find((each) =>
    each.description?.endsWith(":createCluster"),
  );
  const createCluster = key && factories[key];
  if (!createCluster) throw new Error("this version of kafkajs is not the one that Sluice was built for");
  let cluster!: InnerCluster;
  factories[key] = (options) => (cluster = createCluster(options));
  const role = create(kafka);

  const { connectionPoolBuilder: builder, brokerPool } = cluster;
  const { build } = builder;
  let seeds = 0;
  builder.build = async (address) => {
    // kafkajs splits a seed at its first colon, which breaks an IPv6 address.
    const built = await build(address ?? settings.seeds[seeds++ % settings.seeds.length]);
    for (const connection of built.pool) guardConnection(connection, settings, clock);
    return built;
  };
  // kafkajs swallows what the brokers answered, such as a missing ACL.
  const withBroker = brokerPool.withBroker.bind(brokerPool);
  brokerPool.withBroker = async (ask) => {
    let refusal: unknown;
    const reply = await withBroker((node) =>
      ask(node).catch((error) => Promise.reject((refusal = error as Error))),
    );
    if (reply === null) throw refusal;
    return reply;
  };
  return { role, cluster };
}

function guardConnection(
  connection: Connection,
  { tls, sasl, requestTimeoutMs }: KafkaSettings,
  clock: Clock,
): void {
  // After its first reply, the queue would look at itself every millisecond for good.
  const queue = connection.requestQueue;
  const scheduleCheck = queue.scheduleCheckPendingRequests.bind(queue);
  queue.scheduleCheckPendingRequests = () => void (queue.pending.length > 0 && scheduleCheck());

  const connect = connection.connect.bind(connection);
  let connecting: Promise<unknown> | undefined;
  connection.connect = () => {
    if (connecting || connection.isConnected()) return connecting ?? connect();
    // Half a reply from the last socket would be taken for the start of the next one.
    connection.socket?.removeAllListeners("data").removeAllListeners("end").destroy();
    Object.assign(connection, { chunks: [], bytesBuffered: 0, bytesNeeded: 4 });
    return (connecting = connect().finally(() => (connecting = undefined)));
  };

  const send = connection.send.bind(connection);
  let served = false;
  connection.send = async (exchange) => {
    const { apiName } = exchange.request;
    const greeting = apiName === "ApiVersions";
    const heldMs =
      greeting || !exchange.requestTimeout ? 0 : exchange.requestTimeout + HELD_REQUEST_MARGIN_MS;
    const limitMs = Math.round(Math.max(requestTimeoutMs / (greeting ? 3 : 2), heldMs));
    // The time limit of kafkajs polls ten times a second, and leaves the dead socket in use.
    const { socket } = connection;
    const cancel = clock.after(limitMs, () => socket?.destroy(new Error(`silent for ${limitMs} ms`)));
    try {
      const reply = await send({ ...exchange, response: decodingOf(exchange) });
      served ||= !greeting;
      return reply;
    } catch (error) {
      // A listener that expects other security just hangs up. When it does so tells which.
      const lacking = greeting ? !tls && "tls" : !sasl && !served && "sasl";
      throw lacking ? Object.assign(error as Error, { lacking }) : error;
    } finally {
      cancel();
    }
  };
}

function decodingOf({ request, response }: Exchange): ReplyDecoding<unknown> {
  if (request.apiName === "Fetch") return fetchDecoding(response);
  if (request.apiName !== "Metadata") return response;
  // One partition without a leader would fail the reply, and so stop all the others.
  const parse = (reply: unknown): Promise<unknown> => {
    const { topicMetadata } = reply as Awaited<ReturnType<Broker["metadata"]>>;
    for (const topic of topicMetadata)
      for (const each of topic.partitionMetadata) each.partitionErrorCode = 0;
    return response.parse(reply);
  };
  return { ...response, parse };
}

export type ProduceRequest = Parameters<Broker["produce"]>[0];
export interface ProducingBroker {
  produce(request: ProduceRequest): Promise<unknown>;
  initProducerId(request: object): Promise<{ producerId: number }>;
}

/** Passes each attempt of a producer's sends through `attempt`, its own retries included. */
export function interceptProduce(
  { brokerPool }: InnerCluster,
  attempt: (request: ProduceRequest, broker: ProducingBroker) => Promise<unknown>,
): void {
  const { createBroker } = brokerPool;
  brokerPool.createBroker = (options) => {
    const broker = createBroker(options) as Broker & ProducingBroker;
    const plain = {
      produce: broker.produce.bind(broker),
      initProducerId: broker.initProducerId.bind(broker),
    };
    return Object.assign(broker, { produce: (request: ProduceRequest) => attempt(request, plain) });
  };
}

/** The object behind a running consumer. */
export interface ConsumerGroup {
  /** Made anew by each join. It commits under that join's id, and does not retry. */
  readonly offsetManager: { commitOffsets(offsets: { topics: TopicOffsets[] }): Promise<void> };
  /** Sends one, unless the last is more recent than `interval`. */
  heartbeat: (options: { interval: number }) => Promise<void>;
}

interface InnerGroup extends ConsumerGroup {
  readonly cluster: Cluster;
  readonly groupId: string;
  connect: (this: InnerGroup) => Promise<void>;
  fetch: (nodeId: string) => Promise<FetchedBatch[]>;
  recoverFromFetch: (error: Error) => Promise<void>;
}

export interface GroupHooks {
  started(group: ConsumerGroup): void;
  /** How long the next fetch may wait for records. With every partition paused, the consumer sleeps that long. */
  waitMs(): number;
  /** Sees every partition of a reply, with or without records. */
  fetched(batch: FetchedBatch): void;
  /** Stands in for the recovery of kafkajs, which resets an offset that is out of range. */
  fetchFailed(error: Error): Promise<void>;
  /** True when the coordinator may have moved, and the member should follow it. */
  heartbeatFailed(error: unknown): boolean;
}

const groupHooks = new WeakMap<Cluster, GroupHooks>();

/** Call it before `consumer.run`. */
export function hookGroup(cluster: Cluster, hooks: GroupHooks): void {
  groupHooks.set(cluster, hooks);
}

const { prototype } = kafkajsFile("consumer/consumerGroup.js").exports as { prototype: InnerGroup };
const connectGroup = prototype.connect;
prototype.connect = function () {
  const hooks = groupHooks.get(this.cluster);
  if (hooks) attach(this, hooks);
  return connectGroup.call(this);
};

function attach(group: InnerGroup, hooks: GroupHooks): void {
  Object.defineProperty(group, "maxWaitTime", { get: () => hooks.waitMs() });
  const recover = group.recoverFromFetch.bind(group);
  group.recoverFromFetch = (error) =>
    error.name === "KafkaJSStaleTopicMetadataAssignment" ? recover(error) : hooks.fetchFailed(error);
  // kafkajs keeps calling a dead coordinator until it crashes, and the group then waits out this member's session.
  const heartbeat = group.heartbeat.bind(group);
  group.heartbeat = (options) =>
    heartbeat(options).catch(async (error: unknown) => {
      if (!hooks.heartbeatFailed(error)) throw error;
      const coordinator = await group.cluster
        .findGroupCoordinator({ groupId: group.groupId })
        .catch(() => undefined);
      if (coordinator) for (const user of [group, group.offsetManager]) Object.assign(user, { coordinator });
    });
  const fetch = group.fetch.bind(group);
  group.fetch = async (nodeId) => {
    const batches = await fetch(nodeId);
    for (const batch of batches) {
      hooks.fetched(batch);
      // One that holds only markers or aborted records moves the position too, so it must reach `eachBatch`.
      if (batch.rawMessages.length > 0) Object.assign(batch, NEVER_EMPTY);
    }
    return batches;
  };
  hooks.started(group);
}

const NEVER_EMPTY = { isEmpty: () => false, isEmptyDueToFiltering: () => false };
