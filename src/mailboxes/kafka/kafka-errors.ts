import { Failure, invalid, tooLarge, unavailable } from "../../model/failure.js";
import { missingTopic } from "../log-failures.js";

// Inside this driver a failed request throws, as in kafkajs. `failureOf` turns it into a Failure at the edge.

/** Carries a Failure that is already worded. */
export class FailureError extends Error {
  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}

/** The cluster is not there yet, and will be in a moment. */
export class NotYetError extends Error {}

interface KafkajsError extends Error {
  readonly type?: string;
  readonly retriable?: boolean;
  readonly errors?: unknown[];
  readonly broker?: string;
  readonly code?: unknown;
  /** The setting whose absence would explain a hang-up. */
  readonly lacking?: string;
}

/** kafkajs wraps an error once for each layer that gave up on it. */
function rootOf(error: unknown): KafkajsError {
  const { cause, errors } = error as KafkajsError;
  const inner = cause ?? errors?.[0];
  return inner instanceof Error ? rootOf(inner) : (error as KafkajsError);
}

/** The name that kafkajs gives the broker's error code. */
export function errorType(error: unknown): string | undefined {
  const { name, type, message } = rootOf(error);
  // It reports a connection that is lost during the exchange under the same name.
  const refused =
    name === "KafkaJSSASLAuthenticationError" &&
    !/Connection error|Closed connection|Not connected/.test(message);
  if (!refused) return type;
  return message.includes("not supported") ? "UNSUPPORTED_SASL_MECHANISM" : "SASL_AUTHENTICATION_FAILED";
}

/** Leadership is moving or still loading, so the same request may work in a moment. */
export function isPassing(error: unknown): boolean {
  const root = rootOf(error);
  return root instanceof NotYetError || (root.retriable === true && root.type !== undefined);
}

/** No broker has answered. Another connection, or another broker, may do. */
export function isUnanswered(error: unknown): boolean {
  return errorType(error) === undefined && !(rootOf(error) instanceof FailureError) && !isPassing(error);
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
  const root = rootOf(error);
  if (root instanceof FailureError) return root.failure;
  const type = errorType(error);
  switch (type) {
    case undefined:
      return unavailable(`Kafka: ${describeSilence(root)}`);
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
      return unavailable(`Kafka answered ${type} for topic ${topic}: ${HINTS[type] ?? root.message}`);
  }
}

function describeSilence({ broker, message, code, lacking }: KafkajsError): string {
  if (broker === undefined) return message;
  const reason = message.replace("Connection error:", "").trim() || String(code);
  return `no answer from broker ${broker}: ${reason}${lacking ? ` (does this listener need ${lacking}?)` : ""}`;
}
