import { program } from "commander";
import { atLeast } from "../bench/arguments.js";
import { verdict } from "../bench/report.js";
import { runWorkloads } from "../bench/run-workloads.js";
import { addresses } from "./addresses.js";
import { backlog } from "./backlog.js";
import { contention } from "./contention.js";
import { receipts, replays } from "./dead-letters.js";
import { idleFeeds } from "./idle-feeds.js";
import { metadata } from "./metadata.js";
import { failures, marks } from "./one-document.js";
import { documentSize, requestSize } from "./sizes.js";
import { soak } from "./soak.js";
import { timers } from "./timers.js";
import { capChecks } from "./under-cap.js";

interface Options {
  readonly addresses: number;
  readonly records: number;
  readonly letters: number;
  readonly rounds: number;
  readonly duration: number;
  readonly soakMinutes: number;
}

const size = atLeast(1000, { whole: true });
const options = program
  .name("npm run scale --")
  .description("Checks that memory and the cost of an operation do not grow with the size of the work")
  .argument(
    "[checks...]",
    "addresses, backlog, document-size, request-size, metadata, replays, receipts, idle-feeds, timers, failures, marks, cap-mongodb, cap-search, contention or soak; by default all",
  )
  .option("--addresses <count>", "the larger number of addresses, and of timers", size, 1_000_000)
  .option("--records <count>", "the longer backlog", size, 2_000_000)
  .option(
    "--duration <seconds>",
    "how long each document size and request size is measured",
    atLeast(0.1),
    15,
  )
  .option(
    "--rounds <count>",
    "the rounds of writes before metadata is last measured",
    atLeast(100, { whole: true }),
    400,
  )
  .option("--letters <count>", "the larger number of dead letters", size, 100_000)
  .option("--soak-minutes <minutes>", "how long the soak lasts", atLeast(0.01), 20)
  .parse()
  .opts<Options>();

// On the largest documents of `cap-search`, OpenSearch can run out of the heap that suffices for the tests.
process.env.SLUICE_SEARCH_HEAP ??= "3g";

const all = [
  addresses(options.addresses),
  backlog,
  documentSize,
  requestSize,
  metadata(options.rounds),
  replays(options.letters),
  receipts(options.letters),
  idleFeeds,
  timers(options.addresses),
  failures,
  marks,
  ...capChecks,
  contention,
  soak(options.soakMinutes * 60_000),
];
const select = (wanted: string) =>
  all.find(({ name }) => name === wanted) ?? program.error(`No check is named ${wanted}. --help lists them.`);
const durationMs = options.duration * 1000;
const settings = { durationMs, warmUpMs: durationMs / 3, records: options.records, profileFolder: undefined };

const { results, failed } = await runWorkloads(
  program.args.length > 0 ? program.args.map(select) : all,
  async (check) => ({
    name: check.name,
    ...(await check.run({ name: check.name, ...settings })),
  }),
);
const missed = results.some(({ figures }) =>
  figures.some((figure) => !["met", ""].includes(verdict(figure))),
);
// A check that failed may have left a connection open.
process.exit(missed || failed.length > 0 ? 1 : 0);
