import { type Command, Option } from "commander";
import type { LetterJson, LetterPageJson, ReplayJson, WholeLetterJson } from "../../service/dead-letters.js";
import { FAILURE_CODES } from "../../model/failure.js";
import { CommandError } from "../command-error.js";
import { type Cell, formatTable, print, printable } from "../output.js";
import { callServer, remoteCommand, type RemoteOptions, wholeNumber, withQuery } from "../remote.js";

const PAGE_LETTERS = 1000;
const REASON_LENGTH = 100;

interface FilterOptions extends RemoteOptions {
  readonly origin?: string;
  readonly name?: string;
  readonly code?: string;
  readonly uriPrefix?: string;
  readonly since?: string;
  readonly until?: string;
}

export function addDlqCommand(program: Command): void {
  const parent = program.command("dlq").description("list, show and replay dead letters");

  withFilter(remoteCommand(parent, "list <store>"))
    .description("list a Store's dead letters")
    .option("--limit <count>", "how many to list", wholeNumber, 100)
    .option("--cursor <position>", "go on from where an earlier list ended")
    .action(list);

  remoteCommand(parent, "show <store> <position>")
    .description("show one dead letter with its record; a position looks like 0:17")
    .action(async (store: string, position: string, options: RemoteOptions) => {
      const text = await callServer(options, "GET", `${pathOf(store)}/${encodeURIComponent(position)}`);
      print(options.json ? text : formatLetter(JSON.parse(text) as WholeLetterJson));
    });

  withFilter(remoteCommand(parent, "replay <store> [positions...]"))
    .description(
      "put dead letters on the Log again: those at the positions, those that a filter selects, or all",
    )
    .option("--all", "every dead letter")
    .action(replay);
}

function withFilter(command: Command): Command {
  return command
    .addOption(new Option("--origin <kind>", "only letters from there").choices(["log", "source", "feed"]))
    .option("--name <name>", "only this source's or feed's")
    .addOption(new Option("--code <code>", "only this kind of failure").choices(FAILURE_CODES))
    .option("--uri-prefix <text>", "only addresses that begin so")
    .option("--since <time>", "only those that first failed at or after this RFC 3339 time")
    .option("--until <time>", "only those that first failed before it");
}

function filterOf({ origin, name, code, uriPrefix, since, until }: FilterOptions): Record<string, string> {
  const entries = Object.entries({ origin, name, code, uri_prefix: uriPrefix, since, until });
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== undefined));
}

function pathOf(store: string): string {
  return `/v1/dead-letters/${encodeURIComponent(store)}`;
}

async function list(
  store: string,
  options: FilterOptions & { limit: number; cursor?: string },
): Promise<void> {
  const letters: LetterJson[] = [];
  let cursor = options.cursor ?? null;
  let unreadable = 0;
  do {
    const limit = Math.min(PAGE_LETTERS, options.limit - letters.length);
    const path = withQuery(pathOf(store), { ...filterOf(options), limit, cursor });
    const page = JSON.parse(await callServer(options, "GET", path)) as LetterPageJson;
    letters.push(...page.dead_letters);
    unreadable += page.unreadable;
    cursor = page.next_cursor;
  } while (cursor !== null && letters.length < options.limit);
  if (options.json) return print(JSON.stringify({ dead_letters: letters, unreadable, next_cursor: cursor }));

  const rows = letters.map(({ position, failed_at, name, uri, failure: { code, message } }) => {
    const reason = message.length > REASON_LENGTH ? `${message.slice(0, REASON_LENGTH)}…` : message;
    return [position, failed_at, name, uri, code, reason];
  });
  print(
    rows.length > 0
      ? formatTable(["POSITION", "FAILED AT", "FROM", "URI", "CODE", "REASON"], rows)
      : "No dead letters.",
  );
  if (unreadable > 0) print(`${unreadable} more records of the topic cannot be read as dead letters.`);
  if (cursor !== null) print(`There are more: go on with --cursor ${cursor}`);
}

async function replay(
  store: string,
  positions: string[],
  options: FilterOptions & { all?: true },
): Promise<void> {
  const filter = filterOf(options);
  const body = {
    ...(positions.length > 0 && { positions }),
    ...(Object.keys(filter).length > 0 && { filter }),
    ...(options.all && { all: true }),
  };
  if (Object.keys(body).length !== 1) {
    throw new CommandError(
      "Say what to replay in one way: by positions, by a filter such as --code, or with --all.",
    );
  }
  const text = await callServer(options, "POST", `${pathOf(store)}/replay`, body, Infinity);
  const { replayed, refused, refusals } = JSON.parse(text) as ReplayJson;
  print(options.json ? text : `Put on the Log again: ${replayed}.`);
  if (refused === 0) return;
  const reasons = refusals.map(({ position, failure }) => `  ${position}: ${printable(failure.message)}`);
  throw new CommandError([`Could not be replayed: ${refused}.`, ...reasons].join("\n"));
}

function formatLetter(letter: WholeLetterJson): string {
  const { record, failure } = letter;
  const fields: [string, Cell][] = [
    ["from", `${letter.origin} ${letter.name}`],
    [
      "record",
      `${letter.topic}/${letter.partition}${letter.offset === null ? "" : ` at offset ${letter.offset}`}`,
    ],
    ["uri", letter.uri],
    ["failure", `${failure.code}: ${failure.message}`],
    ["failed at", letter.failed_at],
    ["copies", String(letter.copies)],
  ];
  const shown = (bytes: NonNullable<typeof record>["key"]): string =>
    bytes === null ? "(null)" : bytes.encoding === "utf8" ? bytes.data : `(base64) ${bytes.data}`;
  for (const [name, bytes] of Object.entries(record?.headers ?? {}))
    fields.push([`header ${name}`, shown(bytes)]);
  if (record) fields.push(["key", shown(record.key)]);
  const value = record ? shown(record.value) : (letter.record_failure?.message ?? "");
  return `${formatTable(["position", letter.position], fields)}\n\n${printable(value)}`;
}
