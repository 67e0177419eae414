import type { Command } from "commander";
import { SCHEME } from "../../model/address.js";
import { CommandError } from "../command-error.js";
import { countOf, pagesOf, pathsOf, storeAlone } from "../export/pages.js";
import { type ExportOptions, runExport } from "../export/run-export.js";
import { formatTable, print, printAll } from "../output.js";
import { callServer, remoteCommand, type RemoteOptions, wholeNumber } from "../remote.js";

interface ListOptions extends RemoteOptions {
  readonly prefix?: string;
  readonly limit?: number;
}

const PREFIX_HELP = "only the s: keys whose text starts with this";

export function addListingCommands(program: Command): void {
  remoteCommand(program, "ls [path]")
    .description("list the Stores, the paths of sink://STORE, or the addresses under a path")
    .option("--prefix <text>", PREFIX_HELP)
    .option("--limit <count>", "stop after this many", wholeNumber)
    .action((path: string | undefined, options: ListOptions) => printAll(listed(path, options)));

  remoteCommand(program, "count <path>")
    .description("count the documents under a path, or under each path of sink://STORE")
    .action(async (place: string, options: RemoteOptions) => {
      const counts = [];
      for await (const path of pathsOf(options, place))
        counts.push({ path, count: await countOf(options, path) });
      const only = storeAlone(place) === undefined ? counts[0] : undefined;
      if (options.json) print(JSON.stringify(only ? { count: only.count } : { paths: counts }));
      else
        print(
          only
            ? String(only.count)
            : formatTable(
                ["PATH", "DOCUMENTS"],
                counts.map(({ path, count }) => [path, count]),
              ),
        );
    });

  remoteCommand(program, "export <path>")
    .description(
      "write the documents under a path, or all of sink://STORE, as JSON Lines that import reads back",
    )
    .option("-o, --output <file>", "default: standard output")
    .option("--prefix <text>", PREFIX_HELP)
    .option("--progress", "show progress even when standard error is no terminal")
    .option("--no-progress", "show no progress")
    .action((place: string, options: ExportOptions) => runExport(place, options));
}

/** Every name is a canonical URI, so it is safe in a terminal and in JSON as it stands. */
async function* listed(path: string | undefined, options: ListOptions): AsyncGenerator<string> {
  let left = options.limit ?? Infinity;
  if (left === 0) return;
  for await (const uris of urisUnder(path, options)) {
    yield uris
      .slice(0, left)
      .map((uri) => (options.json ? `{"uri":"${uri}"}\n` : `${uri}\n`))
      .join("");
    if ((left -= uris.length) <= 0) return;
  }
}

async function* urisUnder(place: string | undefined, options: ListOptions): AsyncGenerator<string[]> {
  const ofDocuments = place !== undefined && storeAlone(place) === undefined;
  if (options.prefix !== undefined && !ofDocuments)
    throw new CommandError("--prefix picks keys, so it needs a path.");
  if (place === undefined) {
    const { stores } = JSON.parse(await callServer(options, "GET", "/v1/stores")) as { stores: string[] };
    yield stores.map((name) => SCHEME + name);
    return;
  }
  for await (const path of pathsOf(options, place)) {
    if (!ofDocuments) {
      yield [path];
      continue;
    }
    for await (const { lines, skipped } of pagesOf(options, path, options.prefix, options.limit)) {
      if (skipped > 0) process.stderr.write(`sluice: ${skipped} left out, with no address or unreadable\n`);
      yield lines.toString("latin1").match(/(?<=^\{"uri":")[^"]+/gm) ?? [];
    }
  }
}
