import { hash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import { nameProgram, type NamedProgram } from "../../client/prepared-operation.js";
import { SluiceClient } from "../../client/sluice-client.js";
import { parsePath, SCHEME } from "../../model/address.js";
import { Failure } from "../../model/failure.js";
import type { Action, CompletionMode } from "../../model/operation.js";
import { UriTemplate } from "../../model/uri-template.js";
import { CommandError } from "../command-error.js";
import { storeAlone } from "../export/pages.js";
import type { RemoteOptions } from "../remote.js";
import type { DecimalMark } from "./csv-cells.js";
import type { OwnAddresses } from "./exported-row.js";
import type { Format } from "./read-rows.js";
import type { Recipe, Tool } from "./row-operation.js";
import { STOPPED, unreadable } from "./stop.js";

export interface ImportOptions extends RemoteOptions {
  readonly uri?: string;
  readonly to?: string;
  readonly from?: Tool;
  readonly plain?: boolean;
  readonly nest?: boolean;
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
  readonly resume?: boolean;
  readonly job?: string;
  readonly dryRun?: boolean;
  readonly progress?: boolean;
}

export async function recipeOf(options: ImportOptions): Promise<Recipe> {
  const template = placeOf(options);
  const program = await programOf(options);
  const action = options.action ?? (program ? "merge" : "upsert");
  if (action === "merge" && !program)
    throw new CommandError("A merge needs --program FILE or --program-name NAME.", STOPPED);
  if (action !== "merge" && program)
    throw new CommandError(`Only a merge runs a program, and the action is ${action}.`, STOPPED);
  // Only an index has a path of one segment, or a path of the embedded Store, which holds plain JSON too.
  const isIndex =
    template instanceof UriTemplate && template.text.slice(SCHEME.length).split("/").length === 3;
  if (options.plain !== undefined && options.from !== "mongoexport")
    throw new CommandError("--plain and --no-plain need --from mongoexport.", STOPPED);
  return { template, action, program, from: options.from, plain: options.plain ?? isIndex };
}

function placeOf({ uri, to, from }: ImportOptions): Recipe["template"] {
  if (uri !== undefined) return templateOf(uri);
  const own = ownAddresses(to);
  const { store, path } = own;
  if (from !== undefined && (store === undefined || (from === "mongoexport" && path === undefined)))
    throw new CommandError(
      `Say where the rows of ${from} go: --to sink://STORE/PATH, or --uri with a template.`,
      STOPPED,
    );
  return from === "mongoexport" ? templateOf(`${SCHEME}${store}/${path}/id:{value._id}`) : own;
}

/** The same recipe, with the template's field under the name that the file gives it. */
export function withColumn(recipe: Recipe, field: string, column: string): Recipe {
  const { template } = recipe;
  if (!(template instanceof UriTemplate)) return recipe;
  return {
    ...recipe,
    template: templateOf(template.text.split(`{value.${field}}`).join(`{value.${column}}`)),
  };
}

function templateOf(uri: string): UriTemplate {
  const template = UriTemplate.parse(uri);
  if (template instanceof Failure) throw new CommandError(template.message, STOPPED);
  const foreign = template.placeholders.find(({ root }) => root !== "value");
  if (foreign)
    throw new CommandError(
      `A row has no key and no headers. In place of ${foreign.text}, name a field: {value.NAME}.`,
      STOPPED,
    );
  return template;
}

function ownAddresses(to: string | undefined): OwnAddresses {
  const store = to === undefined ? undefined : storeAlone(to);
  if (to === undefined || store !== undefined) return { store, path: undefined };
  const place = parsePath(to);
  if (place instanceof Failure) throw new CommandError(place.message, STOPPED);
  return place;
}

async function programOf({ program: file, programName }: ImportOptions): Promise<NamedProgram | undefined> {
  if (file === undefined) return programName === undefined ? undefined : nameProgram(programName);
  const source = await readFile(file, "utf8").catch((error: Error) =>
    Promise.reject(unreadable(file, error)),
  );
  return nameProgram({ name: basename(file), source: source.replace(/^\ufeff/, "") });
}

/**
 * What the idempotency keys of an import begin with. The input's content is no part of it, so a run over edited rows
 * meets the earlier run's keys and is refused, where new keys would write the other rows twice.
 */
export function keyPrefixOf(file: string, { resume, job, uri, to }: ImportOptions): string | undefined {
  return resume
    ? `import/${hash("sha256", JSON.stringify([job ?? basename(file), uri ?? to]), "base64url")}`
    : undefined;
}

export function clientOf({ url, token, batchSize, attempts }: ImportOptions): SluiceClient {
  try {
    return new SluiceClient({ url, token, maxOperations: batchSize, retry: { attempts } });
  } catch (error) {
    throw new CommandError((error as Error).message, STOPPED);
  }
}
