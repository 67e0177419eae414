import type { Command } from "commander";
import type { ProgramsJson, ReloadedJson } from "../../service/reloader.js";
import { formatTable, print, printable } from "../output.js";
import { callServer, remoteCommand, type RemoteOptions, show } from "../remote.js";

const SHOWN_DIGITS = 12;

/** A gateway names each entry's process. */
type Named<Entry> = Entry & { readonly process?: string };

export function addReloadCommands(program: Command): void {
  remoteCommand(program, "reload")
    .description("load programs, routes, tokens and certificates again; a broken file changes nothing")
    .action(async (options: RemoteOptions) => {
      const text = await callServer(options, "POST", "/v1/reload");
      const { changed } = JSON.parse(text) as ReloadedJson;
      if (options.json) print(text);
      else
        print(
          changed.length === 0 ? "Reloaded. No program has changed." : `Reloaded.\n\n${formatCode(changed)}`,
        );
    });

  remoteCommand(program, "programs")
    .description("show the hash of each program, library and source that each process runs")
    .action((options: RemoteOptions) =>
      show(options, "/v1/programs", (answer) => {
        const { programs, loads } = JSON.parse(answer) as ProgramsJson;
        const table = programs.length === 0 ? "No program is configured." : formatCode(programs);
        return [table, "", ...loads.map(formatLoad)].join("\n");
      }),
    );
}

function formatCode(entries: readonly Named<ReloadedJson["changed"][number]>[]): string {
  const several = entries.some(({ process }) => process !== undefined);
  const rows = entries
    .toSorted((a, b) => a.kind.localeCompare(b.kind) || a.name.localeCompare(b.name))
    .map(({ kind, name, hash, process }) => [kind, name, hash?.slice(0, SHOWN_DIGITS) ?? "removed", process]);
  return formatTable(["KIND", "NAME", "HASH", ...(several ? ["PROCESS"] : [])], rows);
}

function formatLoad({
  process = "This process",
  loaded_at: at,
  refused,
}: Named<ProgramsJson["loads"][number]>): string {
  return printable(
    `${process} loaded at ${at}.${refused === null ? "" : ` A later reload was refused: ${refused}`}`,
  );
}
