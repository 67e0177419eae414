import { parseAddress, type Address } from "../../src/model/address.js";
import { preparePut } from "../../src/model/document-rules.js";
import type { Document, DocumentRules } from "../../src/model/document.js";
import { Failure } from "../../src/model/failure.js";
import { documentFromJson } from "../../src/model/codec/json-reader.js";
import { documentToJson } from "../../src/model/codec/json-writer.js";
import type { Operation } from "../../src/model/operation.js";

export const STORE = "db";
export const PATH = "sim/docs";

/** Every document is a list of the ids of the operations that made it. Undefined is no document. */
export type Ids = readonly string[] | undefined;

const APPEND = "c = c or { ids = json.array() } table.insert(c.ids, i.id) return c";
export const MERGES = {
  append: `return function(c, i) ${APPEND} end`,
  appendIfPresent: `return function(c, i) assert(c) ${APPEND} end`,
  appendIfEven: `return function(c, i) local odd = c and #c.ids % 2 == 1 if odd then c.ids[1] = "junk" error("odd") end ${APPEND} end`,
};

export type Kind = keyof typeof MERGES | "create" | "replace" | "upsert" | "delete";

export interface Intent {
  readonly kind: Kind;
  readonly key: string;
  readonly id: string;
}

/** The reference that results are held to. It shares nothing with the fold. */
export function applyPlainly(ids: Ids, { kind, id }: Intent): Ids | "fails" {
  if (kind === "delete") return undefined;
  if (kind === "create" && ids) return "fails";
  if ((kind === "replace" || kind === "appendIfPresent") && !ids) return "fails";
  if (kind === "appendIfEven" && ids && ids.length % 2 === 1) return "fails";
  if (id.includes("poison")) return "fails";
  return kind in MERGES ? [...(ids ?? []), id] : [id];
}

/** Whether it can take other ids out of a document. */
export function erases({ kind }: Intent): boolean {
  return kind === "delete" || kind === "upsert" || kind === "replace";
}

export function must<T>(value: T | Failure): T {
  if (value instanceof Failure) throw new Error(value.message);
  return value;
}

export function addressOfKey(key: string): Address {
  return must(parseAddress(`sink://${STORE}/${PATH}/s:${key}`));
}

export function documentOf(key: string, ids: readonly string[], rules: DocumentRules): Document {
  return must(
    preparePut(must(documentFromJson(JSON.stringify({ ids }), rules.dialect)), addressOfKey(key).key, rules),
  );
}

export function idsOf(document: Document | undefined, { dialect }: Pick<DocumentRules, "dialect">): Ids {
  return document && (JSON.parse(documentToJson(document, dialect)) as { ids: string[] }).ids;
}

export function operationOf({ kind, key, id }: Intent, rules: DocumentRules): Operation {
  const common = { address: addressOfKey(key), returnDocument: false };
  if (kind === "delete") return { ...common, action: kind };
  if (kind === "create" || kind === "replace" || kind === "upsert") {
    return { ...common, action: kind, document: documentOf(key, [id], rules) };
  }
  const document = must(documentFromJson(JSON.stringify({ id }), rules.dialect));
  return { ...common, action: "merge", document, program: { name: kind, source: MERGES[kind] } };
}

/** Reads back what a record of the Log asks for. */
export function intentOfRecord(key: Buffer, value: Buffer): Intent {
  const { action, program, document } = JSON.parse(value.toString()) as {
    action: string;
    program?: string;
    document?: { id?: string; ids?: string[] };
  };
  const id = document?.id ?? document?.ids?.[0] ?? "";
  return { kind: (program ?? action) as Kind, key: key.toString().replace(/.*\/s:/, ""), id };
}
