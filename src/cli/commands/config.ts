import type { Command } from "commander";
import { print } from "../output.js";
import { type DutyOptions, roleOption, storeOption } from "./serve.js";

export function addConfigCommand(program: Command): void {
  program
    .command("config")
    .description("work with a configuration file")
    .command("check")
    .description("check a configuration, its files and its programs, without reaching any server")
    .requiredOption("--config <file>", "the YAML configuration")
    .addOption(roleOption("also check that it suits this role"))
    .addOption(storeOption())
    .action(async (options: DutyOptions) => {
      const [{ loadConfig }, { checkConfig }] = await Promise.all([
        import("../../config/load.js"),
        import("../check-config.js"),
      ]);
      const { stores, programs, warnings } = await checkConfig(
        loadConfig(options.config),
        options.role,
        options.store ?? [],
      );
      for (const warning of warnings) process.stderr.write(`Warning: ${warning}\n`);
      print(
        `${options.config} is valid. Stores: ${stores.join(", ")}. Programs: ${programs.join(", ") || "none"}.`,
      );
    });
}
