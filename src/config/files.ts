import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { ConfigError } from "./config-error.js";

const REASONS: Readonly<Record<string, string>> = {
  ENOENT: "it does not exist",
  EACCES: "permission is denied",
  EISDIR: "it is a folder",
  ENOTDIR: "it is not a folder",
};

export function fileErrorReason(error: unknown): string {
  const { code = "unknown error" } = error as NodeJS.ErrnoException;
  return REASONS[code] ?? code;
}

/** The files that a configuration names. A relative path starts at the configuration's own folder. */
export class ConfigFiles {
  readonly #directory: string;
  readonly #dataDirectory: string;

  constructor(directory: string, dataDirectory: string) {
    this.#directory = directory;
    this.#dataDirectory = dataDirectory;
  }

  path(name: string): string {
    return resolve(this.#directory, name);
  }

  /** Where a Store's embedded storage lives: at its `path`, or under the Store's name in the data folder. */
  storagePath(store: string, path: string | undefined): string {
    return path === undefined ? resolve(this.#dataDirectory, store) : this.path(path);
  }

  /** The same for its embedded Log. */
  logPath(store: string, path: string | undefined): string {
    return this.storagePath(`${store}-log`, path);
  }

  /** `key` is the setting that names the file. */
  read(name: string, key: string): string {
    try {
      return readFileSync(this.path(name), "utf8");
    } catch (error) {
      throw new ConfigError(`${key}: cannot read ${this.path(name)}: ${fileErrorReason(error)}.`);
    }
  }

  readPem(name: string, key: string): string {
    // A key pasted in place of its file's name must not be repeated in the message.
    if (name.includes("-----BEGIN "))
      throw new ConfigError(`${key} must name a file, not hold the PEM text.`);
    const pem = this.read(name, key);
    if (!pem.includes("-----BEGIN ")) throw new ConfigError(`${key}: ${this.path(name)} is not PEM text.`);
    return pem;
  }
}
