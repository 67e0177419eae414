import { setTimeout as sleep } from "node:timers/promises";
import { parsePath } from "../model/address.js";
import { Failure } from "../model/failure.js";
import type { Encoding } from "../model/wire/request-context.js";
import { answerOrThrow, type CallOptions, type ClientOptions, Connection, jsonBody } from "./connection.js";
import { Dataset } from "./dataset.js";
import { SluiceError } from "./errors.js";
import type { PreparedOperation } from "./prepared-operation.js";
import { fromWire, type ReceiptStatus, type WriteResult } from "./results.js";
import { writeCall, type WriteOptions } from "./write-call.js";
import { Writer, type WriterOptions } from "./writer.js";

const DEFAULT_FLUSH_MS = 30_000;
const MAX_POLL_MS = 1000;

/** One Sluice, or the gateways behind one URL. Keep it for the life of the program: it pools its connections. */
export class SluiceClient {
  readonly #connection: Connection;

  constructor(options: ClientOptions = {}) {
    this.#connection = new Connection(options);
  }

  /** `path` is `sink://<store>/<path>`. The encoding `bson` carries Dates, ObjectIds and bytes; the default is `json`. */
  dataset<T extends object = Record<string, unknown>, Incoming extends object = Partial<T>>(
    path: string,
    { encoding = "json" }: { readonly encoding?: Encoding } = {},
  ): Dataset<T, Incoming> {
    const parsed = parsePath(path);
    if (parsed instanceof Failure) throw new SluiceError(parsed);
    return new Dataset(this.#connection, parsed, encoding);
  }

  /** Operations from any datasets. Throws a `BatchError` when any fails. */
  write(
    operations: readonly PreparedOperation[],
    options: WriteOptions = {},
  ): Promise<WriteResult<unknown>[]> {
    return writeCall(this.#connection, operations, options);
  }

  /** Fences whoever had the id open before. */
  openWriter(store: string, id: string, options: WriterOptions = {}): Promise<Writer> {
    return Writer.open(this.#connection, store, id, options);
  }

  /** What has become of an accepted operation so far. */
  async receipt(receipt: string, { signal }: CallOptions = {}): Promise<ReceiptStatus> {
    signal?.throwIfAborted();
    const request = { path: `/v1/receipts/${encodeURIComponent(receipt)}`, readOnly: true, signal };
    return fromWire(answerOrThrow(await this.#connection.sendUntilAnswered(request))) as ReceiptStatus;
  }

  /** Asks until it is applied or dead-lettered. Only the signal bounds the wait. */
  async waitForReceipt(receipt: string, options: CallOptions = {}): Promise<ReceiptStatus> {
    for (let pauseMs = 25; ; pauseMs = Math.min(pauseMs * 2, MAX_POLL_MS)) {
      const found = await this.receipt(receipt, options);
      if (found.status !== "PENDING") return found;
      await sleep(pauseMs, undefined, options).catch(() => undefined);
    }
  }

  /**
   * Resolves once everything that the Store's Log has accepted so far is applied or dead-lettered. With `deep`, it
   * also waits for the Store's sources, its due timers, and every message and event that follows.
   */
  async flush(
    store: string,
    {
      timeoutMs = DEFAULT_FLUSH_MS,
      deep,
      signal,
    }: CallOptions & { readonly timeoutMs?: number; readonly deep?: boolean } = {},
  ): Promise<void> {
    signal?.throwIfAborted();
    const request = {
      path: "/v1/flush",
      body: jsonBody({ store, timeout_ms: timeoutMs, deep }),
      waitsMs: timeoutMs,
      readOnly: true,
      signal,
    };
    answerOrThrow(
      await this.#connection.sendUntilAnswered(request, ({ code }) => code === "DEADLINE_EXCEEDED"),
    );
  }

  /** Closes its connections, busy ones too. Idle ones never keep a process alive, so this is optional. */
  close(): void {
    this.#connection.close();
  }
}
