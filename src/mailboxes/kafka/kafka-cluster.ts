import { backoffMs, type Environment, sleep } from "../../model/environment.js";
import { type Failure, overloaded, unavailable } from "../../model/failure.js";
import { LOG_CLOSED, missingPartition, missingTopic } from "../log-failures.js";
import { type BrokerConnection, ConnectionSet } from "./broker-connection.js";
import {
  ConnectionError,
  errorOfCode,
  errorType,
  FailureError,
  failureOf,
  isPassing,
} from "./kafka-errors.js";
import type { BrokerAddress, KafkaSettings } from "./kafka-options.js";
import { type MetadataReply, requestMetadata, type TopicMetadata } from "./topic-metadata.js";

const MAX_CALLS = 1024;
/** A second try gets past a connection that had gone stale. More would only delay the news of an outage. */
const MAX_CONNECTION_FAILURES = 2;
const LEADER_NOT_AVAILABLE = 5;

/** Knows which broker serves what, and gives calls their retries and their time limit. */
export class KafkaCluster {
  readonly connections: ConnectionSet;
  readonly #topics = new Map<string, Promise<TopicMetadata>>();
  readonly #coordinators = new Map<string, BrokerAddress>();
  /** The one that last answered comes first. The seeds stay, for when all the others have moved. */
  #brokers: readonly BrokerAddress[];
  #calls = 0;
  #closed = false;

  constructor(
    readonly settings: KafkaSettings,
    readonly environment: Environment,
  ) {
    this.connections = new ConnectionSet(settings, environment);
    this.#brokers = settings.seeds;
  }

  /** Runs one call of the Log. `work` must be safe to repeat. */
  async call<T>(topic: string, work: () => Promise<T>): Promise<T | Failure> {
    if (this.#closed) return LOG_CLOSED;
    if (this.#calls >= MAX_CALLS) return overloaded(`${MAX_CALLS} calls already wait for Kafka`);
    const { clock, random } = this.environment;
    const { requestTimeoutMs } = this.settings;
    let last = unavailable(`Kafka did not answer within ${requestTimeoutMs} ms`);
    let expired = false;
    const attempts = async (): Promise<T | Failure> => {
      for (let failures = 1, lostConnections = 0; !expired; failures++) {
        try {
          return await work();
        } catch (error) {
          this.forget(topic);
          last = failureOf(error, topic);
          const again =
            error instanceof ConnectionError ? ++lostConnections < MAX_CONNECTION_FAILURES : isPassing(error);
          if (!again) break;
          await sleep(clock, backoffMs(random, failures, 10, 250));
        }
      }
      return last;
    };
    this.#calls++;
    return new Promise((resolve) => {
      const cancel = clock.after(requestTimeoutMs, () => {
        expired = true;
        resolve(last);
      });
      void attempts().then((result) => {
        this.#calls--;
        cancel();
        resolve(result);
      });
    });
  }

  /** Asks one broker after another, until one can be reached. */
  async anyBroker<T>(ask: (connection: BrokerConnection) => Promise<T>): Promise<T> {
    let firstError: unknown;
    for (const address of this.#brokers) {
      try {
        return await ask(await this.connections.to(address, "control"));
      } catch (error) {
        if (!(error instanceof ConnectionError)) throw error;
        firstError ??= error;
        this.#brokers = [...this.#brokers.filter((other) => !sameAddress(other, address)), address];
      }
    }
    throw firstError;
  }

  async metadata(topic: string): Promise<MetadataReply> {
    const reply = await this.anyBroker((connection) => requestMetadata(connection, topic));
    const current = [...reply.brokers, ...this.settings.seeds];
    const kept = this.#brokers.filter((known) => current.some((address) => sameAddress(address, known)));
    const added = reply.brokers.filter((address) => !kept.some((known) => sameAddress(address, known)));
    this.#brokers = [...kept, ...added];
    return reply;
  }

  /** As last seen. Whoever finds it wrong calls `forget`. */
  topic(name: string): Promise<TopicMetadata> {
    return this.#topics.get(name) ?? this.freshTopic(name);
  }

  freshTopic(name: string): Promise<TopicMetadata> {
    const loading = this.metadata(name).then(({ errorCode, topic }) => {
      if (errorCode === 0) return topic;
      const error = errorOfCode(errorCode);
      throw errorType(error) === "UNKNOWN_TOPIC_OR_PARTITION" ? new FailureError(missingTopic(name)) : error;
    });
    this.#topics.set(name, loading);
    loading.catch(() => this.#topics.get(name) === loading && this.forget(name));
    return loading;
  }

  forget(topic: string): void {
    this.#topics.delete(topic);
  }

  /** The topic with that partition in it, which may have been added since it was last seen. */
  async topicWith(name: string, partition: number): Promise<TopicMetadata> {
    let topic = await this.topic(name);
    if (!(partition in topic.leaders)) topic = await this.freshTopic(name);
    if (!(partition in topic.leaders)) throw new FailureError(missingPartition(name, partition));
    return topic;
  }

  /** Runs `ask` on the group's coordinator, which is looked up again after a failure. */
  async withCoordinator<T>(
    group: string,
    connections: ConnectionSet,
    ask: (connection: BrokerConnection) => Promise<T>,
  ): Promise<T> {
    let address = this.#coordinators.get(group);
    if (!address) {
      address = (await this.anyBroker((any) => any.request("GroupCoordinator", { groupId: group })))
        .coordinator;
      this.#coordinators.set(group, address);
    }
    try {
      return await ask(await connections.to(address, "control"));
    } catch (error) {
      if (error instanceof ConnectionError || isPassing(error)) this.#coordinators.delete(group);
      throw error;
    }
  }

  close(): void {
    this.#closed = true;
    this.connections.close();
  }
}

export function leaderOf(topic: TopicMetadata, partition: number): BrokerAddress {
  const leader = topic.leaders[partition];
  if (!leader) throw errorOfCode(LEADER_NOT_AVAILABLE);
  return leader;
}

function sameAddress(a: BrokerAddress, b: BrokerAddress): boolean {
  return a.host === b.host && a.port === b.port;
}
