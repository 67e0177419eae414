import { Failure, invalid, tooLarge, unavailable } from "../../model/failure.js";
import { missingTopic } from "../log-failures.js";
import { createErrorFromCode } from "./kafkajs-protocol.js";

// Inside this driver a failed request throws, as in kafkajs. `failureOf` turns it into a Failure at the edge.

/** Carries a Failure that is already worded. */
export class FailureError extends Error {
  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}

/** The connection failed or timed out. Another, or another broker, may do. */
export class ConnectionError extends Error {}

const UNKNOWN_TOPIC = 3;
const UNKNOWN_TOPIC_ID = 100;
const INCONSISTENT_TOPIC_ID = 103;

export function errorOfCode(code: number): Error {
  return createErrorFromCode(
    code === UNKNOWN_TOPIC_ID || code === INCONSISTENT_TOPIC_ID ? UNKNOWN_TOPIC : code,
  );
}

/** The name that kafkajs gives the broker's error code. */
export function errorType(error: unknown): string | undefined {
  const { type, errors } = error as { type?: string; errors?: unknown[] };
  return type ?? (errors?.[0] === undefined ? undefined : errorType(errors[0]));
}

/** Leadership is moving or still loading, so the same request may work in a moment. */
export function isPassing(error: unknown): boolean {
  const { retriable, type } = error as { retriable?: boolean; type?: string };
  return retriable === true && type !== undefined;
}

const HINTS: Readonly<Record<string, string>> = {
  TOPIC_AUTHORIZATION_FAILED: "the user lacks an ACL on the topic",
  GROUP_AUTHORIZATION_FAILED: "the user lacks the Read ACL on the group",
  CLUSTER_AUTHORIZATION_FAILED: "the user lacks an ACL on the cluster",
  INVALID_REPLICATION_FACTOR: "replication_factor is more than the brokers that are up",
  INVALID_SESSION_TIMEOUT:
    "session_timeout is outside the broker's group.min.session.timeout.ms and group.max.session.timeout.ms",
  INCONSISTENT_GROUP_PROTOCOL: "another program's consumers are in the group; give Sluice a group of its own",
  NOT_ENOUGH_REPLICAS: "fewer replicas are in sync than min.insync.replicas",
  UNSUPPORTED_SASL_MECHANISM: "the listener does not offer this sasl.mechanism",
  ILLEGAL_SASL_STATE: "the listener does not use SASL; remove sasl, or use another port",
  UNSUPPORTED_VERSION: "Sluice needs Kafka 2.3 or later",
};

/** Only a record's own size or form is permanent. All else, credentials included, can be put right meanwhile. */
export function failureOf(error: unknown, topic: string): Failure {
  if (error instanceof FailureError) return error.failure;
  const type = errorType(error);
  switch (type) {
    case undefined:
      return unavailable(`Kafka: ${(error as Error).message}`);
    case "UNKNOWN_TOPIC_OR_PARTITION":
      return missingTopic(topic);
    case "MESSAGE_TOO_LARGE":
    case "RECORD_LIST_TOO_LARGE":
      return tooLarge(`the record is over the limit (max.message.bytes) of topic ${topic}`);
    case "INVALID_RECORD":
      return invalid(`topic ${topic} refused the record; a compacted topic takes none without a key`);
    case "SASL_AUTHENTICATION_FAILED":
      return unavailable("Kafka refused the SASL user name or password");
    default:
      return unavailable(
        `Kafka answered ${type} for topic ${topic}: ${HINTS[type] ?? (error as Error).message}`,
      );
  }
}
