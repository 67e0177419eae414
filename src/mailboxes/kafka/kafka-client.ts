import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import type { ISocketFactoryArgs, Kafka, KafkaConfig, PartitionMetadata } from "kafkajs";
import type { Environment } from "../../model/environment.js";
import { missingPartition, missingTopic } from "../log-failures.js";
import { errorType, FailureError, isUnanswered } from "./kafka-errors.js";
import type { KafkaSettings } from "./kafka-options.js";
import { type InnerCluster, withCluster } from "./kafkajs-internals.js";
import { kafkajs } from "./private-kafkajs.js";

const KEEP_ALIVE_MS = 60_000;

export interface KafkaContext {
  readonly settings: KafkaSettings;
  readonly sasl: KafkaConfig["sasl"];
  readonly environment: Environment;
}

/**
 * One kafkajs producer, consumer or admin, with its sockets. Each serves one topic, because kafkajs asks for the
 * metadata of all its topics at once, and one that is missing fails the rest.
 */
export class KafkaClient<Role> {
  readonly role: Role;
  readonly cluster: InnerCluster;
  readonly #context: KafkaContext;
  readonly #sockets = new Set<Socket>();
  #loading: Promise<PartitionMetadata[]> | undefined;
  #stale = true;
  #destroyed = false;

  constructor(
    context: KafkaContext,
    readonly topic: string,
    create: (kafka: Kafka) => Role,
  ) {
    const { settings, sasl, environment } = context;
    this.#context = context;
    const kafka = new kafkajs.Kafka({
      brokers: settings.seeds.map(({ host, port }) => `${host}:${port}`),
      clientId: settings.clientId,
      ...(sasl && { sasl: { ...sasl } }),
      socketFactory: (args) => this.#openSocket(args),
      // The limits that apply are shorter ones, which close the socket.
      connectionTimeout: settings.requestTimeoutMs,
      requestTimeout: settings.requestTimeoutMs,
      enforceRequestTimeout: false,
      // Callers retry within their own time, and report each failure once. The log of kafkajs may quote payloads.
      retry: { retries: 0 },
      logLevel: kafkajs.logLevel.NOTHING,
    });
    ({ role: this.role, cluster: this.cluster } = withCluster(kafka, create, settings, environment.clock));
  }

  get clusterId(): string {
    return this.cluster.brokerPool.metadata?.clusterId ?? "";
  }

  /** After a failure kafkajs turns to the next seed, so each is tried once. */
  async connect(): Promise<void> {
    for (let tried = 1; ; tried++) {
      try {
        return await this.cluster.connect();
      } catch (error) {
        if (tried === this.#context.settings.seeds.length || !isUnanswered(error)) throw error;
      }
    }
  }

  /** Connects, and gives the topic's partitions as last seen. Whoever finds them wrong calls `forget`. */
  async partitions(): Promise<PartitionMetadata[]> {
    return this.#stale ? this.freshPartitions() : this.cluster.findTopicPartitionMetadata(this.topic);
  }

  freshPartitions(): Promise<PartitionMetadata[]> {
    return (this.#loading ??= this.#load().finally(() => (this.#loading = undefined)));
  }

  /** It may have been added since the topic was last seen. */
  async partition(partition: number): Promise<PartitionMetadata> {
    const matches = ({ partitionId }: PartitionMetadata): boolean => partitionId === partition;
    const found = (await this.partitions()).find(matches) ?? (await this.freshPartitions()).find(matches);
    if (!found) throw new FailureError(missingPartition(this.topic, partition));
    return found;
  }

  forget(): void {
    this.#stale = true;
  }

  /** Fails whatever is under way, at once and for good. `disconnect` would wait for it, and connect again later. */
  destroy(): void {
    this.#destroyed = true;
    for (const socket of this.#sockets) socket.destroy(new Error("the client is closed"));
  }

  async #load(): Promise<PartitionMetadata[]> {
    try {
      await this.connect();
      await this.cluster.addTargetTopic(this.topic);
      await this.cluster.refreshMetadata();
    } catch (error) {
      this.#stale = true;
      throw errorType(error) === "UNKNOWN_TOPIC_OR_PARTITION"
        ? new FailureError(missingTopic(this.topic))
        : error;
    }
    this.#stale = false;
    return this.cluster.findTopicPartitionMetadata(this.topic);
  }

  #openSocket({ host, port, onConnect }: ISocketFactoryArgs): Socket {
    if (this.#destroyed) throw new Error("the client is closed");
    const { tls, requestTimeoutMs } = this.#context.settings;
    // A third of a call's time, so that one silent broker leaves time to try another.
    const limitMs = Math.round(requestTimeoutMs / 3);
    const cancel = this.#context.environment.clock.after(limitMs, () =>
      socket.destroy(new Error(`silent for ${limitMs} ms`)),
    );
    const explain = (error: Error): void => {
      if (tls && /disconnected|wrong version|ECONNRESET/.test(error.message)) {
        error.message = `${error.message.trim()} (does this listener use TLS?)`;
      }
    };
    const connected = (): void => {
      cancel();
      socket.off("error", explain);
      onConnect();
    };
    const socket: Socket = tls
      ? connectTls({ host, port, ...(isIP(host) ? {} : { servername: host }), ...tls }, connected)
      : connect({ host, port }, connected);
    this.#sockets.add(socket);
    socket.on("error", explain).on("close", () => {
      cancel();
      this.#sockets.delete(socket);
      // kafkajs unrefs a dead socket after each failure, which would add a listener every time.
      socket.unref = () => socket;
    });
    return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
  }
}
