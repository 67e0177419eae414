import type { Address } from "../model/address.js";
import { Failure } from "../model/failure.js";
import type { Encoding } from "../model/wire/request-context.js";
import { type CallOptions, type Connection, jsonBody, unreadableAnswer } from "./connection.js";
import { allOrThrow, SluiceError } from "./errors.js";
import { splitRequests } from "./request-split.js";
import { failedWith, type ReadResult, resultsOf } from "./results.js";

interface Item<T> {
  readonly uri: string;
  result?: ReadResult<T>;
}

export async function readCall<T>(
  connection: Connection,
  addresses: readonly (Address | Failure)[],
  encoding: Encoding,
  { signal }: CallOptions,
): Promise<ReadResult<T>[]> {
  signal?.throwIfAborted();
  const items = addresses.map((address): Item<T> =>
    address instanceof Failure ? { uri: "", result: failedWith(address) } : { uri: address.uri },
  );
  const requests = splitRequests(
    items.filter((item) => item.result === undefined).map((item) => [item]),
    // An address weighs no more in a read than in a delete.
    ({ uri }) => ({ uri, action: "delete", encoding, document: undefined, program: undefined }),
    connection.limits,
  );
  let stop: SluiceError | undefined;
  for (const request of requests) stop ??= await readWithRetries(connection, request, encoding, signal);
  return allOrThrow(
    items.map((item) => item.result ?? failedWith(stop as SluiceError)),
    stop,
  );
}

async function readWithRetries<T>(
  connection: Connection,
  items: Item<T>[],
  answerEncoding: Encoding,
  signal: AbortSignal | undefined,
): Promise<SluiceError | undefined> {
  for (let attempt = 1, pending = items; ;) {
    const body = jsonBody({ uris: pending.map((item) => item.uri) });
    const answer = await connection.sendUntilAnswered({
      path: "/v1/read",
      body,
      answerEncoding,
      signal,
      readOnly: true,
    });
    if (answer instanceof SluiceError) return answer;
    const results = resultsOf<ReadResult<T>>(answer, pending.length);
    if (results === undefined) return unreadableAnswer(true);
    // What a full answer left out fits in a later one, for as long as each answer brings a document.
    const progress = results.some((result) => result.status === "FOUND");
    pending = pending.filter((item, index) => {
      const result = (item.result = results[index] as ReadResult<T>);
      return (
        "failure" in result &&
        (result.failure.retryable || (progress && result.failure.code === "RESOURCE_EXHAUSTED"))
      );
    });
    if (pending.length === 0 || !(progress || (await connection.pause(attempt++, signal)))) return undefined;
  }
}
