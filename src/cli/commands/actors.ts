import { type Command, Option } from "commander";
import { ACTOR_KINDS, ACTOR_ORDERS } from "../../service/actor-list.js";
import type { AddressJson } from "../../service/inspection.js";
import { type Cell, formatTable, indentJson } from "../output.js";
import { remoteCommand, type RemoteOptions, show, wholeNumber, withQuery } from "../remote.js";

interface ActorsOptions extends RemoteOptions {
  readonly kind?: string;
  readonly store?: string;
  readonly sort?: string;
  readonly limit: number;
  readonly document?: boolean;
}

/** Only an address actor has all of these. */
type Actor = Partial<AddressJson> & Partial<Record<"name" | "store" | "process", string>>;

export function addActorsCommand(program: Command): void {
  remoteCommand(program, "actors [uri]")
    .description("list the busiest actors, or show the one at an address")
    .addOption(new Option("--kind <kind>", "which actors to list").choices(ACTOR_KINDS))
    .option("--store <name>", "only this Store's")
    .addOption(new Option("--sort <order>", "what makes an actor busy").choices(ACTOR_ORDERS))
    .option("--limit <count>", "how many to list", wholeNumber, 20)
    .option("--document", "with an address, also show the actor's working document")
    .action(async (uri: string | undefined, options: ActorsOptions) => {
      const { kind, store, sort, limit, document } = options;
      const path =
        uri === undefined
          ? withQuery("/v1/actors", { kind, store, sort, limit })
          : withQuery("/v1/actors/address", { uri, document });
      await show(options, path, uri === undefined ? formatList : formatOne);
    });
}

function formatList(text: string): string {
  const { actors } = JSON.parse(text) as { actors: Actor[] };
  if (actors.length === 0) return "No actor is live.";
  const viaGateway = actors.some((actor) => actor.process !== undefined);
  return formatTable(
    [
      "ACTOR",
      "STATE",
      "MAILBOX",
      "OPERATIONS",
      "COMMITS",
      "CONFLICTS",
      "LAST FAILURE",
      ...(viaGateway ? ["PROCESS"] : []),
    ],
    actors.map((actor) => [
      actor.uri ?? actor.name ?? actor.store,
      actor.state,
      actor.mailbox,
      actor.operations,
      actor.commits,
      actor.conflicts,
      actor.last_failure?.code,
      actor.process,
    ]),
  );
}

function formatOne(text: string): string {
  const actor = JSON.parse(text) as Omit<Actor, "marks"> & { marks: Record<string, Cell>[] };
  const failure = actor.last_failure && `${actor.last_failure.code}: ${actor.last_failure.message}`;
  const fields: [string, Cell][] = [
    ["state", actor.state],
    ["mailbox", actor.mailbox],
    ["operations", actor.operations],
    ["commits", actor.commits],
    ["conflicts", actor.conflicts],
    ["revision", actor.revision],
    ["last failure", failure],
  ];
  if (actor.process !== undefined) fields.push(["process", actor.process]);
  const parts = [
    formatTable(
      ["uri", actor.uri ?? ""],
      fields.map(([name, value]) => [name, String(value ?? "-")]),
    ),
  ];
  if (actor.marks.length > 0) {
    const columns = ["source", "sequence", "at", "failed"];
    const rows = actor.marks.map((mark) => columns.map((column) => mark[column]));
    parts.push(formatTable(["MARK", "SEQUENCE", "AT", "FAILED"], rows));
  }
  // Cut from the text, so that its numbers keep their digits.
  const document = /^ {2}"document": (\{\n[^]*?\n {2}\}|\{\}|null)/m.exec(indentJson(text))?.[1];
  if (document !== undefined)
    parts.push(document === "null" ? "The actor holds no document." : document.replaceAll("\n  ", "\n"));
  return parts.join("\n\n");
}
