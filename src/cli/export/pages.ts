import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../model/failure.js";
import { cutPage } from "../../model/wire/page-answer.js";
import { parsePath, SCHEME, STORE_NAME } from "../../model/address.js";
import { CommandError } from "../command-error.js";
import {
  callServer,
  fetchAnswer,
  NoAnswer,
  type RemoteOptions,
  ServerRefusal,
  withQuery,
} from "../remote.js";

const PAGE_DOCUMENTS = 1000;
/** With pauses that double from 100 ms, these outlast a restart of the server. */
const TRIES = 9;
const PASSING_STATUSES = [429, 502, 503, 504];

export interface Page {
  /** A line of JSON for each document: `{"uri":…,"document":…}`. */
  readonly lines: Buffer;
  readonly documents: number;
  readonly skipped: number;
}

/** The Store's name, where the text is `sink://store` and no more. */
export function storeAlone(text: string): string | undefined {
  const name = text.slice(SCHEME.length).replace(/\/$/, "");
  return text.startsWith(SCHEME) && STORE_NAME.test(name) ? name : undefined;
}

/** The one path that the text names, or every path of the Store that it names. */
export async function* pathsOf(options: RemoteOptions, text: string): AsyncGenerator<string> {
  const store = storeAlone(text);
  if (store === undefined) {
    const path = parsePath(text.replace(/\/$/, ""));
    if (path instanceof Failure) throw new CommandError(path.message);
    yield `${SCHEME}${path.store}/${path.path}`;
    return;
  }
  let cursor: string | null = null;
  do {
    const answer = await callServer(options, "GET", withQuery(`/v1/stores/${store}/paths`, { cursor }));
    const page = JSON.parse(answer) as { paths: string[]; next_cursor: string | null };
    yield* page.paths;
    cursor = page.next_cursor;
  } while (cursor !== null);
}

export async function countOf(options: RemoteOptions, path: string): Promise<number> {
  return (JSON.parse(await callServer(options, "POST", "/v1/count", { path })) as { count: number }).count;
}

/** Once a page has come, the server is known to be there, and so a later one is tried again while it is away. */
export async function* pagesOf(
  options: RemoteOptions,
  path: string,
  prefix: string | undefined,
  limit = PAGE_DOCUMENTS,
): AsyncGenerator<Page> {
  let cursor: string | null = null;
  do {
    const request: object = { path, prefix, cursor, limit: Math.min(limit, PAGE_DOCUMENTS) };
    const page = cutPage(await fetchPage(options, request, cursor !== null));
    if (!page)
      throw new CommandError("The answer is not laid out as Sluice writes it. Does a proxy reformat JSON?");
    const { next_cursor, skipped = 0 } = page.rest as { next_cursor: string | null; skipped?: number };
    yield { lines: page.lines, documents: page.items, skipped };
    cursor = next_cursor;
  } while (cursor !== null);
}

async function fetchPage(options: RemoteOptions, request: object, underWay: boolean): Promise<Buffer> {
  for (let tries = 1; ; tries++) {
    try {
      return await fetchAnswer(options, "POST", "/v1/scan", request);
    } catch (error) {
      const status = error instanceof ServerRefusal ? error.status : 0;
      const passing = underWay
        ? error instanceof NoAnswer || PASSING_STATUSES.includes(status)
        : status === 429;
      if (!passing || tries === TRIES) throw error;
      await sleep(100 * 2 ** (tries - 1));
    }
  }
}
