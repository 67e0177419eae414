import type { Command } from "commander";
import type { SourceJson } from "../../service/sources.js";
import { formatTable, printable } from "../output.js";
import { remoteCommand, type RemoteOptions, show } from "../remote.js";
import { addRebuildCommand } from "./source-rebuild.js";
import { addSeekCommand } from "./source-seek.js";
import { addSwitchCommands } from "./switches.js";

export function addSourceCommand(program: Command): void {
  const parent = program.command("source").description("see and steer the sources");
  remoteCommand(parent, "list")
    .description("show each source's state and lag, and what holds it back")
    .action((options: RemoteOptions) => show(options, "/v1/sources", formatSources));
  addSwitchCommands(parent, "source");
  addSeekCommand(parent);
  addRebuildCommand(parent);
}

function formatSources(answer: string): string {
  const { sources } = JSON.parse(answer) as { sources: SourceJson[] };
  if (sources.length === 0) return "No source is configured.";
  const table = formatTable(
    ["SOURCE", "STORE", "TOPIC", "STATE", "PARTITIONS", "LAG", "PAUSED AT"],
    sources.map((each) => [
      each.name,
      each.store,
      each.topic,
      each.state,
      each.partitions,
      each.lag,
      each.paused_at,
    ]),
  );
  const troubles = sources.flatMap(({ name, rebuild, trouble }) => [
    ...(rebuild ? [`${name}: rebuilt from ${rebuild.done} of ${rebuild.total} offsets so far.`] : []),
    ...(trouble ? [printable(`${name}: ${trouble}`)] : []),
  ]);
  return troubles.length === 0 ? table : `${table}\n\n${troubles.join("\n")}`;
}
