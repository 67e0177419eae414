import { type Command, InvalidArgumentError, Option } from "commander";
import { ACTIONS, COMPLETION_MODES } from "../../model/operation.js";
import type { ImportOptions } from "../import/import-options.js";
import { remoteCommand, wholeNumber } from "../remote.js";

export function addImportCommand(program: Command): void {
  const command = remoteCommand(program, "import <file>")
    .description("write each row of JSON Lines, a JSON array or CSV; - is standard input")
    .option(
      "--uri <template>",
      "each row's address, such as 'sink://local/shop/users/s:{value.id}'; not for what export wrote",
    )
    .addOption(
      new Option(
        "--to <path>",
        "for what export or a --from tool wrote: the Store, or Store and path",
      ).conflicts("uri"),
    )
    .addOption(
      new Option("--from <tool>", "the program that wrote the file").choices(["mongoexport", "elasticdump"]),
    )
    .option("--plain", "mongoexport: make plain JSON of dates, ObjectIds and so on; the default for an index")
    .option("--no-plain", "mongoexport: keep Extended JSON")
    .addOption(new Option("--action <action>", "default: merge with a program, else upsert").choices(ACTIONS))
    .addOption(new Option("--program <file>", "the Lua of a merge").conflicts("programName"))
    .option("--program-name <name>", "a program that the server has configured")
    .addOption(
      new Option("--mode <mode>", "what to wait for").choices(COMPLETION_MODES).default("WAIT_UNTIL_APPLIED"),
    );
  withReadingOptions(command)
    .option("--concurrency <requests>", "requests in flight", within(1, 64), 4)
    .option("--attempts <tries>", "tries for what certainly did not land", within(1, 1000), 10)
    .addOption(
      new Option("--resume", "write each row once, however often this import is run").conflicts(
        "concurrency",
      ),
    )
    .addOption(
      new Option("--job <name>", "what --resume knows the import by; default: the file's name")
        .implies({
          resume: true,
        })
        .conflicts("concurrency"),
    )
    .option("--dry-run", "print the operations, and send nothing")
    .option("--progress", "show progress even when standard error is no terminal")
    .option("--no-progress", "show no progress")
    .action(async (file: string, options: ImportOptions) => {
      const { runImport } = await import("../import/run-import.js");
      await runImport(file, options);
    });
}

/** How a file is read into rows, and how many go in a request. */
export function withReadingOptions(command: Command): Command {
  return command
    .addOption(
      new Option("--format <format>", "default: by the name, else the content").choices([
        "jsonl",
        "json",
        "csv",
      ]),
    )
    .option("--encoding <name>", "for text that is neither UTF-8 nor UTF-16, such as windows-1252")
    .option("--delimiter <character>", "CSV: default: one of , ; tab |", delimiter)
    .addOption(
      new Option("--decimal <mark>", "CSV: the decimal mark; the other one parts thousands").choices([
        ".",
        ",",
      ]),
    )
    .option(
      "--text <column>",
      "CSV: keep a column as text; may be repeated",
      (name, names: string[]) => [...names, name],
      [],
    )
    .option("--nest", "CSV: a column such as addr.city is a field of an inner object")
    .option("--batch-size <rows>", "rows in a request", within(1, 10_000), 1000);
}

function within(least: number, most: number): (text: string) => number {
  return (text) => {
    const value = wholeNumber(text);
    if (value < least || value > most) throw new InvalidArgumentError(`It must be from ${least} to ${most}.`);
    return value;
  };
}

function delimiter(text: string): string {
  if (text === "tab" || text === "\\t") return "\t";
  if (!/^[\t !#-~]$/.test(text))
    throw new InvalidArgumentError("It must be one ASCII character other than a quote, or tab.");
  return text;
}
