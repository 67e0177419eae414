import { type Command, Option } from "commander";
import { LUA_ENGINES } from "../../lua/limits.js";
import type { LuaTestOptions } from "../lua-test/run-lua-test.js";

export function addLuaCommand(program: Command): void {
  const single = (flags: string, description: string): Option =>
    new Option(flags, description).conflicts("cases");
  program
    .command("lua")
    .description("work with Lua programs")
    .command("test")
    .description("run a program on test cases, with no server")
    .requiredOption("--script <file>", "the Lua program")
    .option("--cases <path>", "a YAML file of cases, or a folder of them")
    .addOption(single("--incoming <file>", "the Merge's document"))
    .addOption(single("--current <file>", "the stored document (default: none)"))
    .addOption(single("--expected <file>", "the result to compare with (default: print the result)"))
    .addOption(
      single("--encoding <name>", "bson reads Extended JSON (default: json)").choices(["json", "bson"]),
    )
    .addOption(single("--observed-at <time>", "what sink.v1.time.now() answers (default: now)"))
    .option(
      "--config <file>",
      "take the engine, the limits and the names that effects may use from this configuration",
    )
    .addOption(new Option("--engine <name>", "the Lua engine").choices(LUA_ENGINES))
    .option("--json", "print the outcome as JSON")
    .action(async (options: LuaTestOptions) => {
      const { runLuaTest } = await import("../lua-test/run-lua-test.js");
      await runLuaTest(options);
    });
}
