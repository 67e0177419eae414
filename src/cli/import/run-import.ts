import { open, readFile } from "node:fs/promises";
import { basename } from "node:path";
import type { Readable } from "node:stream";
import { nameProgram, type NamedProgram, type PreparedOperation } from "../../client/prepared-operation.js";
import { SluiceClient } from "../../client/sluice-client.js";
import { Failure } from "../../model/failure.js";
import type { Action, CompletionMode } from "../../model/operation.js";
import { unknownStore } from "../../model/operation-reader.js";
import { UriTemplate } from "../../model/uri-template.js";
import { CommandError } from "../command-error.js";
import { print } from "../output.js";
import type { RemoteOptions } from "../remote.js";
import type { DecimalMark } from "./csv-cells.js";
import { Lanes } from "./lanes.js";
import { count, Progress } from "./progress.js";
import { type Format, readRows } from "./read-rows.js";
import { operationOf, type Recipe } from "./row-operation.js";
import type { Row } from "./rows.js";

export interface ImportOptions extends RemoteOptions {
  readonly uri: string;
  readonly action?: Action;
  readonly program?: string;
  readonly programName?: string;
  readonly mode: CompletionMode;
  readonly format?: Format;
  readonly encoding?: string;
  readonly delimiter?: string;
  readonly decimal?: DecimalMark;
  readonly text: readonly string[];
  readonly batchSize: number;
  readonly concurrency: number;
  readonly attempts: number;
  readonly dryRun?: boolean;
  readonly progress?: boolean;
}

/** Why an import ended early. */
interface Stop {
  readonly reason: string;
  readonly exitCode: number;
}

