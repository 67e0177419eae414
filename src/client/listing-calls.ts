import { type Address, parseAddress } from "../model/address.js";
import { Failure } from "../model/failure.js";
import type { Encoding } from "../model/wire/request-context.js";
import {
  type Answer,
  answerOrThrow,
  type CallOptions,
  type Connection,
  jsonBody,
  unreadableAnswer,
} from "./connection.js";
import { encodeDocument } from "./document-encoder.js";
import { SluiceError } from "./errors.js";
import { inputOf, type KeyInput } from "./keys.js";

export interface ScanOptions extends CallOptions {
  /** Only the string keys that start with it. */
  readonly prefix?: string | undefined;
  /** Documents in a request. Default and most: 1,000. */
  readonly pageSize?: number | undefined;
  /** Told how many documents of a page have no address or cannot be read. Without it, they make the scan throw. */
  readonly onSkipped?: ((count: number) => void) | undefined;
}

export interface Scanned<T> {
  readonly key: KeyInput;
  readonly uri: string;
  readonly document: T;
}

export interface QueryOptions extends CallOptions {
  /** From 1. */
  readonly page?: number | undefined;
  /** Default 100, and at most 1,000. */
  readonly pageSize?: number | undefined;
  readonly sort?: readonly { readonly field: string; readonly descending?: boolean }[] | undefined;
  readonly projection?: { readonly fields: readonly string[]; readonly exclude?: boolean } | undefined;
}

export interface QueryPage<Item> {
  readonly documents: Item[];
  readonly hasMore: boolean;
}

/** The path of a dataset, and how to reach it. */
export interface Place {
  readonly connection: Connection;
  readonly path: string;
  readonly encoding: Encoding;
}

export async function* scanCall<T>(
  { connection, path, encoding }: Place,
  { prefix, pageSize = 1000, onSkipped, signal }: ScanOptions,
): AsyncGenerator<Scanned<T>, void, void> {
  let cursor: unknown;
  do {
    const body = jsonBody({ path, prefix, cursor, limit: pageSize });
    const page = await ask(connection, { path: "/v1/scan", body, answerEncoding: encoding, signal });
    const skipped = Number(page.skipped ?? 0);
    if (skipped > 0 && !onSkipped) {
      const message = `${skipped} documents of ${path} have no address or cannot be read. To go on without them, pass onSkipped.`;
      throw new SluiceError(new Failure("PRECONDITION_FAILED", message));
    }
    if (skipped > 0) onSkipped?.(skipped);
    for (const { uri, document } of documentsOf<{ uri: string; document: T }>(page))
      yield { key: inputOf((parseAddress(uri) as Address).key), uri, document };
    cursor = page.next_cursor;
  } while (typeof cursor === "string");
}

export async function countCall({ connection, path }: Place, { signal }: CallOptions): Promise<number> {
  const { count } = await ask(connection, { path: "/v1/count", body: jsonBody({ path }), signal });
  if (typeof count !== "number") throw unreadableAnswer(true);
  return count;
}

export async function queryCall<Item>(
  { connection, path, encoding }: Place,
  command: object,
  { page, pageSize, sort, projection, signal }: QueryOptions,
): Promise<QueryPage<Item>> {
  const given = Object.entries({ path, command, page, page_size: pageSize, sort, projection });
  const body = encodeDocument(Object.fromEntries(given.filter(([, value]) => value !== undefined)), encoding);
  if (body instanceof Failure) throw new SluiceError(body);
  const answer = await ask(connection, { path: "/v1/query", body, encoding, signal });
  return { documents: documentsOf<Item>(answer), hasMore: answer.has_more === true };
}

async function ask(connection: Connection, request: Parameters<Connection["send"]>[0]): Promise<Answer> {
  request.signal?.throwIfAborted();
  return answerOrThrow(await connection.sendUntilAnswered({ ...request, readOnly: true }));
}

function documentsOf<Item>({ documents }: Answer): Item[] {
  if (!Array.isArray(documents)) throw unreadableAnswer(true);
  return documents as Item[];
}
