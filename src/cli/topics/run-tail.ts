import { setTimeout as sleep } from "node:timers/promises";
import { printable, printAll } from "../output.js";
import { callServer, NoAnswer, type RemoteOptions, ServerRefusal, withQuery } from "../remote.js";

export interface TailOptions extends RemoteOptions {
  readonly follow?: boolean;
  readonly fromEnd?: boolean;
  readonly limit?: number;
}

interface PageEnd {
  readonly missed?: number;
  readonly caught_up: boolean;
  readonly next_cursor: string;
}

const PAGE_RECORDS = 1000;
const POLL_MS = 250;

export function runTail(path: string, options: TailOptions): Promise<void> {
  return printAll(linesOf(path, options));
}

async function* linesOf(path: string, options: TailOptions): AsyncGenerator<string> {
  const from = options.fromEnd ? "end" : "start";
  let cursor: string | undefined;
  for (let left = options.limit ?? Infinity; left > 0;) {
    const url = withQuery(path, { from, cursor, limit: Math.min(left, PAGE_RECORDS) });
    // A follower that has once been answered waits out a restart, and goes on where it was.
    const answer = await pageAt(url, options, options.follow === true && cursor !== undefined);
    const [opening = "", ...lines] = answer.split("\n");
    const end = JSON.parse(opening + (lines.pop() ?? "")) as PageEnd;
    if (end.missed)
      process.stderr.write(`sluice: ${end.missed} records were removed before they were read\n`);
    // In JSON a bare tab is white space, and any other control character is inside a string, where an escape may stand for it.
    yield lines.map((line) => `${printable(line.replace(/,$/, "").replaceAll("\t", " "))}\n`).join("");
    left -= lines.length;
    cursor = end.next_cursor;
    if (end.caught_up && !options.follow) return;
    if (end.caught_up && left > 0) await sleep(POLL_MS);
  }
}

async function pageAt(url: string, options: RemoteOptions, waits: boolean): Promise<string> {
  for (let tries = 0; ; tries++) {
    try {
      return await callServer(options, "GET", url);
    } catch (error) {
      if (!waits || !(error instanceof NoAnswer || (error instanceof ServerRefusal && error.isTemporary)))
        throw error;
      if (tries === 0) process.stderr.write(`sluice: waiting: ${printable(error.message)}\n`);
      await sleep(POLL_MS * 4);
    }
  }
}
