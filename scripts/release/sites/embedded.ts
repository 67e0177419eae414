import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { CENTURY, PARTITIONS, type Site } from "./site.js";

const DATA_FILES = { store: "data.mdb", log: "log.mdb" };

export const EMBEDDED_LOG = {
  driver: "embedded",
  path: "${DATA}/log",
  partitions: PARTITIONS,
  retention: CENTURY,
};

/** A temporary folder with an lmdb database of each name. A lock file holds no data, and is left out. */
export async function openLmdbFolder(names: readonly (keyof typeof DATA_FILES)[], from: string | undefined) {
  const folder = await mkdtemp(join(tmpdir(), "sluice-release-"));
  const dataFile = (name: keyof typeof DATA_FILES) => join(folder, name, DATA_FILES[name]);
  if (from !== undefined) {
    for (const name of names) {
      await mkdir(join(folder, name));
      await writeFile(dataFile(name), gunzipSync(await readFile(join(from, `${name}.mdb.gz`))));
    }
  }
  return {
    env: { DATA: folder },
    async save(fixture: string) {
      for (const name of names) {
        await writeFile(join(fixture, `${name}.mdb.gz`), gzipSync(await readFile(dataFile(name))));
      }
    },
    stop: () => rm(folder, { recursive: true, force: true }),
  };
}

export async function openEmbeddedSite(from?: string): Promise<Site> {
  return {
    paths: { items: "shop/items", copies: "shop/copies" },
    storage: { driver: "embedded", path: "${DATA}/store" },
    log: EMBEDDED_LOG,
    ...(await openLmdbFolder(["store", "log"], from)),
  };
}
