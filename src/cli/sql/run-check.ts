import { resolve } from "node:path";
import { loadConfig } from "../../config/load.js";
import { sqlSection } from "../../config/sql-section.js";
import { systemClock } from "../../service/system-environment.js";
import { startLua } from "../../service/wiring/programs.js";
import { SqlFile } from "../../service/wiring/sql-file.js";
import { explain } from "../../sql/explain.js";
import { CommandError } from "../command-error.js";
import { checkSqlStreams } from "../check-config.js";
import { print, printable } from "../output.js";

export interface SqlFileOptions {
  readonly config?: string;
  readonly library?: boolean;
}

function read(name: string | undefined, options: SqlFileOptions): SqlFile {
  const config = loadConfig(options.config);
  if (name === undefined && config.sql) return new SqlFile(config, config.sql);
  if (name === undefined) throw new CommandError("Name a SQL file, or give --config with a `sql` section.");
  // A path on the command line starts where the command was run, as one of the default configuration does.
  const file = options.config === undefined ? name : resolve(name);
  return new SqlFile(config, { ...(config.sql ?? sqlSection.parse({ file })), file });
}

export async function runCheck(name: string | undefined, options: SqlFileOptions): Promise<void> {
  const file = read(name, options);
  // Schemas and brokers are the configuration's, so without one only the statements are checked.
  if (file.config.sql) await checkSqlStreams(file, await startLua(file.config, systemClock));
  const named = (kind: string): string =>
    file.statements.flatMap((statement) => (statement.kind === kind ? statement.name : [])).join(", ") ||
    "none";
  print(
    `${printable(name ?? file.settings.file)} is valid. Sources: ${named("source")}. Views: ${named("view")}. Sinks: ${named("sink")}.`,
  );
}

export function runExplain(name: string | undefined, options: SqlFileOptions): void {
  const parts = read(name, options)
    .generate()
    .map((generated) => explain(generated, options.library === true));
  print(parts.join("\n\n").split("\n").map(printable).join("\n"));
}
