// The work that once killed a process, under a real cap. Each of these throws unless the process lives and the work
// completes. The tests run them at small sizes, and `npm run scale` at full ones.

import { setTimeout as delay } from "node:timers/promises";
import { type OpenDataset, uriOf } from "../bench/dataset.js";
import { ACCEPTED, INCREMENT } from "../bench/http-callers.js";
import { openMongo } from "../bench/mongo-dataset.js";
import { MEMORY_LIMIT_MIB } from "../bench/report.js";
import { searchDatasets } from "../bench/search-dataset.js";
import { range } from "../bench/traffic.js";
import type { Figure, Workload } from "../bench/workload.js";
import { waitFor } from "../servers/wait-for.js";
import { CappedSluice, chunks, expectAll } from "./capped-sluice.js";

const SLOW_MS = 15 * 60_000;
const READERS = 10;
const SLOW_READER_MS = 1000;
const UNRELATED_KEY = -1;

export interface Trial {
  readonly peakMiB: number;
  /** What held the process to its cap. */
  readonly cap: string;
  /** Requests that got a 429 or 503. */
  readonly refused: number;
  /** The longest that a small request waited meanwhile. */
  readonly longestMs: number;
}

/** A process starts on one accepted add for each stored document, while a caller writes to a small one. */
export async function drainLarge(open: OpenDataset, documents: number, bytes: number): Promise<Trial> {
  await using dataset = await open(0);
  await using sluice = await CappedSluice.start(dataset, "engine");
  await sluice.seed(documents, bytes);
  for (const keys of chunks(range(documents), 1000)) {
    expectAll(await sluice.write(keys, INCREMENT, ACCEPTED), "ACCEPTED");
    dataset.ledger.add(keys);
  }
  await sluice.restart();
  let refused = 0;
  const applied = async (): Promise<boolean> => {
    const { text } = await sluice.process.get("/metrics");
    return (
      Number(/^sluice_commits_total\S* (\d+)/m.exec(text)?.[1]) >=
      documents + dataset.ledger.get(UNRELATED_KEY)
    );
  };
  const drained = waitFor("the backlog", applied, {
    timeoutMs: SLOW_MS,
    intervalMs: 250,
    hopeless: () => sluice.death,
  });
  const longestMs = await sluice.meanwhile(drained, async () => {
    const answer = await sluice.write([UNRELATED_KEY], INCREMENT);
    if (answer.status !== 200) return refused++;
    expectAll(answer, "APPLIED");
    return dataset.ledger.add([UNRELATED_KEY]);
  });
  await waitFor("the last commits", () => dataset.check().then(() => true), { intervalMs: 500 });
  return { peakMiB: sluice.cap.peakMiB, cap: sluice.cap.kind, refused, longestMs };
}

/** Many callers read all the documents at once, half of them slowly. Each asks again until it has them. */
export async function readAtOnce(open: OpenDataset, documents: number, bytes: number): Promise<Trial> {
  await using dataset = await open(0);
  await using sluice = await CappedSluice.start(dataset, "all", { limits: { request_timeout: "60s" } });
  await sluice.seed(documents, bytes);
  await sluice.restart();
  const body = JSON.stringify({ uris: range(documents).map((key) => uriOf(dataset, key)) });
  let refused = 0;
  const read = async (reader: number): Promise<void> => {
    for (;;) {
      const reply = await fetch(`${sluice.process.url}/v1/read`, {
        method: "POST",
        body,
        headers: { "content-type": "application/json" },
      });
      if (reply.ok && reader % 2 === 1) await delay(SLOW_READER_MS);
      const text = await reply.text();
      if (reply.ok)
        return expectAll({ status: 200, headers: reply.headers, text, body: JSON.parse(text) }, "FOUND");
      if (!reply.headers.has("retry-after")) throw new Error(`A read got ${reply.status}: ${text}`);
      refused++;
      await delay(1000);
    }
  };
  const longestMs = await sluice.meanwhile(Promise.all(range(READERS).map(read)), () =>
    sluice.process.get("/livez"),
  );
  return { peakMiB: sluice.cap.peakMiB, cap: sluice.cap.kind, refused, longestMs };
}

