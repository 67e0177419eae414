import { createInterface } from "node:readline/promises";
import type { Command } from "commander";
import type { SeekJson } from "../../service/source-moves.js";
import { CommandError } from "../command-error.js";
import { formatTable, print } from "../output.js";
import { callServer, remoteCommand, type RemoteOptions, wholeNumber } from "../remote.js";
import { controlPath } from "./switches.js";

interface SeekOptions extends RemoteOptions {
  readonly to: string | number;
  readonly partition?: number;
  readonly again?: boolean;
  readonly yes?: boolean;
}

const MOVES_ON =
  "Unless the source is paused, it may pass these offsets before you answer, and those records would be applied twice.";

export function addSeekCommand(parent: Command): void {
  remoteCommand(parent, "seek <name>")
    .description("move a source in its topic; it says what that skips or repeats, and asks first")
    .requiredOption("--to <place>", "earliest, latest, an RFC 3339 time or an offset", (text) =>
      /^\d+$/.test(text) ? wholeNumber(text) : text,
    )
    .option("--partition <number>", "only this partition", wholeNumber)
    .option("--again", "apply repeated records again, though they were applied before")
    .option("--yes", "do not ask")
    .action(seek);
}

async function seek(name: string, options: SeekOptions): Promise<void> {
  const { to, partition, again, yes = false } = options;
  const ask = (order: object): Promise<string> =>
    callServer(options, "POST", controlPath("source", name, "seek"), { again, ...order });
  let text = await ask({ to, partition, confirm: yes });
  if (!yes) {
    const plan = JSON.parse(text) as SeekJson;
    print(options.json ? text : describe(plan));
    if (!(await agrees())) throw new CommandError("Nothing was moved. Answer y, or pass --yes.");
    // What was agreed to, though the topic may have grown since.
    text = await ask({
      to: Object.fromEntries(plan.partitions.map((move) => [move.partition, move.to])),
      confirm: true,
    });
  }
  const done = JSON.parse(text) as SeekJson;
  print(options.json ? text : yes ? describe(done) : sentence(done));
}

/** Input that ends with no answer is a no. */
async function agrees(): Promise<boolean> {
  process.stderr.write("Move it? [y/N] ");
  const lines = createInterface({ input: process.stdin, terminal: false });
  const { value = "" } = (await lines[Symbol.asyncIterator]().next()) as { value?: string };
  lines.close();
  return /^y(es)?$/i.test(value.trim());
}

function describe(answer: SeekJson): string {
  const table = formatTable(
    ["PARTITION", "FROM", "TO", "SKIPS", "REPEATS"],
    answer.partitions.map(({ partition, from, to, skips, repeats }) => [partition, from, to, skips, repeats]),
  );
  return `${table}\n\n${sentence(answer)}`;
}

function sentence({ name, moved, applies_again: appliesAgain, partitions }: SeekJson): string {
  const total = (count: "skips" | "repeats"): number =>
    partitions.reduce((sum, move) => sum + move[count], 0);
  const [skips, repeats] = [total("skips"), total("repeats")];
  const repeated = appliesAgain
    ? "Repeated records are applied again, on top of what they did before."
    : "A repeated record changes nothing where its document has had it, or a later one of its partition.";
  return [
    `${moved ? `The source ${name} was moved, which skips` : "This skips"} ${skips} offsets and repeats ${repeats}.`,
    ...(skips > 0 ? ["Skipped records are not applied."] : []),
    ...(repeats > 0 ? [repeated] : []),
    ...(appliesAgain && !moved ? [MOVES_ON] : []),
  ].join(" ");
}
