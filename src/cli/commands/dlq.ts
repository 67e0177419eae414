import { type Command, Option } from "commander";
import type {
  DismissalJson,
  LetterJson,
  LetterPageJson,
  ReplayJson,
  WholeLetterJson,
} from "../../service/dead-letters.js";
import { FAILURE_CODES } from "../../model/failure.js";
import { LETTER_STATUSES, ORIGIN_KINDS } from "../../model/records/dead-letter.js";
import { CommandError } from "../command-error.js";
import { type Cell, formatTable, print, printable } from "../output.js";
import { callServer, remoteCommand, type RemoteOptions, wholeNumber, withQuery } from "../remote.js";

const PAGE_LETTERS = 1000;
/** A Lua failure spends up to half of this on naming its program and line. */
const REASON_LENGTH = 200;

interface FilterOptions extends RemoteOptions {
  readonly origin?: string;
  readonly name?: string;
  readonly code?: string;
  readonly uriPrefix?: string;
  readonly status?: string;
  readonly since?: string;
  readonly until?: string;
}

export function addDlqCommand(program: Command): void {
  const parent = program.command("dlq").description("list, show, replay and dismiss dead letters");

  withFilter(remoteCommand(parent, "list <store>"))
    .description("list a Store's dead letters")
    .option("--limit <count>", "how many to list", wholeNumber, 100)
    .option("--newest", "latest failure first, with a total")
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
    .option("--all", "every dead letter that is not dismissed")
    .action(replay);

  withFilter(remoteCommand(parent, "dismiss <store> [positions...]"))
    .description("give dead letters up: those at the positions, those that a filter selects, or all")
    .option("--all", "every dead letter that is not resolved")
    .action(dismiss);
}

function withFilter(command: Command): Command {
  return command
    .addOption(new Option("--origin <kind>", "only letters from there").choices(ORIGIN_KINDS))
    .option("--name <name>", "only this source's or feed's")
    .addOption(new Option("--code <code>", "only this kind of failure").choices(FAILURE_CODES))
    .option("--uri-prefix <text>", "only addresses that begin so")
    .addOption(new Option("--status <status>", "only letters with this status").choices(LETTER_STATUSES))
    .option("--since <time>", "only those that last failed at or after this RFC 3339 time")
    .option("--until <time>", "only those that last failed before it");
}

function filterOf({
  origin,
  name,
  code,
  uriPrefix,
  status,
  since,
  until,
}: FilterOptions): Record<string, string> {
  const entries = Object.entries({ origin, name, code, uri_prefix: uriPrefix, status, since, until });
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== undefined));
}

function pathOf(store: string): string {
  return `/v1/dead-letters/${encodeURIComponent(store)}`;
}

async function list(
  store: string,
  options: FilterOptions & { limit: number; cursor?: string; newest?: true },
): Promise<void> {
  const letters: LetterJson[] = [];
  let cursor = options.cursor ?? null;
  let unreadable = 0;
  let total: number | undefined;
  const order = options.newest ? "newest" : null;
  do {
    const limit = Math.min(PAGE_LETTERS, options.limit - letters.length);
    const path = withQuery(pathOf(store), { ...filterOf(options), order, limit, cursor });
    const page = JSON.parse(await callServer(options, "GET", path)) as LetterPageJson;
    letters.push(...page.dead_letters);
    unreadable += page.unreadable;
    total = page.total;
    cursor = page.next_cursor;
  } while (cursor !== null && letters.length < options.limit);
  if (options.json)
    return print(JSON.stringify({ dead_letters: letters, total, unreadable, next_cursor: cursor }));

  const rows = letters.map(({ position, status, last_failed_at, name, uri, failure: { code, message } }) => {
    const reason = message.length > REASON_LENGTH ? `${message.slice(0, REASON_LENGTH)}…` : message;
    return [position, status, last_failed_at, name, uri, code, reason];
  });
  print(
    rows.length > 0
      ? formatTable(["POSITION", "STATUS", "FAILED AT", "FROM", "URI", "CODE", "REASON"], rows)
      : "No dead letters.",
  );
  if (total) print(`In all: ${total}.`);
  if (unreadable > 0) print(`${unreadable} more records of the topic cannot be read as dead letters.`);
  if (cursor !== null) print(`There are more: go on with --cursor ${cursor}`);
}

type SelectionOptions = FilterOptions & { all?: true };

async function replay(store: string, positions: string[], options: SelectionOptions): Promise<void> {
  const text = await callOnSelection("replay", store, positions, options);
  const answer = JSON.parse(text) as ReplayJson;
  // An older server does not tell.
  const { already_resolved: resolved = 0 } = answer as Partial<ReplayJson>;
  print(
    options.json ? text : `Put on the Log again: ${answer.replayed - resolved}.${resolvedText(resolved)}`,
  );
  failIfRefused("replayed", answer);
}

async function dismiss(store: string, positions: string[], options: SelectionOptions): Promise<void> {
  const text = await callOnSelection("dismiss", store, positions, options);
  const answer = JSON.parse(text) as DismissalJson;
  print(options.json ? text : `Dismissed: ${answer.dismissed}.${resolvedText(answer.already_resolved)}`);
  failIfRefused("dismissed", answer);
}

function callOnSelection(
  verb: "replay" | "dismiss",
  store: string,
  positions: string[],
  options: SelectionOptions,
): Promise<string> {
  const filter = filterOf(options);
  const body = {
    ...(positions.length > 0 && { positions }),
    ...(Object.keys(filter).length > 0 && { filter }),
    ...(options.all && { all: true }),
  };
  if (Object.keys(body).length !== 1) {
    throw new CommandError(
      `Say what to ${verb} in one way: by positions, by a filter such as --code, or with --all.`,
    );
  }
  return callServer(options, "POST", `${pathOf(store)}/${verb}`, body, Infinity);
}

function resolvedText(count: number): string {
  return count > 0 ? ` Resolved already: ${count}.` : "";
}

function failIfRefused(done: string, { refused, refusals }: ReplayJson | DismissalJson): void {
  if (refused === 0) return;
  const reasons = refusals.map(({ position, failure }) => `  ${position}: ${printable(failure.message)}`);
  throw new CommandError([`Could not be ${done}: ${refused}.`, ...reasons].join("\n"));
}

function formatLetter(letter: WholeLetterJson): string {
  const { record, failure } = letter;
  const fields: [string, Cell][] = [
    ["from", `${letter.origin} ${letter.name}`],
    [
      "record",
      `${letter.topic}/${letter.partition}${letter.offset === null ? "" : ` at offset ${letter.offset}`}`,
    ],
    ["status", letter.status],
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
