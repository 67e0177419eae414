import { hash } from "node:crypto";
import { ConfigError } from "../../config/config-error.js";
import type { Config } from "../../config/schema.js";
import { type Libraries, linkIfFound } from "../../lua/library/linking.js";
import type { LuaRuntime } from "../../lua/lua-runtime.js";
import type { Program } from "../../model/operation.js";
import type { Code } from "../reloader.js";
import { loadLibraries } from "./libraries.js";
import type { StreamParts } from "./open-store.js";
import { checkOtherLibraries, loadPrograms } from "./programs.js";
import { redefineSources } from "./sources.js";

/** The Lua that a process runs, which a reload replaces. */
export class LiveCode {
  /** Those of the folder, and those that Sluice adds. The map stays the same one, so look a name up on each use. */
  readonly programs: Map<string, Program>;
  libraries: Libraries;
  readonly #lua: LuaRuntime;
  readonly #sql: string | undefined;
  #ofFolder: ReadonlyMap<string, Program>;

  constructor(config: Config, lua: LuaRuntime) {
    this.#lua = lua;
    this.#sql = sqlOf(config);
    this.libraries = loadLibraries(config);
    this.#ofFolder = loadPrograms(config, lua, this.libraries);
    this.programs = new Map(this.#ofFolder);
  }

  hashes({ stores }: StreamParts): Code[] {
    const of = (kind: Code["kind"], name: string, text: string): Code => ({
      kind,
      name,
      hash: hash("sha256", text),
    });
    const sources = [...stores.values()].flatMap(({ log }) => log?.sources ?? []);
    return [
      ...[...this.#ofFolder.values()].map(({ name, source }) => of("program", name, source)),
      ...[...this.libraries].map(([name, source]) => of("library", name, source)),
      ...sources.flatMap(({ name, consumer: { context } }): Code[] =>
        context.definitions ? [{ kind: "source", name, hash: context.definitions.id }] : [],
      ),
    ];
  }

  async stage(next: Config, parts: StreamParts): Promise<() => void> {
    if (sqlOf(next) !== this.#sql) throw new ConfigError("sql.file has changed, which takes a restart.");
    const libraries = loadLibraries(next);
    const ofFolder = loadPrograms(next, this.#lua, libraries);
    checkOtherLibraries(next, this.#lua, ofFolder.values());
    this.#refuseChangedFeeds(next, libraries, parts);
    const added = [...this.programs].filter(([name]) => !this.#ofFolder.has(name));
    const programs = new Map([...ofFolder, ...added]);
    const redefine = await redefineSources(next, programs, parts, this.#lua);
    return () => {
      for (const name of this.#ofFolder.keys()) this.programs.delete(name);
      for (const [name, program] of programs) this.programs.set(name, program);
      this.#ofFolder = ofFolder;
      this.libraries = libraries;
      redefine();
    };
  }

  /** A feed's expressions decide, at each commit, whether a change is noted. They hold for the life of the process. */
  #refuseChangedFeeds({ feeds }: Config, libraries: Libraries, { stores }: StreamParts): void {
    const differs = (text: string): boolean =>
      linkIfFound(text, libraries) !== linkIfFound(text, this.libraries);
    for (const [name, { from, where = "", select = [] }] of Object.entries(feeds)) {
      if (
        stores.has(from.store) &&
        [where, ...(Array.isArray(select) ? [] : Object.values(select))].some(differs)
      )
        throw new ConfigError(`feeds.${name} requires a library that has changed, which takes a restart.`);
    }
  }
}

function sqlOf({ sql, files }: Config): string | undefined {
  return sql && files.read(sql.file, "sql.file");
}
