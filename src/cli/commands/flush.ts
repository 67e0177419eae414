import type { Command } from "commander";
import { print } from "../output.js";
import { callServer, remoteCommand, type RemoteOptions, wholeNumber } from "../remote.js";

export function addFlushCommand(program: Command): void {
  remoteCommand(program, "flush <store>")
    .description("wait until everything that the Store has accepted is applied or dead-lettered")
    .option("--timeout-ms <ms>", "how long to wait", wholeNumber, 30_000)
    .option("--deep", "also wait for its sources, due timers, and every message and event that follows")
    .action(async (store: string, options: RemoteOptions & { timeoutMs: number; deep?: boolean }) => {
      const body = { store, timeout_ms: options.timeoutMs, deep: options.deep };
      const text = await callServer(options, "POST", "/v1/flush", body, options.timeoutMs);
      print(options.json ? text : `Everything that ${store} had accepted is applied or dead-lettered.`);
    });
}
