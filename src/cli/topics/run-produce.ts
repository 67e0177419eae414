import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../model/failure.js";
import { CommandError } from "../command-error.js";
import type { ImportOptions } from "../import/import-options.js";
import { openInput } from "../import/open-input.js";
import { readRows } from "../import/read-rows.js";
import { ROWS_FAILED, stopOf } from "../import/stop.js";
import { print, printable } from "../output.js";
import { callServer, type RemoteOptions, ServerRefusal, withQuery } from "../remote.js";
import { recordOfRow, type RecordRecipe } from "./row-record.js";

export interface ProduceOptions
  extends
    RemoteOptions,
    RecordRecipe,
    Pick<ImportOptions, "format" | "encoding" | "delimiter" | "decimal" | "text" | "nest" | "batchSize"> {}

interface Pending {
  readonly line: number;
  readonly record: string;
}

interface WireFailure {
  readonly message: string;
  readonly retryable?: boolean;
}

const BATCH_CHARACTERS = 1024 * 1024;
const RETRY_MS = 500;
/** A full topic empties as its source reads it. One that takes nothing this often in a row is stuck. */
const MAX_TRIES = 120;

export async function runProduce(path: string, file: string, options: ProduceOptions): Promise<void> {
  const { stream } = await openInput(file);
  const producer = new Producer(path, options);
  try {
    await producer.produce(stream, file);
  } finally {
    stream.destroy();
  }
}

/** Sends one request at a time, so the records of a key keep the order of their rows. */
class Producer {
  readonly #path: string;
  readonly #options: ProduceOptions;
  #recipe: RecordRecipe;
  #batch: Pending[] = [];
  #batchCharacters = 0;
  #produced = 0;
  #failed = 0;

  constructor(path: string, options: ProduceOptions) {
    this.#path = path;
    this.#options = options;
    this.#recipe = options;
  }

  async produce(stream: Readable, fileName: string): Promise<void> {
    const { format, encoding, delimiter, decimal, text, nest = false, json } = this.#options;
    // A wrong name or address is told at once, even when the input is empty or slow to come.
    await callServer(this.#options, "GET", withQuery(this.#path, { from: "end" })).catch((error: unknown) => {
      // A token may write without being allowed to read.
      if (!(error instanceof ServerRefusal && (error.status === 403 || error.isTemporary)))
        throw stopped(error, fileName);
    });
    const note = (message: string): void => this.#say({ note: message }, message);
    const { key } = this.#recipe;
    const respelt = (_: string, column: string): void =>
      void (this.#recipe = { ...this.#recipe, key: column });
    const csv = { delimiter, decimal, text, nest, typed: false, keys: key ? [key] : [], note, respelt };
    const reading = { fileName, format, encoding, ...csv };
    try {
      for await (const rows of readRows(stream, reading)) {
        for (const { line, json } of rows) await this.#take(line, json);
        await this.#send();
      }
    } catch (error) {
      const line = this.#batch[0]?.line;
      const rest = line === undefined ? "" : ` Line ${line} is the first that is not known to have landed.`;
      throw stopped(error, fileName, ` ${this.#produced} records were produced.${rest}`);
    }
    const [produced, failed] = [this.#produced, this.#failed];
    const summary = `Produced ${produced} record${produced === 1 ? "" : "s"}.${failed > 0 ? ` ${failed} failed.` : ""}`;
    print(json ? JSON.stringify({ produced, failed }) : summary);
    if (failed > 0) process.exitCode = ROWS_FAILED;
  }

  async #take(line: number, row: Buffer | Failure): Promise<void> {
    const record = row instanceof Failure ? row : recordOfRow(row, this.#recipe);
    if (record instanceof Failure) return this.#fail(line, record);
    const isFull =
      this.#batch.length >= this.#options.batchSize ||
      this.#batchCharacters + record.length > BATCH_CHARACTERS;
    if (isFull) await this.#send();
    this.#batch.push({ line, record });
    this.#batchCharacters += record.length;
  }

  /** Behind a record that the Log turns away for now, it takes none of that partition. So a resend keeps the order. */
  async #send(): Promise<void> {
    for (let tries = 0; this.#batch.length > 0;) {
      const sent = this.#batch;
      const failures = await this.#post(sent);
      this.#batch = sent.filter(({ line }, at) => {
        const failure = failures[at];
        if (!failure) this.#produced++;
        else if (!failure.retryable) this.#fail(line, failure);
        return failure?.retryable;
      });
      const cause = failures.find((failure) => failure?.retryable)?.message;
      if (cause === undefined) break;
      tries = this.#batch.length < sent.length ? 1 : tries + 1;
      if (tries >= MAX_TRIES) throw new CommandError(cause);
      if (tries === 2) this.#say({ note: cause }, `Waiting: ${cause}`);
      await sleep(RETRY_MS);
    }
    this.#batchCharacters = 0;
  }

  async #post(batch: readonly Pending[]): Promise<(WireFailure | undefined)[]> {
    const body = Buffer.from(`{"records":[${batch.map(({ record }) => record).join()}]}`);
    try {
      const answer = await callServer(this.#options, "POST", this.#path, body);
      const { results } = JSON.parse(answer) as { results: { failure?: WireFailure }[] };
      return results.map(({ failure }) => failure);
    } catch (error) {
      if (!(error instanceof ServerRefusal) || (error.status !== 413 && !error.isTemporary)) throw error;
      if (error.isTemporary || batch.length === 1)
        return batch.map(() => ({ message: error.message, retryable: error.isTemporary }));
      // The server's limits are lower than a batch. Those behind a record that must be sent again have to wait for it.
      const half = Math.ceil(batch.length / 2);
      const first = await this.#post(batch.slice(0, half));
      const held = first.find((failure) => failure?.retryable);
      return [...first, ...(held ? batch.slice(half).map(() => held) : await this.#post(batch.slice(half)))];
    }
  }

  #fail(line: number, { message }: WireFailure): void {
    this.#failed++;
    this.#say({ line, message }, `Line ${line}: ${message}`);
  }

  #say(fields: object, text: string): void {
    process.stderr.write(`${this.#options.json ? JSON.stringify(fields) : printable(text)}\n`);
  }
}

function stopped(error: unknown, fileName: string, more = ""): CommandError {
  const { reason, exitCode } = stopOf(error, fileName);
  return new CommandError(reason + more, exitCode);
}
