// Rewrites a user's write so that it leaves the metadata field as it is, whatever that holds. A script runs between two
// statements that set the field aside and put it back. A replacement gets the stored field added to its source, and is
// made conditional on the document that the field was read from, so no commit of Sluice's can come between.

import { Failure, invalid } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import { isOwnPath, namesOwnField } from "../../own-field.js";
import type { SearchCluster } from "../search-cluster.js";
import { classifyReply, garbled } from "../search-failures.js";
import type { SourceCodec } from "../source-codec.js";
import { isFlagged } from "./hiding.js";
import {
  isObject,
  type Json,
  type JsonObject,
  listOf,
  memberOf,
  parseObject,
  print,
  textOf,
} from "./json-tree.js";

/** A write of a whole document under a given id. `options` are a request's parameters, or a bulk item's. */
export interface Replacement {
  readonly index: string;
  readonly id: string;
  readonly options: JsonObject;
  readonly source: JsonObject;
}

export function checkDocument(document: Json | undefined, field: string): Failure | undefined {
  return isObject(document) && [...document.keys()].some((name) => isOwnPath(name, field))
    ? namesOwnField(field)
    : undefined;
}

/** For the body of an `_update` or an `_update_by_query`. A partial document leaves other fields alone by itself. */
export function guardUpdate(body: JsonObject | undefined, field: string): Failure | undefined {
  const refusal = checkDocument(body?.get("doc"), field) ?? checkDocument(body?.get("upsert"), field);
  const given = body?.get("script");
  if (refusal || !body || given === undefined) return refusal;
  const script: JsonObject = isObject(given) ? given : new Map([["source", given]]);
  const text = script.get("source");
  if (typeof text !== "string" || (script.get("lang") ?? "painless") !== "painless")
    return invalid("A script that writes must be Painless, with its source in the request");
  if (text.includes(field) || text.includes("sluiceKept")) return namesOwnField(field);
  if (/\breturn\b/.test(codeOf(text)))
    return invalid(
      "A script that writes cannot use return, which would skip the step that keeps Sluice's metadata",
    );
  const name = `'${field.replace(/['\\]/g, "\\$&")}'`;
  const wrapped =
    `def sluiceKept = ctx._source.remove(${name}); if (ctx != null) {\n${text}\n} ` +
    `ctx._source.remove(${name}); if (sluiceKept != null) { ctx._source.put(${name}, sluiceKept) }`;
  body.set("script", script.set("source", wrapped));
  return undefined;
}

/** Without its strings. A slash may open a comment or a pattern, in which a quote opens none, so all after it counts. */
function codeOf(script: string): string {
  return script.replace(/"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(\/.*)/gs, " $1");
}

/** A script could send a document to any index, and a copy would replace what is there. */
export function guardReindex(body: JsonObject | undefined): Failure | undefined {
  const [source, dest] = [body?.get("source"), body?.get("dest")];
  if (!isObject(source) || !isObject(dest)) return invalid("A _reindex needs a source and a dest");
  if (source.has("remote")) return invalid("A _reindex cannot read from another cluster");
  if (body?.has("script") || dest.has("pipeline") || dest.has("version_type"))
    return invalid("A _reindex cannot have a script, a pipeline or a version_type");
  dest.set("op_type", "create");
  return undefined;
}

/** The replacements among the lines of a bulk. `named` is told each item's index. */
export function guardBulk(
  lines: readonly JsonObject[],
  defaultIndex: string | undefined,
  field: string,
  named: (index: string) => void,
): (Replacement & { readonly item: number })[] | Failure {
  const replacements = [];
  const written = new Set<string>();
  for (let at = 0, item = 0; at < lines.length; item++) {
    const action = lines[at++] as JsonObject;
    const [verb = "", options] = [...action][0] ?? [];
    if (action.size !== 1 || !isObject(options) || !["index", "create", "update", "delete"].includes(verb))
      return invalid(`Item ${item + 1} of the bulk is not an index, a create, an update or a delete`);
    const index = textOf(options.get("_index")) ?? defaultIndex;
    const source = verb === "delete" ? options : lines[at++];
    if (index === undefined || source === undefined)
      return invalid(`Item ${item + 1} of the bulk lacks its index or its source`);
    if (options.has("pipeline")) return invalid("A pipeline is not allowed");
    // The cluster obeys whichever spelling comes last.
    if (options.has("opType")) return invalid("Spell opType as op_type");
    const refusal = verb === "update" ? guardUpdate(source, field) : checkDocument(source, field);
    if (refusal) return refusal;
    named(index);
    const id = textOf(options.get("_id"));
    if (id === undefined) continue;
    const key = JSON.stringify([index, id]);
    if (verb === "index" && !creates(options)) {
      if (written.has(key))
        return invalid(`The bulk writes ${quote(id)} and then replaces it; send that in a second bulk`);
      replacements.push({ index, id, options, source, item });
    }
    written.add(key);
  }
  return replacements;
}

export function creates(options: JsonObject): boolean {
  return textOf(options.get("op_type")) === "create";
}

/**
 * Changes each replacement in place. One that finds no document becomes a create. So does one that finds a flagged
 * document, whose metadata would hide it: the cluster then answers with a conflict, until the delete has finished.
 */
export async function keepMetadata(
  cluster: SearchCluster,
  codec: SourceCodec,
  replacements: readonly Replacement[],
  defaultRouting: string | null,
): Promise<Failure | undefined> {
  if (replacements.length === 0) return undefined;
  if (replacements.some(({ options }) => options.has("version") || options.has("version_type")))
    return invalid("A replacement cannot have a version; use if_seq_no and if_primary_term");
  const docs = replacements.map(({ index, id, options }) => ({
    _index: index,
    _id: id,
    routing: textOf(options.get("routing")) ?? defaultRouting ?? undefined,
    _source: [codec.field],
  }));
  const reply = await cluster.send({
    method: "POST",
    path: "/_mget",
    body: JSON.stringify({ docs }),
    repeatable: true,
  });
  if (reply.kind !== "answered" || reply.status !== 200) return classifyReply(reply).failure;
  const answer = parseObject(reply.body);
  const found = answer instanceof Failure ? [] : listOf(answer.get("docs"));
  if (found.length !== replacements.length) return garbled();
  for (const [n, { options, source, id }] of replacements.entries()) {
    const stored = found[n];
    const error = memberOf(stored, "error");
    if (error !== undefined && memberOf(error, "type") !== "index_not_found_exception")
      return new Failure(
        "UNAVAILABLE",
        `The document ${quote(id)} could not be read first: ${print(error).slice(0, 600)}`,
        true,
      );
    const flagged = isFlagged(stored, codec);
    const metadata = memberOf(stored, "_source", codec.field);
    if (metadata !== undefined && !flagged) source.set(codec.field, metadata);
    if (flagged) for (const name of CONDITION) options.delete(`if${name}`);
    if (options.has("if_seq_no")) continue;
    if (flagged || memberOf(stored, "found") !== true) options.set("op_type", "create");
    else for (const name of CONDITION) options.set(`if${name}`, memberOf(stored, name) ?? null);
  }
  return undefined;
}

const CONDITION = ["_seq_no", "_primary_term"];