/** One request of 60 MB, whose arrays of a million zeros are six times that as BSON. Gives its answer too. */
export async function sendZeros(open: OpenDataset): Promise<Trial & { status: number; text: string }> {
  await using dataset = await open(0);
  await using sluice = await CappedSluice.start(dataset, "all");
  const document = `{"zeros":[${"0,".repeat(999_999)}0]}`;
  const operations = range(30).map(
    (key) => `{"uri":"${uriOf(dataset, key)}","action":"upsert","document":${document}}`,
  );
  const sent = sluice.process.post(
    "/v1/write",
    `{"completion_mode":"WAIT_UNTIL_APPLIED","operations":[${operations.join()}]}`,
  );
  const longestMs = await sluice.meanwhile(sent, () => sluice.process.get("/livez"));
  const { status, text } = await sent;
  await dataset.check();
  return { peakMiB: sluice.cap.peakMiB, cap: sluice.cap.kind, refused: 0, longestMs, status, text };
}

/** Documents near 16 MiB, of the values that cost the most to convert, are put, written and read back. */
export async function sendCostly(open: OpenDataset, share = 1): Promise<Trial> {
  await using dataset = await open(0);
  await using sluice = await CappedSluice.start(dataset, "all");
  const list = (count: number, item: (n: number) => string) =>
    range(count * share)
      .map(item)
      .join();
  const members = [
    list(1_200_000, (n) => `"f${n.toString(36)}":true`),
    `"a":[${list(600_000, (n) => `{"$numberDecimal":"${n}.25"}`)}]`,
  ];
  const exchange = async (key: number): Promise<void> => {
    const uri = uriOf(dataset, key);
    const body = `{${members[key]}}`;
    const route = `${sluice.process.url}/v1/documents/${uri.slice("sink://".length)}`;
    const put = await fetch(route, { method: "PUT", body, headers: { "content-type": "application/json" } });
    if (!put.ok) throw new Error(`A Put got ${put.status}: ${await put.text()}`);
    const operation = `{"uri":"${uri}","action":"upsert","document":${body}}`;
    const request = `{"completion_mode":"WAIT_UNTIL_APPLIED","operations":[${operation}]}`;
    expectAll(await sluice.process.post("/v1/write", request), "APPLIED");
    const stored = await (await fetch(route)).text();
    if (!stored.endsWith(body.slice(1))) throw new Error(`It came back as ${stored.slice(0, 500)}`);
  };
  const longestMs = await sluice.meanwhile(
    exchange(0).then(() => exchange(1)),
    () => sluice.process.get("/livez"),
  );
  return { peakMiB: sluice.cap.peakMiB, cap: sluice.cap.kind, refused: 0, longestMs };
}

function figuresOf(what: string, { peakMiB, cap, refused, longestMs }: Trial, mustMs?: number): Figure[] {
  return [
    {
      label: `peak under ${cap}, ${what}`,
      value: peakMiB,
      unit: " MiB",
      must: MEMORY_LIMIT_MIB,
      atMost: true,
    },
    { label: `refused, ${what}`, value: refused, unit: " requests" },
    { label: `slowest small request, ${what}`, value: longestMs, unit: " ms", must: mustMs, atMost: true },
  ];
}

function underCap(name: string, server: "mongodb8" | "opensearch", open: OpenDataset): Workload {
  return {
    name,
    description: `backlogs, reads and a request that are far larger than memory, with documents of 1 KB to 10 MB`,
    servers: [server],
    async run() {
      const figures: Figure[] = [];
      for (const [documents, bytes] of [
        [60_000, 1e3],
        [6000, 1e5],
        [600, 1e6],
        [60, 1e7],
      ] as const)
        figures.push(
          ...figuresOf(`adds to ${documents} × ${bytes / 1000} KB`, await drainLarge(open, documents, bytes)),
        );
      for (const [documents, bytes] of [
        [300, 1e5],
        [5, 1e7],
      ] as const)
        figures.push(
          ...figuresOf(
            `reads of ${documents} × ${bytes / 1000} KB`,
            await readAtOnce(open, documents, bytes),
            1000,
          ),
        );
      figures.push(...figuresOf("60 MB of zeros", await sendZeros(open), 1000));
      // An index takes neither so many fields, nor decimals.
      if (server === "mongodb8")
        figures.push(...figuresOf("1,200,000 fields; 600,000 decimals", await sendCostly(open), 1000));
      return { measurements: [], figures };
    },
  };
}

export const capChecks: Workload[] = [
  underCap("cap-mongodb", "mongodb8", openMongo),
  underCap("cap-search", "opensearch", searchDatasets("opensearch")),
];
