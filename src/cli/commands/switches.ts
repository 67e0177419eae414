import type { Command } from "commander";
import type { SwitchedJson } from "../../service/sources.js";
import { print } from "../output.js";
import { callServer, remoteCommand, type RemoteOptions } from "../remote.js";

const SAID: Record<SwitchedJson["state"], string> = {
  running: "is running.",
  paused: "is paused.",
  pausing:
    "is pausing: some partition is still finishing its records, or has no worker. `sluice source list` says when it is paused.",
};

export function controlPath(kind: "source" | "feed", name: string, control: string): string {
  return `/v1/${kind}s/${encodeURIComponent(name)}/${control}`;
}

/** Adds `pause` and `resume`. */
export function addSwitchCommands(parent: Command, kind: "source" | "feed"): void {
  const descriptions = {
    pause: `stop the ${kind} in every worker; it stays paused across restarts`,
    resume: `let a paused ${kind} go on`,
  };
  for (const [control, description] of Object.entries(descriptions)) {
    remoteCommand(parent, `${control} <name>`)
      .description(description)
      .action(async (name: string, options: RemoteOptions) => {
        const text = await callServer(options, "POST", controlPath(kind, name, control));
        print(options.json ? text : `The ${kind} ${name} ${SAID[(JSON.parse(text) as SwitchedJson).state]}`);
      });
  }
}
