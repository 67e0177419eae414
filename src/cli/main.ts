#!/usr/bin/env node
import { Command } from "commander";
import { ConfigError } from "../config/config-error.js";
import { CommandError } from "./command-error.js";
import { addActorsCommand } from "./commands/actors.js";
import { addConfigCommand } from "./commands/config.js";
import { addDlqCommand } from "./commands/dlq.js";
import { addRelayCommand } from "./commands/relay.js";
import { addFeedCommand } from "./commands/feed.js";
import { addFlushCommand } from "./commands/flush.js";
import { addGetCommand } from "./commands/get.js";
import { addImportCommand } from "./commands/import.js";
import { addListingCommands } from "./commands/listing.js";
import { addLuaCommand } from "./commands/lua.js";
import { addPartCommand } from "./commands/part.js";
import { addPartitionCommand } from "./commands/partition.js";
import { addReloadCommands } from "./commands/reload.js";
import { addServeCommand } from "./commands/serve.js";
import { addSqlCommand } from "./commands/sql.js";
import { addTestCommand } from "./commands/test.js";
import { addSourceCommand } from "./commands/source.js";
import { addTopicCommands } from "./commands/topics.js";
import { addWhyCommand } from "./commands/why.js";
import { printable } from "./output.js";
import { VERSION } from "./version.js";

const program = new Command("sluice")
  .description("Folds the writes to each document into one conditional commit, exactly once.")
  .version(VERSION)
  .showHelpAfterError("Add --help for usage.");

addServeCommand(program);
addPartCommand(program);
addConfigCommand(program);
addLuaCommand(program);
addSqlCommand(program);
addTestCommand(program);
addGetCommand(program);
addListingCommands(program);
addImportCommand(program);
addTopicCommands(program);
addActorsCommand(program);
addFlushCommand(program);
addDlqCommand(program);
addPartitionCommand(program);
addReloadCommands(program);
addWhyCommand(program);
addSourceCommand(program);
addFeedCommand(program);
addRelayCommand(program);

// `sluice actors | head` is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") throw error;
});

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommandError || error instanceof ConfigError)) throw error;
  const message = error.message.split("\n").map(printable).join("\n");
  const exitCode = error instanceof CommandError ? error.exitCode : 1;
  process.stderr.write(`sluice: ${message}\n`, () => process.exit(exitCode));
}
