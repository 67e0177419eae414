import { LocalTopic } from "../../actors/topics/local-topics.js";
import { ConfigError } from "../../config/config-error.js";
import type { Config } from "../../config/schema.js";
import { storeOfSource } from "../../config/sources-section.js";
import { Failure } from "../../model/failure.js";
import type { OpenedStore } from "./open-store.js";

/**
 * Makes the topics that streams with no `brokers` use on a Store's embedded Log. One that Sluice also fills has the
 * partitions that its filler asks for. Undefined for a Store with another Log, or none.
 */
export async function openLocalTopics(
  config: Config,
  { planned, log }: OpenedStore,
): Promise<Map<string, LocalTopic> | undefined> {
  if (!log || planned.log?.driver !== "embedded") return undefined;
  const read = Object.values(config.sources).filter(
    (source) => !source.brokers && storeOfSource(source) === planned.name,
  );
  const feeds = Object.values(config.feeds).filter(({ from }) => from.store === planned.name);
  // Any Store's programs may emit on any output.
  const filled = [...feeds, ...Object.values(config.outputs)].filter(({ brokers }) => !brokers);
  const topics = new Map<string, LocalTopic>();
  for (const { topic: name } of [...read, ...filled]) {
    if (name === undefined) continue;
    const spec = {
      name,
      partitions: filled.find(({ topic }) => topic === name)?.partitions ?? planned.log.partitions,
      replicationFactor: undefined,
      keepsConsumed: true,
      hasSource: read.some(({ topic }) => topic === name),
    };
    const made = await log.topics.log.ensureTopic(spec);
    if (made instanceof Failure)
      throw new ConfigError(`Cannot make the topic ${name} in the Log of "${planned.name}": ${made.message}`);
    topics.set(name, new LocalTopic(log.topics.log, spec));
  }
  return topics;
}