const ROWS_FAILED = 1;
const STOPPED = 2;
const INTERRUPTED = 130;
/** How often idle lanes send part-filled batches, so that rows from a slow pipe do not wait. */
const GATHER_MS = 50;
const NO_PROGRAM = /^(There is no program "|This Sluice runs configured programs only;)/;

export async function runImport(file: string, options: ImportOptions): Promise<void> {
  const recipe = await recipeOf(options);
  const client = clientOf(options);
  const { stream, size } = await openInput(file);
  const run = new ImportRun(
    recipe,
    client,
    options,
    new Progress(size, options.progress ?? process.stderr.isTTY),
  );
  const interrupt = (): void => void stream.destroy(new CommandError("It was interrupted.", INTERRUPTED));
  process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
  try {
    await run.import(stream, file);
  } finally {
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
    stream.destroy();
    client.close();
  }
}

class ImportRun {
  readonly #recipe: Recipe;
  readonly #options: ImportOptions;
  readonly #progress: Progress;
  readonly #lanes: Lanes;
  #lastLine = 0;

  constructor(recipe: Recipe, client: SluiceClient, options: ImportOptions, progress: Progress) {
    this.#recipe = recipe;
    this.#options = options;
    this.#progress = progress;
    this.#lanes = new Lanes({
      lanes: options.concurrency,
      batchOperations: options.batchSize,
      write: (operations) => client.write(operations, { completion: options.mode }),
      meetsEveryRow: ({ message }) =>
        message === unknownStore(recipe.template.store).message || NO_PROGRAM.test(message),
      settled: (line, failure) => this.#settled(line, failure),
    });
  }

  async import(stream: Readable, fileName: string): Promise<void> {
    const { format, encoding, delimiter, decimal, text } = this.#options;
    const keys = this.#recipe.template.placeholders.map(({ names }) => names.join("."));
    const note = (message: string): void =>
      this.#progress.say(this.#options.json ? JSON.stringify({ note: message }) : message);
    const lanes = this.#lanes;
    const ticker = setInterval(() => {
      if (lanes.stopped === undefined) lanes.sendGathered();
      else stream.destroy(new CommandError(lanes.stopped.message));
    }, GATHER_MS);
    let stop: Stop | undefined;
    try {
      for await (const rows of readRows(this.#counted(stream), {
        fileName,
        format,
        encoding,
        delimiter,
        decimal,
        text,
        keys,
        note,
      })) {
        await this.#take(rows);
        if (lanes.stopped !== undefined) break;
      }
    } catch (error) {
      stop = stopOf(error, fileName);
    }
    clearInterval(ticker);
    await lanes.drain();
    this.#progress.stop();
    this.#report(lanes.stopped ? { reason: lanes.stopped.message, exitCode: STOPPED } : stop);
  }

  async *#counted(stream: Readable): AsyncIterable<Buffer> {
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      this.#progress.readBytes += chunk.length;
      yield chunk;
    }
  }

  async #take(rows: readonly Row[]): Promise<void> {
    for (const { line, json } of rows) {
      if (this.#lanes.stopped !== undefined) return;
      this.#lastLine = line;
      const operation = json instanceof Failure ? json : operationOf(json, this.#recipe);
      if (operation instanceof Failure) this.#settled(line, operation);
      else if (this.#options.dryRun) this.#show(operation);
      else {
        const full = this.#lanes.add(line, operation);
        if (full !== undefined) await full;
      }
    }
    for (const output of [process.stdout, process.stderr]) {
      if (output.writableNeedDrain) await new Promise((resolve) => output.write("", resolve));
    }
  }

  #show({ uri, action, document }: PreparedOperation): void {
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

  #report(stop: Stop | undefined): void {
    const { written, failed, seconds } = this.#progress;
    const { json, dryRun, mode } = this.#options;
    const [unwritten, inDoubt] = [this.#lanes.unwritten, this.#lanes.inDoubt].map((lines) =>
      lines.toSorted((a, b) => a - b),
    ) as [number[], number[]];
    if (stop !== undefined && this.#lastLine === 0 && !json)
      throw new CommandError(stop.reason, stop.exitCode);
    process.exitCode = stop?.exitCode ?? (failed > 0 ? ROWS_FAILED : 0);
    if (dryRun && stop === undefined) return;
    if (json) {
      const stopped = stop && {
        reason: stop.reason,
        last_line_read: this.#lastLine,
        unwritten_lines: unwritten,
        in_doubt_lines: inDoubt,
      };
      return print(JSON.stringify({ written, failed, seconds: Number(seconds.toFixed(3)), stopped }));
    }
    const verb = mode === "RETURN_AFTER_ACCEPTED" ? "Accepted" : "Imported";
    const failures = failed > 0 ? `; ${count(failed)} failed` : "";
    if (!dryRun)
      print(
        `${verb} ${count(written)} ${written === 1 ? "row" : "rows"} in ${seconds.toFixed(1)} s${failures}.`,
      );
    if (stop === undefined) return;
    const lines = [
      `The import stopped. ${stop.reason}`,
      `No row after the one on line ${this.#lastLine} was read.`,
    ];
    if (unwritten.length > 0) lines.push(`Not written: lines ${ranges(unwritten)}.`);
    if (inDoubt.length > 0) lines.push(`Perhaps written: lines ${ranges(inDoubt)}.`);
    throw new CommandError(lines.join("\n"), stop.exitCode);
  }
}

/** As in `2-5, 9`. */
function ranges(sorted: readonly number[]): string {
  const runs: [number, number][] = [];
  for (const line of sorted) {
    const run = runs.at(-1);
    if (run !== undefined && line <= run[1] + 1) run[1] = line;
    else runs.push([line, line]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(", ");
}

function stopOf(error: unknown, file: string): Stop {
  if (error instanceof CommandError)
    return { reason: error.message, exitCode: Math.max(error.exitCode, STOPPED) };
  if (error instanceof Error && "syscall" in error)
    return { reason: unreadable(file, error).message, exitCode: STOPPED };
  throw error;
}

async function recipeOf(options: ImportOptions): Promise<Recipe> {
  const template = UriTemplate.parse(options.uri);
  if (template instanceof Failure) throw new CommandError(template.message, STOPPED);
  const foreign = template.placeholders.find(({ root }) => root !== "value");
  if (foreign)
    throw new CommandError(
      `A row has no key and no headers. In place of ${foreign.text}, name a field: {value.NAME}.`,
      STOPPED,
    );
  const program = await programOf(options);
  const action = options.action ?? (program ? "merge" : "upsert");
  if (action === "merge" && !program)
    throw new CommandError("A merge needs --program FILE or --program-name NAME.", STOPPED);
  if (action !== "merge" && program)
    throw new CommandError(`Only a merge runs a program, and the action is ${action}.`, STOPPED);
  return { template, action, program };
}

async function programOf({ program: file, programName }: ImportOptions): Promise<NamedProgram | undefined> {
  if (file === undefined) return programName === undefined ? undefined : nameProgram(programName);
  const source = await readFile(file, "utf8").catch((error: Error) =>
    Promise.reject(unreadable(file, error)),
  );
  return nameProgram({ name: basename(file), source: source.replace(/^\ufeff/, "") });
}

function clientOf({ url, token, batchSize, attempts }: ImportOptions): SluiceClient {
  try {
    return new SluiceClient({ url, token, maxOperations: batchSize, retry: { attempts } });
  } catch (error) {
    throw new CommandError((error as Error).message, STOPPED);
  }
}

async function openInput(file: string): Promise<{ stream: Readable; size: number | undefined }> {
  if (file === "-") return { stream: process.stdin, size: undefined };
  const handle = await open(file).catch((error: Error) => Promise.reject(unreadable(file, error)));
  return { size: (await handle.stat()).size, stream: handle.createReadStream() };
}

function unreadable(file: string, error: Error): CommandError {
  return new CommandError(
    `Cannot read ${file}: ${error.message.replace(/^\w+: |, \w+( '.*')?$/g, "")}.`,
    STOPPED,
  );
}
