import { systemClock } from "../../src/service/system-environment.js";
import { createLuaRuntime, type LuaRuntimeOptions } from "../../src/lua/lua-runtime.js";
import type { Key } from "../../src/model/address.js";
import type { Dialect, DocumentRules } from "../../src/model/document.js";
import { Failure } from "../../src/model/failure.js";
import { documentFromJson } from "../../src/model/codec/json-reader.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";

export const KEY: Key = { kind: "string", text: "k" };
export const NOW = "2026-08-30T09:08:07.65Z";
export const NOW_MS = Date.parse(NOW);

export function rulesOf(dialect: Dialect, changes: Partial<DocumentRules> = {}): DocumentRules {
  return { dialect, reservedFields: ["__sink"], maxBytes: 16 * 1024 * 1024, maxDepth: 100, ...changes };
}

export function parse(text: string, dialect: Dialect = "json") {
  const document = documentFromJson(text, dialect);
  if (document instanceof Failure) throw new Error(document.message);
  return document;
}

/** `body` sees the documents as `c` and `i`. */
export function programOf(body: string) {
  return { name: "p", source: `return function(c, i) ${body} end` };
}

export function stepOf(body: string, incoming = "{}", dialect: Dialect = "json") {
  return { program: programOf(body), incoming: parse(incoming, dialect), observedAtMs: NOW_MS };
}

export interface Given {
  current?: string;
  incoming?: string;
  dialect?: Dialect;
  key?: Key;
  rules?: Partial<DocumentRules>;
}

/** Unless a test is about time, it gets far more than it needs. */
export async function openLua(engine: LuaRuntimeOptions["engine"], options: Partial<LuaRuntimeOptions> = {}) {
  const limits = { timeMs: 20_000, ...options.limits };
  const lua = await createLuaRuntime({ engine, clock: systemClock, ...options, limits });
  const chain = (bodies: string[], { current, incoming, dialect = "json", key = KEY, rules }: Given = {}) =>
    lua.merge({
      key,
      rules: rulesOf(dialect, rules),
      current: current === undefined ? undefined : parse(current, dialect),
      steps: bodies.map((body) => stepOf(body, incoming, dialect)),
    });
  /** The result as JSON, or the failure as "CODE: message". */
  const run = async (body: string, given: Given = {}) => {
    const { document, failures, timeout } = await chain([body], given);
    const failure = failures?.get(0) ?? timeout?.failure;
    return failure
      ? `${failure.code}: ${failure.message}`
      : documentToJson(document!, given.dialect ?? "json");
  };
  return { lua, chain, run };
}
