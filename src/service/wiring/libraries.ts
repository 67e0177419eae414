import { existsSync, readdirSync } from "node:fs";
import { join, sep } from "node:path";
import { ConfigError } from "../../config/config-error.js";
import { fileErrorReason } from "../../config/files.js";
import type { Config } from "../../config/schema.js";
import { type Libraries, LIBRARY_NAME, libraryFile } from "../../lua/library/linking.js";

/** Reads the files under `lib` in a folder of programs, but for those that no name could stand for. */
export function loadLibraries({ programs, files }: Config, folder = programs): Libraries {
  const libraries = new Map<string, string>();
  if (folder === undefined) return libraries;
  const root = files.path(join(folder, "lib"));
  let paths: string[];
  try {
    paths = existsSync(root) ? readdirSync(root, { recursive: true, encoding: "utf8" }).sort() : [];
  } catch (error) {
    throw new ConfigError(`programs: cannot list ${root}: ${fileErrorReason(error)}.`);
  }
  for (const path of paths.filter((each) => /^[^.]+\.lua$/.test(each))) {
    const name = path.slice(0, -".lua".length).replaceAll(sep, ".");
    if (LIBRARY_NAME.test(name)) libraries.set(name, files.read(join(folder, libraryFile(name)), "programs"));
  }
  return libraries;
}
