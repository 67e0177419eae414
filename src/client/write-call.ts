import { hash, randomUUID } from "node:crypto";
import { Failure, invalid, withUnknownOutcome } from "../model/failure.js";
import { KEY_PATTERN, KEY_RULE } from "../model/idempotency-key.js";
import type { CompletionMode } from "../model/operation.js";
import { type CallOptions, type Connection, unreadableAnswer } from "./connection.js";
import { allOrThrow, SluiceError } from "./errors.js";
import type { PreparedOperation } from "./prepared-operation.js";
import { encodeRequest } from "./request-body.js";
import { splitRequests } from "./request-split.js";
import { failedWith, resultsOf, type WriteResult } from "./results.js";

export interface TransactionInput {
  readonly source: string;
  readonly txid: number | bigint;
  readonly mode: "strict" | "opaque";
}

export interface WriteOptions extends CallOptions {
  /** Default `WAIT_UNTIL_APPLIED`. */
  readonly completion?: CompletionMode;
  readonly returnDocument?: boolean;
  readonly transaction?: TransactionInput;
  /** A call that is made again with this key and the same operations takes effect once, and gives the first results. */
  readonly idempotencyKey?: string | undefined;
  /** Makes a key for this call alone, so that a request whose answer is lost can be sent again. */
  readonly idempotent?: boolean;
}

interface Item<T> {
  readonly operation: PreparedOperation;
  result: WriteResult<T> | undefined;
}

/** Sends the operations in as many requests as they need, one after the other. */
export async function writeCall<T>(
  connection: Connection,
  operations: readonly (PreparedOperation | Failure)[],
  options: WriteOptions,
): Promise<WriteResult<T>[]> {
  options.signal?.throwIfAborted();
  const key = options.idempotencyKey ?? (options.idempotent ? randomUUID() : undefined);
  if (key !== undefined && !KEY_PATTERN.test(key)) throw new SluiceError(invalid(KEY_RULE));
  const items = operations.map((operation): Item<T> | Failure =>
    operation instanceof Failure ? operation : { operation, result: undefined },
  );
  const sendable = items.filter((item): item is Item<T> => !(item instanceof Failure));
  let stop: SluiceError | undefined;
  for (const [place, request] of plan(sendable, connection, options.transaction).entries()) {
    stop = await sendWithRetries(connection, request, options, key && keyOfRequest(key, place));
    if (stop !== undefined) break;
  }
  const unsent =
    stop &&
    new Failure(
      stop.code,
      `Not sent, since an earlier request failed: ${stop.message}`,
      stop.retryable || stop.outcomeUnknown,
    );
  const results = items.map((item) =>
    item instanceof Failure ? failedWith(item) : (item.result ?? failedWith(unsent as Failure)),
  );
  return allOrThrow(results, stop);
}

/** The same operations under the same limits are split alike, so each request of a repeated call meets its own key. */
function keyOfRequest(key: string, place: number): string {
  return place === 0 ? key : `${hash("sha256", key, "base64url")}/${place}`;
}

function plan<T>(
  items: Item<T>[],
  { limits }: Connection,
  transaction: TransactionInput | undefined,
): Item<T>[][] {
  const operationOf = (item: Item<T>): PreparedOperation => item.operation;
  if (transaction === undefined)
    return splitRequests(
      items.map((item) => [item]),
      operationOf,
      limits,
    );
  if (typeof transaction.txid === "number" && !Number.isSafeInteger(transaction.txid)) {
    throw new SluiceError(invalid(`The txid ${transaction.txid} is not a safe integer; pass a bigint.`));
  }
  if (items.some(({ operation }) => operation.encoding !== items[0]?.operation.encoding)) {
    throw new SluiceError(invalid("The operations of a transaction must share one encoding."));
  }
  // A second request under an opaque txid would undo the first. The server refuses one that is too large.
  if (transaction.mode === "opaque") return items.length > 0 ? [items] : [];
  // A document's mark would make its operations in a second request look like a repeat.
  const byAddress = new Map<string, Item<T>[]>();
  for (const item of items) {
    const group = byAddress.get(item.operation.uri);
    if (group === undefined) byAddress.set(item.operation.uri, [item]);
    else group.push(item);
  }
  return splitRequests(byAddress.values(), operationOf, limits);
}

/** Gives each item a result. Returns the error of a request that failed as a whole. */
async function sendWithRetries<T>(
  connection: Connection,
  items: Item<T>[],
  options: WriteOptions,
  idempotencyKey: string | undefined,
): Promise<SluiceError | undefined> {
  const { completion = "WAIT_UNTIL_APPLIED", transaction, returnDocument, signal } = options;
  const head = {
    completion_mode: completion,
    transaction: transaction && { ...transaction, txid: String(transaction.txid) },
  };
  const encoding = items[0]?.operation.encoding ?? "json";
  for (let attempt = 1, pending = items; ; attempt++) {
    const body = encodeRequest(
      head,
      pending.map((item) => item.operation),
      encoding,
      returnDocument,
    );
    const answer = await connection.send({ path: "/v1/write", body, encoding, idempotencyKey, signal });
    const outcome =
      answer instanceof SluiceError
        ? answer
        : (resultsOf<WriteResult<T>>(answer, pending.length) ?? unreadableAnswer(false));
    const error = outcome instanceof SluiceError ? outcome : undefined;
    const results = outcome instanceof SluiceError ? pending.map(() => failedWith(outcome)) : outcome;
    pending.forEach(
      (item, index) =>
        (item.result = settle(item.result, results[index] as WriteResult<T>, error === undefined)),
    );
    // A transaction goes again whole, as its marks count each document's operations from the request's start.
    // So does a keyed request, whose key is bound to all of it.
    if (transaction === undefined && idempotencyKey === undefined) pending = safeToResend(pending);
    else if (
      !results.some(
        (result) => "failure" in result && (result.failure.retryable || result.failure.outcomeUnknown),
      )
    )
      return error;
    if (pending.length === 0 || !(await connection.pause(attempt, signal, error))) return error;
  }
}

/** Those that certainly did not land, unless a later operation on the address stays behind and would be overtaken. */
function safeToResend<T>(items: Item<T>[]): Item<T>[] {
  const mayPass = ({ result }: Item<T>): boolean =>
    result !== undefined && "failure" in result && result.failure.retryable && !result.failure.outcomeUnknown;
  if (!items.some(mayPass)) return [];
  const closed = new Set<string>();
  const again = items.toReversed().filter((item) => {
    if (!mayPass(item)) closed.add(item.operation.uri);
    return !closed.has(item.operation.uri);
  });
  return again.reverse();
}

/** A later try does not undo what an earlier one applied, and only the server's verdict ends a doubt. */
function settle<T>(
  earlier: WriteResult<T> | undefined,
  later: WriteResult<T>,
  answered: boolean,
): WriteResult<T> {
  if (earlier === undefined) return later;
  if (!("failure" in earlier)) return earlier;
  if (!earlier.failure.outcomeUnknown || !("failure" in later)) return later;
  const verdict = answered && !later.failure.retryable && later.failure.code !== "CONFLICT";
  return verdict ? later : failedWith(withUnknownOutcome(later.failure));
}
