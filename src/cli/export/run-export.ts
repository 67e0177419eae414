import { createWriteStream } from "node:fs";
import { rename, rm, stat } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { CommandError } from "../command-error.js";
import { count } from "../import/progress.js";
import { INTERRUPTED, STOPPED } from "../import/stop.js";
import { ProgressLine, type Standing } from "../progress-line.js";
import type { RemoteOptions } from "../remote.js";
import { countOf, pagesOf, pathsOf } from "./pages.js";

export interface ExportOptions extends RemoteOptions {
  readonly output?: string;
  readonly prefix?: string;
  readonly progress?: boolean;
}

const SOME_SKIPPED = 1;
/** A page is written while the next is fetched, as long as it is no larger than this. */
const WRITE_AHEAD_BYTES = 4 * 1024 * 1024;

class ExportProgress extends ProgressLine {
  exported = 0;
  skipped = 0;
  total: number | undefined;

  protected standing(): Standing {
    const { exported, skipped, total, seconds } = this;
    const counts = [`${count(exported)} documents`, `${count(Math.round(exported / seconds))}/s`];
    return { share: total ? (exported + skipped) / total : undefined, counts };
  }
}

export async function runExport(place: string, options: ExportOptions): Promise<void> {
  const progress = new ExportProgress();
  const file = options.output === "-" ? undefined : options.output;
  const counting = new AbortController();
  if (options.progress ?? (process.stderr.isTTY && (file !== undefined || !process.stdout.isTTY))) {
    progress.show();
    // The export does not wait for its count, and does without a bar if there is none.
    if (!options.prefix)
      void totalOf(place, { ...options, signal: counting.signal }).then(
        (total) => (progress.total = total),
        () => undefined,
      );
  }
  try {
    const lines = linesOf(place, options, progress);
    await (file === undefined ? pipeline(lines, process.stdout, { end: false }) : writeWhole(lines, file));
  } catch (error) {
    const { code, syscall, message } = error as NodeJS.ErrnoException;
    if (code === "EPIPE") return;
    if (code === "ABORT_ERR") throw new CommandError("It was interrupted.", INTERRUPTED);
    if (syscall !== undefined)
      throw new CommandError(`Cannot write ${file ?? "the output"}: ${message}`, STOPPED);
    throw error instanceof CommandError ? new CommandError(message, STOPPED) : error;
  } finally {
    counting.abort();
    progress.stop();
  }
  report(progress, options);
}

async function* linesOf(
  place: string,
  options: ExportOptions,
  progress: ExportProgress,
): AsyncGenerator<Buffer> {
  for await (const path of pathsOf(options, place)) {
    for await (const { lines, documents, skipped } of pagesOf(options, path, options.prefix)) {
      progress.exported += documents;
      progress.skipped += skipped;
      yield lines;
    }
  }
}

async function totalOf(place: string, options: RemoteOptions): Promise<number> {
  let total = 0;
  for await (const path of pathsOf(options, place)) total += await countOf(options, path);
  return total;
}

/** A file gets its name only when it is complete, so a broken export neither passes for a backup nor replaces one. */
async function writeWhole(lines: AsyncIterable<Buffer>, file: string): Promise<void> {
  const existing = await stat(file).catch(() => undefined);
  if (existing && !existing.isFile()) return pipeline(lines, createWriteStream(file));
  const partial = `${file}.${process.pid}.partial`;
  const interruption = new AbortController();
  const interrupt = (): void => interruption.abort();
  process.once("SIGINT", interrupt).once("SIGTERM", interrupt);
  try {
    const output = createWriteStream(partial, {
      highWaterMark: WRITE_AHEAD_BYTES,
      flush: true,
      mode: existing?.mode,
    });
    await pipeline(lines, output, { signal: interruption.signal });
    await rename(partial, file);
  } finally {
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
    await rm(partial, { force: true });
  }
}

function report(progress: ExportProgress, { json }: ExportOptions): void {
  const { exported, skipped, seconds } = progress;
  if (skipped > 0) process.exitCode = SOME_SKIPPED;
  if (json) return progress.say(JSON.stringify({ exported, skipped, seconds: Number(seconds.toFixed(3)) }));
  const left =
    skipped > 0 ? ` ${count(skipped)} more have no address or cannot be read, and are left out.` : "";
  progress.say(
    `Exported ${count(exported)} ${exported === 1 ? "document" : "documents"} in ${seconds.toFixed(1)} s.${left}`,
  );
}
