import type { Config } from "../../config/schema.js";
import type { Merger } from "../../lua/merger.js";
import { type Address, addressOf, parseAddress } from "../../model/address.js";
import { findElement } from "../../model/codec/bson-walker.js";
import { withoutField } from "../../model/codec/document-rewrite.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { keyOfDocument } from "../../model/document-id.js";
import { prepareMergeInput, preparePut } from "../../model/document-rules.js";
import type { Document, DocumentRules } from "../../model/document.js";
import { NO_CAUSE, type Timer } from "../../model/effects.js";
import { Failure } from "../../model/failure.js";
import type { Program } from "../../model/operation.js";
import { CommandError } from "../command-error.js";
import { type Given, type LuaCase, readFile } from "./cases.js";
import { RecordedEffects } from "./recorded-effects.js";

export interface Bench {
  readonly lua: Merger;
  readonly program: Program;
  readonly config: Config;
  /** Those of the configuration, when one was named. */
  readonly programs: ReadonlyMap<string, Program> | undefined;
}

/** What an execution that succeeded has done. Messages and events are JSON. */
export interface Executed {
  readonly result: Document | undefined;
  /** The case's, where it gives a document. */
  readonly expected: Document | undefined;
  readonly messages: readonly string[];
  readonly events: readonly string[];
  readonly timers: readonly Timer[];
}

/** Gives the program's own failure, and throws for a case that cannot be run. */
export async function execute(
  { lua, program, config, programs }: Bench,
  luaCase: LuaCase,
): Promise<Executed | Failure> {
  const rules: DocumentRules = {
    dialect: luaCase.encoding,
    reservedFields: [config.metadata_field],
    maxBytes: config.limits.max_document_bytes,
    maxDepth: config.limits.max_document_depth,
  };
  const read = (given: Given, role: string): Document => {
    const json = "path" in given ? readFile(given.path) : given.json;
    return orThrow(
      documentFromJson(json, rules.dialect, rules.maxDepth, rules.maxBytes),
      placeOf(given, role),
    );
  };
  const incoming = read(luaCase.incoming, "incoming");
  const current = luaCase.current && read(luaCase.current, "current");
  const expected = luaCase.expected ? read(luaCase.expected, "expected") : undefined;
  const keyed = rules.dialect === "bson" ? [current, incoming, expected].find(hasId) : undefined;
  const address = luaCase.uri === undefined ? anyAddress(keyed) : orThrow(parseAddress(luaCase.uri), "uri");
  const { key } = address;
  orThrow(prepareMergeInput(incoming, key, rules), placeOf(luaCase.incoming, "incoming"));

  const stored = current && orThrow(preparePut(current, key, rules), placeOf(luaCase.current, "current"));
  const timers = (luaCase.currentTimers ?? []).map(({ name, atMs, program, document = "{}" }): Timer => ({
    name,
    atMs,
    program,
    document: program === undefined ? undefined : read({ json: document }, "current_timers"),
    cause: NO_CAUSE,
  }));
  const effects = new RecordedEffects(config, programs, rules);
  const { document, output, failures, timeout } = await lua.merge({
    key,
    rules,
    current: stored,
    steps: [{ program, incoming, ...luaCase.observedAt }],
    setting: { address, effects, timers, roomBytes: Infinity, firesUpToMs: -Infinity },
  });
  const failure = failures?.get(0) ?? timeout?.failure;
  if (failure) return failure;
  // The Store adds `_id`, so a case need not expect it.
  const keepsId = rules.dialect === "json" || hasId(expected ?? keyed);
  return {
    result: keepsId || !document ? document : withoutField(document, "_id"),
    expected,
    messages: effects.spelling(output?.items ?? [], "message"),
    events: effects.spelling(output?.items ?? [], "event"),
    timers: output?.timers ?? timers,
  };
}

/** For a case that gives no `uri`. */
function anyAddress(keyed: Document | undefined): Address {
  const key = keyed ? keyOfDocument(keyed) : ({ kind: "string", text: "test" } as const);
  if (key === undefined) throw new CommandError("The _id is a value that no key can hold, such as an array.");
  return addressOf("local", "test", key);
}

function hasId(document: Document | undefined): boolean {
  return document !== undefined && findElement(document, "_id") !== undefined;
}

function placeOf(given: Given | undefined, role: string): string {
  return given && "path" in given ? given.path : role;
}

export function orThrow<Value>(value: Value | Failure, place?: string): Value {
  if (value instanceof Failure)
    throw new CommandError(place === undefined ? value.message : `${place}: ${value.message}`);
  return value;
}
