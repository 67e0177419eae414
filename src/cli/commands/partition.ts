import type { Command } from "commander";
import { troubleOf } from "../../service/partition-trouble.js";
import type { PartitionJson } from "../../service/partitions.js";
import { CommandError } from "../command-error.js";
import { formatTable, print, printable } from "../output.js";
import {
  callServer,
  remoteCommand,
  type RemoteOptions,
  ServerRefusal,
  show,
  wholeNumber,
  withQuery,
} from "../remote.js";

interface ResumeOptions extends RemoteOptions {
  readonly topic?: string;
  readonly source?: string;
  readonly partition: number | "all";
  readonly offset?: number;
  readonly newGeneration?: boolean;
  readonly continueFrom?: string;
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
    .requiredOption("--partition <number>", "which partition, or `all` for each that has stopped", (text) =>
      text === "all" ? text : wholeNumber(text),
    )
    .option("--topic <name>", "its topic (default: the Store's Log)")
    .option("--source <name>", "instead of the topic, the source that reads it")
    .option(
      "--offset <offset>",
      "where to go on (default: the first unread offset that is held)",
      wholeNumber,
    )
    .option("--new-generation", "the topic was made again, so its offsets say nothing of what was applied")
    .option(
      "--continue-from <group>",
      "the source was renamed or its group changed: go on where that group is",
    )
    .action((store: string, options: ResumeOptions) =>
      options.partition === "all" ? resumeAll(store, options) : resume(store, options.partition, options),
    );
}

async function resume(store: string, partition: number, options: ResumeOptions): Promise<void> {
  const { topic, source, offset, newGeneration: new_generation, continueFrom: continue_from } = options;
  const body = { store, topic, source, partition, offset, new_generation, continue_from };
  const text = await callServer(options, "POST", "/v1/partitions/resume", body);
  const answer = JSON.parse(text) as { status: string; offset: number; generation: number };
  const place = `at offset ${answer.offset} of generation ${answer.generation}`;
  if (options.json) print(text);
  else if (answer.status === "RESUMED") print(`Partition ${partition} has resumed ${place}.`);
  else print(`Partition ${partition} will resume ${place} once a worker holds it.`);
}

/** A process does not know the state of the partitions that others hold, so each is tried. */
async function resumeAll(store: string, options: ResumeOptions): Promise<void> {
  const { topic, source = topic === undefined ? null : undefined } = options;
  const answer = await callServer(options, "GET", withQuery("/v1/actors/partitions", { store }));
  const chosen = (JSON.parse(answer) as { partitions: PartitionJson[] }).partitions.filter(
    (entry) => entry.topic === (topic ?? entry.topic) && (source === undefined || entry.source === source),
  );
  let resumed = 0;
  for (const { partition } of chosen) {
    try {
      await resume(store, partition, options);
      resumed++;
    } catch (error) {
      if (!(error instanceof ServerRefusal && error.status === 409)) throw error;
      process.stderr.write(`${printable(error.message)}\n`);
    }
  }
  if (resumed === 0) throw new CommandError("No such partition has stopped.");
}

function formatList(answer: string): string {
  const { partitions } = JSON.parse(answer) as { partitions: PartitionJson[] };
  if (partitions.length === 0) return "No partition is known.";
  const table = formatTable(
    ["STORE", "TOPIC", "PARTITION", "STATE", "COMMITTED", "END", "LAG", "IN FLIGHT", "SOURCE"],
    partitions.map((entry) => [
      entry.store,
      entry.topic,
      entry.partition,
      entry.state,
      entry.committed_offset,
      entry.end_offset,
      entry.lag,
      entry.in_flight,
      entry.source,
    ]),
  );
  const paused = new Set(partitions.flatMap(({ state, source }) => (state === "suspended" && source) || []));
  const notes = [
    ...partitions.flatMap((entry) => troubleOf(entry) ?? []),
    ...[...paused].map((name) => `The source ${name} is paused. To go on: sluice source resume ${name}`),
  ].map(printable);
  return notes.length === 0 ? table : `${table}\n\n${notes.join("\n")}`;
}
