import { type Command, Option } from "commander";
import { remoteCommand, wholeNumber } from "../remote.js";
import type { ProduceOptions } from "../topics/run-produce.js";
import { runTail, type TailOptions } from "../topics/run-tail.js";
import { withReadingOptions } from "./import.js";

export function addTopicCommands(program: Command): void {
  const produce = remoteCommand(program, "produce <store> <topic> <file>")
    .description("append each row of a file to a source's topic on an embedded Log; - is standard input")
    .option("--key <field>", "the field that holds the record's key; default: no key")
    .option("--timestamp <field>", "the field that holds its time, as milliseconds or RFC 3339; default: now")
    .addOption(
      new Option("--records", "each row is a whole record, as tail prints it").conflicts([
        "key",
        "timestamp",
      ]),
    );
  withReadingOptions(produce).action(
    async (store: string, topic: string, file: string, options: ProduceOptions) => {
      const { runProduce } = await import("../topics/run-produce.js");
      await runProduce(pathOf(store, topic), file, options);
    },
  );

  remoteCommand(program, "tail <store> <topic>")
    .description("print the records of a topic on an embedded Log, as JSON Lines")
    .option("-f, --follow", "wait for more, until interrupted")
    .addOption(new Option("--from-end", "only records that are still to come").implies({ follow: true }))
    .option("--limit <count>", "stop after this many", wholeNumber)
    .action((store: string, topic: string, options: TailOptions) => runTail(pathOf(store, topic), options));
}

function pathOf(store: string, topic: string): string {
  return `/v1/topics/${encodeURIComponent(store)}/${encodeURIComponent(topic)}`;
}
