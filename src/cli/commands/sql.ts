import type { Command } from "commander";
import type { StatementJson } from "../../service/sql.js";
import { formatTable } from "../output.js";
import { remoteCommand, type RemoteOptions, show } from "../remote.js";
import type { SqlChangeOptions } from "../sql/run-change.js";
import type { SqlFileOptions } from "../sql/run-check.js";

export function addSqlCommand(program: Command): void {
  const sql = program
    .command("sql")
    .description("work with sources, views and sinks that are declared in SQL");
  const reading = (name: string, description: string): Command =>
    sql
      .command(name)
      .description(description)
      .argument("[file]", "the SQL file (default: that of the configuration)")
      .option("--config <file>", "the YAML configuration");
  const changing = (verb: "rebuild" | "drop", description: string): Command =>
    sql
      .command(verb)
      .description(description)
      .argument("<name>", "a source, view or sink")
      .requiredOption("--config <file>", "the YAML configuration")
      .option("--data <folder>", "for embedded Stores and Logs that name no path", "./data")
      .action(async (name: string, options: SqlChangeOptions) =>
        (await import("../sql/run-change.js")).runChange(verb, name, options),
      );

  reading("check", "check a SQL file, without reaching any server").action(
    async (file: string | undefined, options: SqlFileOptions) =>
      (await import("../sql/run-check.js")).runCheck(file, options),
  );
  reading("explain", "print each statement's actors, collections and programs")
    .option("--library", "print the functions that each program brings along, too")
    .action(async (file: string | undefined, options: SqlFileOptions) =>
      (await import("../sql/run-check.js")).runExplain(file, options),
    );
  remoteCommand(sql, "list")
    .description("show a running Sluice's statements, and how far each that was added later is filled")
    .action((options: RemoteOptions) => show(options, "/v1/sql", formatStatements));
  changing("rebuild", "make a statement's state anew, and that of all which read it");
  changing("drop", "remove what a statement that was deleted from the file has left");
}

function formatStatements(answer: string): string {
  const { statements } = JSON.parse(answer) as { statements: StatementJson[] };
  if (statements.length === 0) return "There is no SQL statement.";
  return formatTable(
    ["NAME", "KIND", "STATE", "COLLECTION", "ROWS FILLED", "WAITS FOR"],
    statements.map((one) => [one.name, one.kind, one.state, one.collection, one.rows_filled, one.waits_for]),
  );
}
