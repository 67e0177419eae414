import { Failure, invalid, unavailable } from "../model/failure.js";
import type { AppendOutcome, Membership, TopicSpec } from "./log.js";

/** Retryable, since someone may be about to create it. */
export function missingTopic(topic: string): Failure {
  return new Failure("NOT_FOUND", `topic ${topic} does not exist`, true);
}

export function missingPartition(topic: string, partition: number): Failure {
  return new Failure("NOT_FOUND", `topic ${topic} has no partition ${partition}`, true);
}

export const LOG_CLOSED = unavailable("the Log is closed");
export const NO_MEMBERSHIP: Membership = { failure: LOG_CLOSED, leave: () => Promise.resolve() };
export const PARTITION_REVOKED = unavailable("the partition is no longer assigned to this member");

export function stillJoining(group: string): Failure {
  return unavailable(`joining group ${group}`);
}

export function nothingAppended(failure: Failure): AppendOutcome {
  return { offsets: [], failure, uncertain: 0 };
}

/** Every driver keeps Kafka's rules for names, so that a configuration moves between them. */
export function checkTopicSpec({ name, partitions }: TopicSpec): Failure | undefined {
  if (!/^[\w.-]{1,249}$/.test(name) || name === "." || name === "..") {
    return invalid(
      `${JSON.stringify(name)} is no topic name: use 1 to 249 letters, digits, ".", "_" and "-"`,
    );
  }
  if (!Number.isInteger(partitions) || partitions < 1) {
    return invalid(`topic ${name} needs at least one partition`);
  }
  return undefined;
}

export function unreadableBatch(topic: string, partition: number, offset: number, cause: unknown): Failure {
  return unavailable(
    `the batch at offset ${offset} of ${topic} partition ${partition} cannot be read: ${(cause as Error).message}`,
  );
}
