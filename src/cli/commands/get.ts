import type { Command } from "commander";
import { parseAddress } from "../../model/address.js";
import { Failure } from "../../model/failure.js";
import { CommandError } from "../command-error.js";
import { indentJson, print } from "../output.js";
import { callServer, remoteCommand, type RemoteOptions } from "../remote.js";

export function addGetCommand(program: Command): void {
  remoteCommand(program, "get <uri>")
    .description("print a document; with --json, on one line")
    .action(async (uri: string, options: RemoteOptions) => {
      const address = parseAddress(uri);
      if (address instanceof Failure) throw new CommandError(address.message);
      const document = await callServer(options, "GET", address.uri.replace("sink://", "/v1/documents/"));
      print(options.json ? document.trimEnd() : indentJson(document));
    });
}
