import type { Command } from "commander";
import type { PartitionJson } from "../../service/partitions.js";
import { formatTable, print, printable } from "../output.js";
import { callServer, remoteCommand, type RemoteOptions, show, wholeNumber, withQuery } from "../remote.js";

interface ResumeOptions extends RemoteOptions {
  readonly topic?: string;
  readonly source?: string;
  readonly partition: number;
  readonly offset?: number;
  readonly newGeneration?: boolean;
}

export function addPartitionCommand(program: Command): void {
  const parent = program
    .command("partition")
    .description("see the partitions of Logs and sources, and restart one");

  remoteCommand(parent, "list [store]")
    .description("show each partition's offsets and lag, and what holds it back")
    .action((store: string | undefined, options: RemoteOptions) =>
      show(options, withQuery("/v1/actors/partitions", { store }), formatList),
    );

  remoteCommand(parent, "resume <store>")
    .description("restart a partition that has stopped")
    .requiredOption("--partition <number>", "which partition", wholeNumber)
    .option("--topic <name>", "its topic (default: the Store's Log)")
    .option("--source <name>", "instead of the topic, the source that reads it")
    .option(
      "--offset <offset>",
      "where to go on (default: the first unread offset that is held)",
      wholeNumber,
    )
    .option("--new-generation", "the topic was made again, so its offsets say nothing of what was applied")
    .action(async (store: string, options: ResumeOptions) => {
      const { topic, source, partition, offset, newGeneration } = options;
      const body = { store, topic, source, partition, offset, new_generation: newGeneration };
      const text = await callServer(options, "POST", "/v1/partitions/resume", body);
      const answer = JSON.parse(text) as { status: string; offset: number; generation: number };
      const place = `at offset ${answer.offset} of generation ${answer.generation}`;
      if (options.json) print(text);
      else if (answer.status === "RESUMED") print(`Partition ${partition} has resumed ${place}.`);
      else print(`Partition ${partition} will resume ${place} once a worker holds it.`);
    });
}

function formatList(answer: string): string {
  const { partitions } = JSON.parse(answer) as { partitions: PartitionJson[] };
  if (partitions.length === 0) return "No partition is known.";
  const table = formatTable(
    ["STORE", "TOPIC", "PARTITION", "STATE", "COMMITTED", "END", "LAG", "IN FLIGHT"],
    partitions.map((entry) => [
      entry.store,
      entry.topic,
      entry.partition,
      entry.state,
      entry.committed_offset,
      entry.end_offset,
      entry.lag,
      entry.in_flight,
    ]),
  );
  const troubles = partitions.flatMap((entry) => troubleOf(entry) ?? []).map(printable);
  return troubles.length === 0 ? table : `${table}\n\n${troubles.join("\n")}`;
}

function troubleOf({ topic, partition, stopped, blocked_by: blocker }: PartitionJson): string | undefined {
  if (stopped) return `${topic}/${partition} has stopped. ${stopped.message}`;
  if (!blocker?.failure) return undefined;
  const record = `${blocker.offset === null ? "" : ` at offset ${blocker.offset}`}${blocker.uri ? ` (${blocker.uri})` : ""}`;
  return `${topic}/${partition} waits${record}: ${blocker.failure.message}`;
}
