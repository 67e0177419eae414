import { expect, onTestFinished } from "vitest";
import { openKafkaLog } from "../../support/drivers.js";
import type { KafkaLogOptions } from "../../../src/mailboxes/kafka/kafka-options.js";
import type { Log } from "../../../src/mailboxes/log.js";
import type { Environment } from "../../../src/model/environment.js";
import { testEnvironment } from "../../support/environment.js";
import { withAdmin } from "../../support/kafka.js";
import { must } from "../log-probes.js";

/** Patient, for a loaded machine. A test of a time limit sets its own. */
export const PATIENT = { requestTimeoutMs: 60_000, sessionTimeoutMs: 60_000 };

/** Closed when the test ends. */
export async function openLog(
  options: KafkaLogOptions,
  environment: Environment = testEnvironment(),
): Promise<Log> {
  const log = await must(openKafkaLog({ ...PATIENT, ...options }, environment));
  onTestFinished(() => log.close());
  return log;
}

/** Makes a topic as its owner would, and waits until it is served. */
export async function createTopic(
  brokers: readonly string[],
  topic: string,
  {
    partitions = 1,
    config = {} as Record<string, string>,
    replicas = undefined as number[] | undefined,
  } = {},
): Promise<void> {
  const configEntries = Object.entries({ "cleanup.policy": "delete", ...config }).map(([name, value]) => ({
    name,
    value,
  }));
  const layout = replicas
    ? { replicaAssignment: [{ partition: 0, replicas }] }
    : { numPartitions: partitions };
  await withAdmin(brokers, (admin) =>
    admin.createTopics({
      topics: [{ topic, configEntries, ...layout }],
      waitForLeaders: false,
      timeout: 60_000,
    }),
  );
  const log = await openLog({ brokers });
  await expect.poll(() => log.watermarks(topic)).toHaveLength(partitions);
}

export async function deleteTopic(brokers: readonly string[], topic: string): Promise<void> {
  await withAdmin(brokers, (admin) => admin.deleteTopics({ topics: [topic], timeout: 60_000 }));
  const log = await openLog({ brokers });
  await expect.poll(() => log.describe(topic)).toMatchObject({ code: "NOT_FOUND" });
}
