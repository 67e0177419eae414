import { realpathSync } from "node:fs";
import { join } from "node:path";
import { open } from "lmdb";
import { Failure, unavailable } from "../../model/failure.js";

/** The system's file locks do not keep a process from itself. */
const heldHere = new Set<string>();

export interface FolderLock {
  release(): Promise<void>;
}

/**
 * Holds a read transaction on an empty database. LMDB lists each reader under a file lock, which the system drops
 * when its process dies, so nothing stale is left. Of two that start together, each may see the other, never neither.
 */
export async function lockFolder(path: string): Promise<FolderLock | Failure> {
  const folder = realpathSync(path);
  if (heldHere.has(folder)) return unavailable(`the embedded Log at ${path} is already open in this process`);
  const database = open({ path: join(folder, "owner.mdb"), overlappingSync: false });
  const reader = database.useReadTransaction();
  heldHere.add(folder);
  const release = async (): Promise<void> => {
    reader.done();
    await database.close();
    heldHere.delete(folder);
  };
  database.readerCheck();
  const pids = database.readerList().match(/^ *\d+/gm) ?? [];
  const owner = pids.map(Number).find((pid) => pid !== process.pid);
  if (owner === undefined) return { release };
  await release();
  return unavailable(
    `the embedded Log at ${path} is in use by process ${owner}: it serves one process, so stop that one, ` +
      "choose another folder, or use Kafka",
  );
}
