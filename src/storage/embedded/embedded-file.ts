import { accessSync, constants, existsSync, mkdirSync } from "node:fs";
import { open as openFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { type Database, open, type RootDatabase } from "lmdb";
import { Failure, invalid, unavailable, withUnknownOutcome } from "../../model/failure.js";
import type { CommitOutcome } from "../store.js";
import { DiskGuard } from "../../model/disk-guard.js";

type Bytes = Database<Buffer, Buffer>;

const FORMAT = 1;
const FORMAT_KEY = Buffer.from("sluice-store-format");
const BINARY = { encoding: "binary", keyEncoding: "binary" } as const;
const LMDB_MAGIC = Buffer.from([0xde, 0xc0, 0xef, 0xbe]);
const WRITE_TIMEOUT_MS = 10_000;

const FOLDER_PROBLEMS: Readonly<Record<string, string>> = {
  EEXIST: "it is a file, not a folder",
  ENOTDIR: "part of that path is a file, not a folder",
  EACCES: "this user may not write there",
  EPERM: "this user may not write there",
  EROFS: "its file system is read-only",
  ENOSPC: "its disk is full",
};

/** The lmdb file of one Store. Everything that touches it goes through `read` or `write`. */
export class EmbeddedFile {
  readonly documents: Bytes;
  readonly rows: Bytes;
  /** Rows that expire, by table and time. */
  readonly expiries: Bytes;
  readonly disk: DiskGuard;
  readonly #root: RootDatabase<Buffer, Buffer>;
  #closed: Promise<void> | undefined;

  private constructor(root: RootDatabase<Buffer, Buffer>, folder: string) {
    this.#root = root;
    this.disk = new DiskGuard("the embedded Store could not write", folder);
    this.documents = root.openDB("documents", BINARY);
    this.rows = root.openDB("rows", BINARY);
    this.expiries = root.openDB("expiries", BINARY);
  }

  static async open(path: string): Promise<EmbeddedFile | Failure> {
    const folder = resolve(path);
    const refuse = (reason: string): Failure =>
      invalid(`cannot use ${folder} for an embedded Store: ${reason}`);
    try {
      mkdirSync(folder, { recursive: true });
      const files = [join(folder, "data.mdb"), join(folder, "lock.mdb")].filter(existsSync);
      for (const file of [folder, ...files]) accessSync(file, constants.R_OK | constants.W_OK);
      if (await isForeignFile(join(folder, "data.mdb"))) {
        return refuse("its data.mdb is damaged or is not an lmdb file");
      }
      // With overlapping syncs a commit would be visible, and acknowledged, before it is on disk.
      const root = open<Buffer, Buffer>({
        ...BINARY,
        path: folder,
        noSubdir: false,
        overlappingSync: false,
        eventTurnBatching: false,
      });
      const problem = stampFormat(root);
      if (problem === undefined) return new EmbeddedFile(root, folder);
      await root.close();
      return refuse(problem);
    } catch (error) {
      return refuse(FOLDER_PROBLEMS[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error));
    }
  }

  /** Runs `action` on the latest committed state. */
  read<T>(action: () => T): T | Failure {
    if (this.#closed) return CLOSED;
    try {
      this.#root.resetReadTxn();
      return action();
    } catch (error) {
      return unavailable(`the embedded Store could not read: ${messageOf(error)}`);
    }
  }

  /** Runs `action` alone and all or nothing, and answers once it is on disk. Concurrent calls share one sync. */
  async write<T>(action: () => T): Promise<T | Failure> {
    if (this.#closed) return CLOSED;
    const { refusal } = this.disk;
    if (refusal) return refusal;
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise<never>((_, reject) => {
      timer = setTimeout(
        () => reject(new Error(`no answer from the disk in ${WRITE_TIMEOUT_MS} ms`)),
        WRITE_TIMEOUT_MS,
      );
    });
    try {
      const result = await Promise.race([this.#root.childTransaction(action), timeout]);
      this.disk.worked();
      return result;
    } catch (error) {
      // lmdb gives the cause of a failed commit as a second rejected promise.
      const { commitError } = error as { commitError?: Promise<never> };
      const cause = await Promise.race([commitError ?? error, timeout]).catch((reason: unknown) => reason);
      return withUnknownOutcome(this.disk.failed(cause));
    } finally {
      clearTimeout(timer);
    }
  }

  /** `write`, for items that each get an outcome. */
  async writeEach<T>(items: readonly T[], apply: (item: T) => CommitOutcome): Promise<CommitOutcome[]> {
    if (items.length === 0) return [];
    const outcomes = await this.write(() => items.map(apply));
    if (!(outcomes instanceof Failure)) return outcomes;
    const kind = outcomes.outcomeUnknown ? "unknown" : "unavailable";
    const failure = unavailable(outcomes.message);
    return items.map(() => ({ kind, failure }));
  }

  close(): Promise<void> {
    return (this.#closed ??= this.#root.close());
  }
}

const CLOSED = unavailable("the embedded Store is closed");

/** Stamps an empty file as ours, or says why this one cannot be used. */
function stampFormat(root: RootDatabase<Buffer, Buffer>): string | undefined {
  return root.transactionSync(() => {
    const format = root.get(FORMAT_KEY)?.toString();
    if (format === String(FORMAT)) return undefined;
    if (format !== undefined)
      return `it has format ${format}, and this Sluice reads format ${FORMAT}; upgrade Sluice`;
    if (root.getKeysCount({ limit: 1 }) > 0) {
      return "it holds another lmdb database; give each Store and each Log a folder of its own";
    }
    root.putSync(FORMAT_KEY, Buffer.from(String(FORMAT)));
    return undefined;
  });
}

/** lmdb can crash the process on a file that is not its own, so look first. */
async function isForeignFile(path: string): Promise<boolean> {
  if (!existsSync(path)) return false;
  const file = await openFile(path);
  try {
    const { size } = await file.stat();
    const { buffer } = await file.read(Buffer.alloc(64), 0, 64, 0);
    return size > 0 && (size < 8192 || !buffer.includes(LMDB_MAGIC));
  } finally {
    await file.close();
  }
}

function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
