import type { PartitionJson } from "./partitions.js";

export function partitionName({ source, topic, partition }: PartitionJson): string {
  return `${topic}/${partition}${source === null ? "" : ` of source ${source}`}`;
}

/** In a sentence, why a partition does not move. Undefined while its waits are ordinary ones. */
export function troubleOf(entry: PartitionJson): string | undefined {
  const { stopped, blocked_by: blocker } = entry;
  if (stopped) return `${partitionName(entry)} has stopped. ${stopped.message}`;
  if (!blocker?.failure) return undefined;
  const record = `${blocker.offset === null ? "" : ` at offset ${blocker.offset}`}${blocker.uri ? ` (${blocker.uri})` : ""}`;
  return `${partitionName(entry)} waits${record}: ${blocker.failure.message}`;
}
