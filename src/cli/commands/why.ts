import type { Command } from "commander";
import type { Finding, WhyJson } from "../../service/why/findings.js";
import { printable } from "../output.js";
import { remoteCommand, type RemoteOptions, show, withQuery } from "../remote.js";

const HEADLINES: Record<WhyJson["status"], string> = {
  done: "nothing is waiting",
  scheduled: "nothing is waiting, but for a timer's time",
  unknown: "not all could be seen",
  moving: "on its way",
  held: "held up",
  failed: "a write has failed",
};
const STATUS_COLUMNS = 11;

export function addWhyCommand(program: Command): void {
  remoteCommand(program, "why <uri-or-receipt>")
    .description("say where a write is, what holds it and what to do")
    .action((about: string, options: RemoteOptions) =>
      show(options, withQuery("/v1/why", { about }), (answer) => {
        const { uri, status, findings } = JSON.parse(answer) as WhyJson;
        return [`${uri ?? about}: ${HEADLINES[status]}`, "", ...findings.flatMap(linesOf)]
          .map(printable)
          .join("\n");
      }),
    );
}

function linesOf({ status, what, advice, process }: Finding & { process?: string }): string[] {
  const seenBy = process !== undefined && (status === "moving" || status === "held") ? ` (${process})` : "";
  const line = status.padEnd(STATUS_COLUMNS) + what + seenBy;
  return advice === undefined ? [line] : [line, `${" ".repeat(STATUS_COLUMNS)}To do: ${advice}`];
}
