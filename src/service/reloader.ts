// A reload is all or nothing. The configuration is read again, and each stage reads and checks what it needs while the
// old set goes on serving. Only when all have succeeded are they applied, in one turn of the event loop, so a request
// meets either the old set or the new one. A change that a running process cannot take refuses the whole reload: what
// runs is then always one configuration that passed its checks together.

import { z } from "zod";
import { shared } from "../actors/topics/topic-view.js";
import { ConfigError } from "../config/config-error.js";
import type { Config } from "../config/schema.js";
import type { Environment } from "../model/environment.js";
import { type Failure, invalid } from "../model/failure.js";
import { restartKeys } from "./wiring/restart-keys.js";

/** Switches over, and cannot fail. It gives the changes that this process's own code does not show. */
export type Apply = () => ReloadedJson["changed"] | void;

/** Prepares its part of a configuration, or throws a `ConfigError`. */
export type Stage = (next: Config) => Apply | Promise<Apply>;

const codeShape = z.object({
  kind: z.enum(["program", "library", "source"]),
  name: z.string(),
  hash: z
    .string()
    .describe("The SHA-256 of the text, with a program's libraries. Of a source, its definition's id"),
});

/** A piece of what a process runs. */
export type Code = z.output<typeof codeShape>;

export const programsAnswerShape = z.object({
  programs: z.array(codeShape),
  loads: z
    .array(
      z.object({
        loaded_at: z.string().describe("The start, or the latest reload that succeeded"),
        refused: z.string().nullable().describe("Why the latest reload did not"),
      }),
    )
    .describe("One for each process"),
});

export type ProgramsJson = z.output<typeof programsAnswerShape>;

export const reloadedShape = z.object({
  changed: z
    .array(codeShape.extend({ hash: z.string().nullable().describe("Null for one that is gone") }))
    .describe("Tokens and certificates are replaced whether or not they differ, and are not listed"),
});

export type ReloadedJson = z.output<typeof reloadedShape>;

export class Reloader {
  /** Gives the configuration as it is now. By default only the files that it names can have changed. */
  reread: () => Config;
  readonly #stages: Stage[] = [];
  readonly #code: () => readonly Code[];
  readonly #environment: Environment;
  #running: Config;
  #loadedAtMs: number;
  #refused: string | null = null;

  constructor(config: Config, code: () => readonly Code[], environment: Environment) {
    this.reread = () => config;
    this.#running = config;
    this.#code = code;
    this.#environment = environment;
    this.#loadedAtMs = environment.clock.nowMs();
  }

  /** Stages are prepared in the order of their adding. */
  add(stage: Stage): void {
    this.#stages.push(stage);
  }

  /** One runs at a time, and all who ask meanwhile share the next. */
  readonly reload = shared(() => this.#reload());

  report(): ProgramsJson {
    const load = { loaded_at: new Date(this.#loadedAtMs).toISOString(), refused: this.#refused };
    return { programs: [...this.#code()], loads: [load] };
  }

  async #reload(): Promise<ReloadedJson | Failure> {
    const { clock, logger } = this.#environment;
    const before = this.#code();
    const changed: ReloadedJson["changed"] = [];
    try {
      const next = this.reread();
      const fixed = restartKeys(this.#running, next);
      if (fixed.length > 0) throw new ConfigError(`These changes take a restart: ${fixed.join(", ")}.`);
      const prepared = [];
      for (const stage of this.#stages) prepared.push(await stage(next));
      for (const apply of prepared) changed.push(...(apply() ?? []));
      this.#running = next;
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      this.#refused = error.message;
      logger.error({ reason: error.message }, "Not reloaded, so all goes on as it was");
      return invalid(error.message);
    }
    this.#refused = null;
    this.#loadedAtMs = clock.nowMs();
    changed.push(...changesBetween(before, this.#code()));
    logger.info({ changed }, "Reloaded");
    return { changed };
  }
}

function changesBetween(before: readonly Code[], after: readonly Code[]): ReloadedJson["changed"] {
  const hashIn = (all: readonly Code[], { kind, name }: Code): string | undefined =>
    all.find((code) => code.kind === kind && code.name === name)?.hash;
  return [
    ...after.filter((code) => hashIn(before, code) !== code.hash),
    ...before.filter((code) => hashIn(after, code) === undefined).map((code) => ({ ...code, hash: null })),
  ];
}
