import type { Readable } from "node:stream";
import type { PreparedOperation } from "../../client/prepared-operation.js";
import type { SluiceClient } from "../../client/sluice-client.js";
import { Failure } from "../../model/failure.js";
import { unknownStore } from "../../model/wire/operation-reader.js";
import { CommandError } from "../command-error.js";
import { print } from "../output.js";
import { NOT_EXPORTED } from "./exported-row.js";
import { clientOf, type ImportOptions, keyPrefixOf, recipeOf, withColumn } from "./import-options.js";
import { openInput } from "./open-input.js";
import { Senders } from "./senders.js";
import { Progress } from "./progress.js";
import { readRows } from "./read-rows.js";
import { adviceOn } from "./row-advice.js";
import { operationOf, type Recipe } from "./row-operation.js";
import type { Row } from "./rows.js";
import { INTERRUPTED, type Stop, stopOf, STOPPED } from "./stop.js";
import { reportSummary } from "./summary.js";

/** How often idle senders send part-filled batches, so that rows from a slow pipe do not wait. */
const GATHER_MS = 50;
/** The server's words for a program that it will not run. Its failure has no code of its own. */
const NO_PROGRAM = /^(There is no program "|This Sluice runs configured programs only;)/;
const KEY_REUSED = /^The idempotency key .* with another request/;
const OTHER_ROWS =
  "An earlier run of this import sent other rows. To go on with it, use its input and options. " +
  "To write every row anew, give this one another name with --job.";

export async function runImport(file: string, options: ImportOptions): Promise<void> {
  const recipe = await recipeOf(options);
  const client = clientOf(options);
  const { stream, size } = await openInput(file);
  const importer = new Importer(
    recipe,
    client,
    options,
    keyPrefixOf(file, options),
    new Progress(size, options.progress ?? process.stderr.isTTY),
  );
  const interrupt = (): void => void stream.destroy(new CommandError("It was interrupted.", INTERRUPTED));
  process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
  try {
    await importer.import(stream, file);
  } finally {
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
    stream.destroy();
    client.close();
  }
}

/** Reads rows, makes an operation of each, and hands it to the senders. */
class Importer {
  #recipe: Recipe;
  readonly #options: ImportOptions;
  readonly #progress: Progress;
  readonly #senders: Senders;
  #lastLine = 0;
  /** Of the first row that was sent. */
  #firstStore = "";

  constructor(
    recipe: Recipe,
    client: SluiceClient,
    options: ImportOptions,
    keyPrefix: string | undefined,
    progress: Progress,
  ) {
    this.#recipe = recipe;
    this.#options = options;
    this.#progress = progress;
    this.#senders = new Senders({
      senders: options.concurrency,
      batchOperations: options.batchSize,
      keyPrefix,
      write: (operations, idempotencyKey) =>
        client.write(operations, { completion: options.mode, idempotencyKey }),
      meetsEveryRow: ({ message }) =>
        message === unknownStore(recipe.template.store ?? this.#firstStore).message ||
        NO_PROGRAM.test(message),
      settled: (line, failure) => this.#settled(line, failure),
    });
  }

  async import(stream: Readable, fileName: string): Promise<void> {
    const { format, encoding, delimiter, decimal, text, from, nest } = this.#options;
    const { template } = this.#recipe;
    const keys = "placeholders" in template ? template.placeholders.map(({ names }) => names.join(".")) : [];
    const note = (message: string): void => this.#note(message);
    const respelt = (key: string, column: string): void =>
      void (this.#recipe = withColumn(this.#recipe, key, column));
    const typed = from === "mongoexport";
    const csv = { delimiter, decimal, text, keys, note, respelt, typed, nest: nest ?? typed };
    const senders = this.#senders;
    const ticker = setInterval(() => {
      if (senders.stopped === undefined) senders.sendGathered();
      else stream.destroy(new CommandError(senders.stopped.message));
    }, GATHER_MS);
    let stop: Stop | undefined;
    try {
      const reading = { fileName, format, encoding, ...csv };
      for await (const rows of readRows(this.#counted(stream), reading)) {
        await this.#take(rows);
        if (senders.stopped !== undefined) break;
      }
    } catch (error) {
      stop = stopOf(error, fileName);
    }
    clearInterval(ticker);
    await senders.drain(stop === undefined);
    this.#progress.stop();
    if (senders.stopped) stop = { reason: reasonOf(senders.stopped), exitCode: STOPPED };
    const { written, failed, seconds } = this.#progress;
    const { unwritten, inDoubt } = senders;
    reportSummary(
      { written, failed, seconds, stop, lastLine: this.#lastLine, unwritten, inDoubt },
      this.#options,
    );
  }

  async *#counted(stream: Readable): AsyncIterable<Buffer> {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      this.#progress.readBytes += chunk.length;
      yield chunk;
    }
  }

  async #take(rows: readonly Row[]): Promise<void> {
    for (const { line, json } of rows) {
      if (this.#senders.stopped !== undefined) return;
      if (this.#lastLine === 0 && !(json instanceof Failure)) this.#note(adviceOn(json, this.#recipe));
      this.#lastLine = line;
      const operation = json instanceof Failure ? json : operationOf(json, this.#recipe);
      // A file that starts so is no export, and each of its rows would fail alike.
      if (operation === NOT_EXPORTED && this.#firstStore === "")
        throw new CommandError(`${NOT_EXPORTED.message}.`, STOPPED);
      if (!(operation instanceof Failure)) this.#firstStore ||= operation.uri.split("/")[2] ?? "";
      if (operation instanceof Failure) this.#settled(line, operation);
      else if (this.#options.dryRun) this.#show(operation);
      else {
        const full = this.#senders.add(line, operation);
        if (full !== undefined) await full;
      }
    }
    for (const output of [process.stdout, process.stderr]) {
      if (output.writableNeedDrain) await new Promise((resolve) => output.write("", resolve));
    }
  }

  #note(message: string | undefined): void {
    if (message !== undefined)
      this.#progress.say(this.#options.json ? JSON.stringify({ note: message }) : message);
  }

  #show({ uri, action, document }: PreparedOperation): void {
    // White space outside strings is dropped, so that each operation takes one line.
    const text = document && `,"document":${document.toString().replace(/("(?:[^"\\]+|\\.)*")|\s+/g, "$1")}`;
    print(`{"uri":"${uri}","action":"${action}"${text ?? ""}}`);
    this.#progress.written++;
  }

  #settled(line: number, failure: Failure | undefined): void {
    if (failure === undefined) return void this.#progress.written++;
    this.#progress.failed++;
    const { code, message } = failure;
    this.#progress.say(
      this.#options.json ? JSON.stringify({ line, code, message }) : `Line ${line}: ${message}`,
    );
  }
}

function reasonOf({ message }: Failure): string {
  return KEY_REUSED.test(message) ? OTHER_ROWS : message;
}
