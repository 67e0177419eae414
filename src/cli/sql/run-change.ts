import { loadConfig } from "../../config/load.js";
import { dropOrRebuild, SqlProgress } from "../../service/sql-commands.js";
import { systemEnvironment } from "../../service/system-environment.js";
import { createLogger } from "../logger.js";
import { print } from "../output.js";
import { ProgressLine, type Standing } from "../progress-line.js";

export interface SqlChangeOptions {
  readonly config: string;
  readonly data: string;
}

/** Where there is no terminal to draw on. */
const SAY_EVERY_MS = 5000;

class ChangeLine extends ProgressLine {
  readonly progress = new SqlProgress();

  standing(): Standing {
    const { deleted, runner, waitsFor } = this.progress;
    const filling = runner?.report().find(({ state }) => state === "filling");
    const doing = filling
      ? `${filling.name} has had ${filling.rows} rows`
      : `waiting for ${waitsFor || "the Store"}`;
    return {
      share: undefined,
      counts: [
        `${deleted} documents deleted`,
        doing,
        ...(filling?.waitsFor ? [`waiting for ${filling.waitsFor}`] : []),
      ],
    };
  }
}

export async function runChange(
  verb: "rebuild" | "drop",
  given: string,
  options: SqlChangeOptions,
): Promise<void> {
  const config = loadConfig(options.config, { dataDirectory: options.data });
  const environment = systemEnvironment(await createLogger({ ...config.logging, level: "error" }));
  const name = given.toLowerCase();
  const line = new ChangeLine();
  const { progress } = line;
  const timer = process.stderr.isTTY
    ? void line.show()
    : setInterval(() => line.say(line.standing().counts.join(", ")), SAY_EVERY_MS);
  try {
    await dropOrRebuild({ verb, name, config, environment, progress });
  } finally {
    clearInterval(timer);
    line.stop();
  }
  const names = progress.removed.join(", ") || name;
  const deleted = `${progress.deleted} ${progress.deleted === 1 ? "document" : "documents"}`;
  if (verb === "drop") print(`Dropped ${names}, and deleted ${deleted}.`);
  else if (progress.stillChanged.length === 0) print(`Rebuilt ${names}, in place of ${deleted}.`);
  else
    print(
      `Emptied ${names}. It is filled once you have also run: sluice sql rebuild ${progress.stillChanged[0]} --config ${options.config}`,
    );
  // A driver may keep a connection's timer after its close.
  process.stdout.write("", () => process.exit(0));
}
