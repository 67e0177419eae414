import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import type { RebuildJson } from "../../service/source-moves.js";
import type { SourceJson } from "../../service/sources.js";
import { CommandError } from "../command-error.js";
import { print, printable } from "../output.js";
import { ProgressLine, type Standing } from "../progress-line.js";
import { callServer, remoteCommand, type RemoteOptions } from "../remote.js";
import { controlPath } from "./switches.js";

const POLL_MS = 500;
/** Where there is no terminal to draw on. */
const LINE_EVERY_SECONDS = 5;

interface RebuildOptions extends RemoteOptions {
  readonly path?: string[];
  readonly partial?: boolean;
  readonly wait: boolean;
}

export function addRebuildCommand(parent: Command): void {
  remoteCommand(parent, "rebuild <name>")
    .description("compute a source's results afresh from the start of its topic, into an empty path")
    .option(
      "--path <uri>",
      "a further path that it writes to, which must be empty; may be repeated",
      (path, earlier: string[] | undefined) => [...(earlier ?? []), path],
    )
    .option("--partial", "go ahead though the topic has lost its first records")
    .option("--no-wait", "do not follow its progress")
    .action(async (name: string, options: RebuildOptions) => {
      const { path: paths, partial, wait } = options;
      const text = await callServer(options, "POST", controlPath("source", name, "rebuild"), {
        paths,
        partial,
      });
      const begun = JSON.parse(text) as RebuildJson;
      if (wait) await new RebuildProgress(begun.offsets).follow(name, options);
      const letters =
        begun.dismissed_letters > 0 ? ` ${begun.dismissed_letters} earlier dead letters were dismissed.` : "";
      const summary = `${wait ? "Rebuilt" : "Rebuilding"} ${begun.paths.join(", ")} from ${begun.offsets} offsets.${letters}`;
      print(options.json ? text : printable(summary));
    });
}

class RebuildProgress extends ProgressLine {
  readonly #total: number;
  #done = 0;

  constructor(total: number) {
    super();
    this.#total = total;
  }

  /** The rebuild is the workers', and goes on whatever becomes of this command. */
  async follow(name: string, options: RemoteOptions): Promise<void> {
    if (process.stderr.isTTY) this.show();
    try {
      for (let told = { trouble: "", atSeconds: 0 }; ; await sleep(POLL_MS)) {
        const { sources } = JSON.parse(await callServer(options, "GET", "/v1/sources")) as {
          sources: SourceJson[];
        };
        const source = sources.find((each) => each.name === name);
        if (!source) continue;
        if (source.state === "stopped") throw new CommandError(`The rebuild cannot go on. ${source.trouble}`);
        if (!source.rebuild && source.state === "running") return;
        this.#done = source.rebuild?.done ?? this.#done;
        const trouble = source.trouble ?? (source.paused_at ? "The source is paused." : "");
        if (trouble && trouble !== told.trouble) this.say(`Waiting: ${trouble}`);
        const isDue = !process.stderr.isTTY && this.seconds - told.atSeconds >= LINE_EVERY_SECONDS;
        if (isDue) this.say(this.standing().counts.join());
        told = { trouble, atSeconds: isDue ? this.seconds : told.atSeconds };
      }
    } finally {
      this.stop();
    }
  }

  protected standing(): Standing {
    return {
      share: this.#done / Math.max(1, this.#total),
      counts: [`${this.#done} of ${this.#total} offsets`],
    };
  }
}
