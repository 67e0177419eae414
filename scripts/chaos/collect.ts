import { setTimeout as delay } from "node:timers/promises";
import { SeededRandom } from "../../test/fakes/seeded-random.js";
import { waitFor } from "../servers/wait-for.js";
import { checkFeed } from "./checker/check-feed.js";
import type {
  AccountEvent,
  Call,
  FeedEvent,
  History,
  LogRecord,
  Position,
  Transfer,
} from "./checker/history.js";
import { collectionOf } from "./load/keys.js";
import { Line, type LineOptions, STORE } from "./load/line.js";
import { SOURCE_KEY_PREFIX } from "./load/source.js";
import { ACCOUNT_PREFIX, TIMER_MS } from "./load/transfers.js";
import type { Backend } from "./servers/backend.js";
import { TOPICS } from "./servers/kafka-cluster.js";
import { type Delivered, TopicReader } from "./topic-reader.js";

/** A feed looks again a minute after a commit whose outcome nobody saw. */
const FEED_PATIENCE_MS = 90_000;
const FEED_QUIET_MS = 1500;
const FLUSH_MS = 60_000;
const KEYS_PER_READ = 100;

/** Lets Sluice finish what the load gave it, then reads the Store and the topics from the servers themselves. */
export async function collectHistory(
  calls: readonly Call[],
  transfers: readonly Transfer[],
  brokers: readonly string[],
  options: LineOptions & { backend: Backend },
): Promise<History> {
  await using topics = await TopicReader.open(brokers, Object.values(TOPICS));
  const line = new Line(options, new SeededRandom(0));
  const keys = [...new Set(calls.map(({ key }) => key))];
  const readLog = async () => (await topics.read(TOPICS.log)).filter(({ key }) => key !== null).map(recordOf);

  let log: LogRecord[];
  let stored: History["stored"];
  let settledMs: number;
  // An append whose answer was lost may still arrive.
  do {
    log = await readLog();
    // A deep flush waits only for the timers that are due.
    await delay(TIMER_MS);
    const flush = { store: STORE, deep: true };
    await waitFor(
      "a deep flush",
      async () => (await line.post("/v1/flush", flush, FLUSH_MS))?.status === 200,
    );
    await touch(line, keys);
    settledMs = performance.now();
    stored = await options.backend.dump();
  } while ((await readLog()).length > log.length);

  const fedKeys = keys.filter((key) => collectionOf(key) === "fed");
  const readEvents = async () => (await topics.read(TOPICS.feed)).map(eventOf);
  let events = await readEvents();
  for (let quiet = false; performance.now() < settledMs + FEED_PATIENCE_MS;) {
    if (quiet && checkFeed({ events, fedKeys, stored }).length === 0) break;
    await delay(FEED_QUIET_MS);
    const before = events.length;
    events = await readEvents();
    quiet = events.length === before;
  }
  const origins = (await topics.read(TOPICS.deadLetters)).map(originOf);
  const documents = (isWanted: (key: string) => boolean) =>
    Object.fromEntries(Object.entries(stored).filter(([key]) => isWanted(key)));
  const source = {
    records: (await topics.read(TOPICS.source)).map(sourceRecordOf),
    deadLetters: origins.filter(({ topic }) => topic === TOPICS.source),
    stored: documents(isOfSource),
  };
  const deadLetters = origins.filter(({ topic }) => topic !== TOPICS.source);
  const accounts = {
    transfers,
    events: (await topics.read(TOPICS.output)).map(accountEventOf),
    stored: documents(isAccount),
  };
  log = log.filter(({ key }) => !isAccount(key));
  stored = documents((key) => !isOfSource(key) && !isAccount(key));
  return { calls, log, deadLetters, events, fedKeys, settledMs, stored, source, accounts };
}

const isOfSource = (key: string): boolean => key.startsWith(SOURCE_KEY_PREFIX);
const isAccount = (key: string): boolean => key.startsWith(ACCOUNT_PREFIX);

/** A killed process may leave a Delete half done, which the next load of that document finishes. */
async function touch(line: Line, keys: readonly string[]): Promise<void> {
  for (let first = 0; first < keys.length; first += KEYS_PER_READ) {
    const uris = keys.slice(first, first + KEYS_PER_READ).map((key) => line.uriOf(key));
    await waitFor("a read of every document", async () =>
      (await line.post("/v1/read", { uris }))?.results?.every(({ failure }) => !failure),
    );
  }
}

function recordOf({ key, value, headers, partition, offset }: Delivered): LogRecord {
  const { document } = JSON.parse(String(value)) as { document?: { ids?: string[] } };
  return {
    key: String(key).split("/s:")[1]!,
    id: document?.ids?.[0],
    writerTag: headers?.["sluice-writer"]?.toString(),
    partition,
    offset: Number(offset),
  };
}

function sourceRecordOf({ value, partition, offset }: Delivered): Position & { id: string } {
  const { ids } = JSON.parse(String(value)) as { ids: [string] };
  return { id: ids[0], partition, offset: Number(offset) };
}

function originOf({ headers }: Delivered): Position & { topic: string } {
  const { topic, partition, offset } = JSON.parse(String(headers?.["sluice-dead-letter"])) as Position & {
    topic: string;
  };
  return { topic, partition, offset };
}

function eventOf({ key, value }: Delivered): FeedEvent {
  return { key: String(key), ids: value && (JSON.parse(String(value)) as { ids: string[] }).ids };
}

function accountEventOf({ key, value, headers, timestamp }: Delivered): AccountEvent {
  const { entry, time } = JSON.parse(String(value)) as { entry: string; time: number };
  const eventId = String(headers?.["sluice-event-id"]);
  return { key: String(key), eventId, entry, timeMs: time, appendedMs: Number(timestamp) };
}
