import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import type { BackfillProgress } from "../../actors/feeds/backfill.js";
import type { FeedJson } from "../../service/feeds.js";
import { type Cell, formatTable, print, printable } from "../output.js";
import { callServer, remoteCommand, type RemoteOptions, ServerRefusal, show } from "../remote.js";
import { addSwitchCommands, controlPath } from "./switches.js";

const RETRY_MS = 1000;
const PROGRESS_MS = 1000;
/** A full backlog is waited out for as long as it takes, an outage only this often in a row. */
const OUTAGE_TRIES = 30;

export function addFeedCommand(program: Command): void {
  const feed = program.command("feed").description("work with change feeds");
  remoteCommand(feed, "list")
    .description("show each feed's backlog, its last publish and what blocks it")
    .action((options: RemoteOptions) => show(options, "/v1/actors/feeds", formatFeeds));
  addSwitchCommands(feed, "feed");
  remoteCommand(feed, "backfill <name>")
    .description("emit the documents that were there before the feed; it goes on where it was interrupted")
    .option("--restart", "begin again, even if an earlier run did not finish")
    .action(async (name: string, options: RemoteOptions & { restart?: boolean }) => {
      const progress = await backfill(name, options);
      const skipped =
        progress.skipped > 0 ? ` ${progress.skipped} have a key that no address can spell.` : "";
      const summary = `Listed ${progress.listed} documents. The feed publishes them within its delay.${skipped}`;
      print(options.json ? JSON.stringify(progress) : summary);
    });
}

async function backfill(
  name: string,
  options: RemoteOptions & { restart?: boolean },
): Promise<BackfillProgress> {
  const path = controlPath("feed", name, "backfill");
  const tell = (line: string): unknown => process.stderr.write(`${printable(line)}\n`);
  let restart = options.restart === true;
  let toldAtMs = -Infinity;
  for (let refusals = 0; ;) {
    try {
      const text = await callServer(options, "POST", restart ? `${path}?restart=true` : path);
      const progress = JSON.parse(text) as BackfillProgress;
      if (progress.done) return progress;
      if (performance.now() - toldAtMs >= PROGRESS_MS) {
        toldAtMs = performance.now();
        tell(`${progress.listed} documents so far`);
      }
      restart = false;
      refusals = 0;
    } catch (error) {
      const status = error instanceof ServerRefusal ? error.status : undefined;
      if (status !== 429 && (status !== 503 || refusals >= OUTAGE_TRIES)) throw error;
      if (refusals++ === 0) tell(`Waiting: ${(error as Error).message}`);
      await sleep(RETRY_MS);
    }
  }
}

function formatFeeds(answer: string): string {
  const { feeds } = JSON.parse(answer) as { feeds: FeedJson[] };
  if (feeds.length === 0) return "No feed is configured.";
  return formatTable(
    ["FEED", "FROM", "TO", "STATE", "BACKLOG", "EVENTS", "DEAD LETTERS", "LAST PUBLISH", "BLOCKED BY"],
    feeds.map((feed): Cell[] => [
      feed.name,
      feed.from,
      feed.to ?? feed.topic,
      feed.state,
      feed.backlog,
      feed.events,
      feed.dead_letters,
      feed.last_published_at,
      feed.blocked_by?.message,
    ]),
  );
}
