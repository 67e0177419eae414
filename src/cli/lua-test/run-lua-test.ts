import { basename, dirname, resolve } from "node:path";
import type { LuaEngineName } from "../../lua/limits.js";
import type { Merger } from "../../lua/merger.js";
import type { Key } from "../../model/address.js";
import { findElement } from "../../model/codec/bson-walker.js";
import { withoutField } from "../../model/codec/document-rewrite.js";
import { keyOfDocument } from "../../model/document-id.js";
import { prepareMergeInput, preparePut } from "../../model/document-rules.js";
import type { Dialect, Document, DocumentRules } from "../../model/document.js";
import { Failure } from "../../model/failure.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { documentToJson } from "../../model/codec/json-writer.js";
import type { Program } from "../../model/operation.js";
import { CommandError } from "../command-error.js";
import { loadConfig } from "../../config/load.js";
import type { Config } from "../../config/schema.js";
import { print, printable, showPrinted } from "../output.js";
import { systemClock } from "../../service/system-environment.js";
import { loadLibraries } from "../../service/wiring/libraries.js";
import { prepareProgram, startLua } from "../../service/wiring/programs.js";
import { caseFilesAt, type LuaCase, parseObservedAt, readCase, readFile } from "./cases.js";
import { type Difference, differences } from "../../testing/differences.js";

export interface LuaTestOptions {
  readonly script: string;
  readonly cases?: string;
  readonly incoming?: string;
  readonly current?: string;
  readonly expected?: string;
  readonly encoding?: Dialect;
  readonly observedAt?: string;
  readonly config?: string;
  readonly engine?: LuaEngineName;
  readonly json?: boolean;
}

interface Verdict {
  readonly name: string;
  readonly passed: boolean;
  readonly error?: string;
  readonly differences?: readonly Difference[];
}

interface Bench {
  readonly lua: Merger;
  readonly program: Program;
  readonly config: Config;
}

/** For a case in which no document has an `_id`. */
const ANY_KEY: Key = { kind: "string", text: "test" };
const SHOWN_CHARACTERS = 200;

export async function runLuaTest(options: LuaTestOptions): Promise<void> {
  const loaded = loadConfig(options.config);
  const config = { ...loaded, lua: { ...loaded.lua, engine: options.engine ?? loaded.lua.engine } };
  const lua = await startLua(config, systemClock, showPrinted);
  const script = { name: basename(options.script), source: readFile(options.script).toString() };
  const libraries = new Map([
    ...loadLibraries(config),
    ...loadLibraries(config, resolve(dirname(options.script))),
  ]);
  const program = prepareProgram(script, libraries, lua, config.limits.max_program_bytes);
  if (typeof program === "string") throw new CommandError(program);
  const bench = { lua, program, config };

  const verdicts: Verdict[] = [];
  if (options.cases === undefined) {
    const single = singleCase(options);
    if (single.expected === undefined)
      return print(documentToJson((await merge(bench, single)).result, single.encoding));
    verdicts.push(await judge(bench, single.name, () => single));
  } else {
    for (const file of caseFilesAt(options.cases))
      verdicts.push(await judge(bench, basename(file), () => readCase(file)));
  }
  const failed = verdicts.filter(({ passed }) => !passed).length;
  if (options.json) print(JSON.stringify({ passed: verdicts.length - failed, failed, cases: verdicts }));
  else
    print(
      [...verdicts.flatMap(describe), `${verdicts.length - failed} passed, ${failed} failed`]
        .map(printable)
        .join("\n"),
    );
  if (failed > 0) process.exitCode = 1;
}

function singleCase({ incoming, current, expected, encoding = "json", observedAt }: LuaTestOptions): LuaCase {
  if (incoming === undefined) throw new CommandError("Give --cases, or --incoming for a single Merge.");
  const time = observedAt === undefined ? { observedAtMs: Date.now() } : parseObservedAt(observedAt);
  return { name: basename(incoming), encoding, observedAt: time, incoming, current, expected };
}

/** A case that cannot be read fails alone, under the name of its file. */
async function judge(bench: Bench, fileName: string, read: () => LuaCase): Promise<Verdict> {
  let name = fileName;
  try {
    const luaCase = read();
    name = luaCase.name;
    const { result, expected = result } = await merge(bench, luaCase);
    const found = differences(expected, result, luaCase.encoding);
    return found.length === 0 ? { name, passed: true } : { name, passed: false, differences: found };
  } catch (error) {
    if (!(error instanceof CommandError)) throw error;
    return { name, passed: false, error: error.message };
  }
}

async function merge(
  { lua, program, config }: Bench,
  luaCase: LuaCase,
): Promise<{ result: Document; expected: Document | undefined }> {
  const rules: DocumentRules = {
    dialect: luaCase.encoding,
    reservedFields: [config.metadata_field],
    maxBytes: config.limits.max_document_bytes,
    maxDepth: config.limits.max_document_depth,
  };
  const incoming = readDocument(luaCase.incoming, rules);
  const [current, expected] = [luaCase.current, luaCase.expected].map((path) =>
    path === undefined ? undefined : readDocument(path, rules),
  );
  const hasId = (document: Document | undefined): boolean =>
    document !== undefined && findElement(document, "_id") !== undefined;
  const keyed = rules.dialect === "bson" ? [current, incoming, expected].find(hasId) : undefined;
  const key = keyed === undefined ? ANY_KEY : keyOfDocument(keyed);
  if (key === undefined) throw new CommandError("The _id is a value that no key can hold, such as an array.");
  orThrow(prepareMergeInput(incoming, key, rules), luaCase.incoming);

  const stored = current && orThrow(preparePut(current, key, rules), luaCase.current);
  const steps = [{ program, incoming, ...luaCase.observedAt }];
  const { document, failures, timeout } = await lua.merge({ key, rules, current: stored, steps });
  orThrow(failures?.get(0) ?? timeout?.failure);
  if (document === undefined) throw new Error("A Merge that succeeded left no document");
  // The Store adds `_id`, so a case need not expect it.
  const keepsId = rules.dialect === "json" || hasId(expected ?? keyed);
  return { result: keepsId ? document : withoutField(document, "_id"), expected };
}

function readDocument(path: string, { dialect, maxDepth, maxBytes }: DocumentRules): Document {
  return orThrow(documentFromJson(readFile(path), dialect, maxDepth, maxBytes), path);
}

function orThrow<Value>(value: Value | Failure, file?: string): Value {
  if (value instanceof Failure)
    throw new CommandError(file === undefined ? value.message : `${file}: ${value.message}`);
  return value;
}

function describe({ name, passed, error, differences = [] }: Verdict): string[] {
  const show = (text = "nothing"): string =>
    text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
  return [
    `${passed ? "PASS" : "FAIL"} ${name}`,
    ...(error === undefined ? [] : [`  ${error}`]),
    ...differences.map(
      ({ field, expected, actual }) => `  ${field}: expected ${show(expected)}, got ${show(actual)}`,
    ),
  ];
}
