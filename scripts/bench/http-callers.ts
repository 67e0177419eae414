import { randomUUID } from "node:crypto";
import type { Caller } from "./closed-loop.js";
import { type Dataset, STORE, uriOf } from "./dataset.js";
import { counterDocument } from "./documents.js";
import { HttpConnection, postRequest, type Reply } from "./http-connection.js";
import { range, UPSERT_VERSIONS } from "./traffic.js";

export const APPLIED = "WAIT_UNTIL_APPLIED";
export const VISIBLE = "WAIT_UNTIL_VISIBLE";
export const ACCEPTED = "RETURN_AFTER_ACCEPTED";
type Mode = typeof APPLIED | typeof VISIBLE | typeof ACCEPTED;

interface Answer {
  readonly results?: { status: string; duplicate?: boolean }[];
  readonly epoch?: number;
  readonly next_sequence?: number;
}

/** One caller's connection, and the keys that it writes. */
export interface Line {
  readonly dataset: Dataset;
  readonly keys: readonly number[];
  request(path: string, body: string): Buffer;
  /** Throws on any status but 200. */
  send(request: Buffer): Promise<Answer>;
}

/** What a caller does on its line, call after call. */
export type Behaviour = (line: Line) => Caller | Promise<Caller>;

let lastParsed = { text: "{}", answer: {} as Answer };

function answerOf({ status, text }: Reply): Answer {
  if (status !== 200) throw new Error(`Sluice answered ${status}: ${text}`);
  if (text !== lastParsed.text) lastParsed = { text, answer: JSON.parse(text) as Answer };
  return lastParsed.answer;
}

export async function connectCallers(
  port: number,
  dataset: Dataset,
  keysByCaller: readonly (readonly number[])[],
  behaviour: Behaviour,
): Promise<Caller[] & Disposable> {
  const connections: HttpConnection[] = [];
  const callers: Caller[] = [];
  for (const keys of keysByCaller) {
    const connection = await HttpConnection.open(port);
    connections.push(connection);
    const send = (request: Buffer): Promise<Answer> => connection.send(request).then(answerOf);
    callers.push(
      await behaviour({ dataset, keys, send, request: (path, body) => postRequest(port, path, body) }),
    );
  }
  return Object.assign(callers, { [Symbol.dispose]: () => connections.forEach((each) => each.close()) });
}

async function write({ send, keys }: Line, request: Buffer, mode: Mode): Promise<void> {
  const { results = [] } = await send(request);
  const expected = mode === ACCEPTED ? "ACCEPTED" : "APPLIED";
  const wrong = results.find(({ status, duplicate }) => status !== expected || duplicate);
  if (wrong) throw new Error(`An operation was not ${expected}: ${JSON.stringify(wrong)}`);
  if (results.length !== keys.length)
    throw new Error(`${results.length} results for ${keys.length} operations`);
}

export const INCREMENT = { action: "merge", program: "add", document: { n: 1 } };

function operationsText({ dataset, keys }: Line, operationFor: (key: number) => object): string {
  return JSON.stringify(keys.map((key) => ({ uri: uriOf(dataset, key), ...operationFor(key) })));
}

function writeRequest(line: Line, mode: Mode, operations: string, more = ""): Buffer {
  return line.request("/v1/write", `{"completion_mode":"${mode}",${more}"operations":${operations}}`);
}

/** The operation must add 1 to `n`. */
export function merging(mode: Mode = APPLIED, operation: object = INCREMENT): Behaviour {
  return (line) => {
    const request = writeRequest(
      line,
      mode,
      operationsText(line, () => operation),
    );
    return async () => {
      await write(line, request, mode);
      return line.dataset.ledger.add(line.keys);
    };
  };
}

/** Each request has an idempotency key of its own. */
export function mergingWithKeys(): Behaviour {
  return (line) => {
    const plain = writeRequest(
      line,
      APPLIED,
      operationsText(line, () => INCREMENT),
    );
    const headersAt = plain.indexOf("\r\n") + 2;
    const [start, rest] = [plain.subarray(0, headersAt), plain.subarray(headersAt)];
    return async () => {
      await write(
        line,
        Buffer.concat([start, Buffer.from(`Idempotency-Key: ${randomUUID()}\r\n`), rest]),
        APPLIED,
      );
      return line.dataset.ledger.add(line.keys);
    };
  };
}

export const upserting: Behaviour = (line) => {
  const requests = range(UPSERT_VERSIONS).map((version) => {
    const upsert = (key: number) => ({ action: "upsert", document: counterDocument(key, version + 1) });
    return writeRequest(line, APPLIED, operationsText(line, upsert));
  });
  let turn = 0;
  return async () => {
    const version = turn++ % UPSERT_VERSIONS;
    await write(line, requests[version]!, APPLIED);
    return line.dataset.ledger.set(line.keys, version + 1);
  };
};

/** Each caller is a source of its own, and each request its next txid. */
export function transacting(mode: "strict" | "opaque"): Behaviour {
  return (line) => {
    const operations = operationsText(line, () => INCREMENT);
    let txid = 0;
    return async () => {
      const transaction = JSON.stringify({ source: `job-${line.keys[0]}`, txid: ++txid, mode });
      await write(line, writeRequest(line, APPLIED, operations, `"transaction":${transaction},`), APPLIED);
      return line.dataset.ledger.add(line.keys);
    };
  };
}

/** Each caller is a writer of its own. */
export const publishing: Behaviour = async (line) => {
  const id = `writer-${line.keys[0]}`;
  const opened = await line.send(
    line.request("/v1/writers", JSON.stringify({ writer_id: id, store: STORE })),
  );
  const operations = operationsText(line, () => INCREMENT);
  let sequence = opened.next_sequence!;
  return async () => {
    const batch = `{"epoch":${opened.epoch},"sequence":${sequence++},"operations":${operations}}`;
    await line.send(line.request(`/v1/writers/${id}/records`, batch));
    return line.dataset.ledger.add(line.keys);
  };
};
