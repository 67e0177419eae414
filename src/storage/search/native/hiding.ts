// Takes the metadata field, and flagged documents, out of what the cluster answers.

import { isOwnPath } from "../../own-field.js";
import type { SourceCodec } from "../source-codec.js";
import { isObject, type Json, type JsonObject, memberOf, objectsIn, print, verbatim } from "./json-tree.js";

/** The parts of a hit, besides its source, that are keyed by a field's name. */
const BY_FIELD = ["fields", "highlight", "ignored_field_values", "term_vectors"];

/** Narrows the query under `member`, without changing any score. */
export function excluding(body: JsonObject, member: string, filter: object): void {
  const given = body.get(member);
  const clauses: JsonObject = new Map([["filter", verbatim(filter)]]);
  clauses.set("must", given ?? verbatim({ match_all: {} }));
  body.set(member, new Map([["bool", clauses]]));
}

export function isFlagged(hit: Json | undefined, codec: SourceCodec): boolean {
  const stored = memberOf(hit, "_source", codec.field);
  return stored !== undefined && codec.isFlagged(JSON.parse(print(stored)));
}

/** Changes a reply, or a part of one, in place. A flagged hit is dropped, and a flagged document is not found. */
export function hide(value: Json, codec: SourceCodec): void {
  if (Array.isArray(value)) return value.forEach((item) => hide(item, codec));
  if (!isObject(value)) return;
  if (isFlagged(value, codec)) {
    for (const name of value.keys()) if (name !== "_index" && name !== "_id") value.delete(name);
    return void value.set("found", false);
  }
  const isOwn = (name: Json): boolean => typeof name === "string" && isOwnPath(name, codec.field);
  for (const [name, member] of value) {
    if (name === "_source") {
      if (isObject(member)) member.delete(codec.field);
    } else if (BY_FIELD.includes(name)) {
      for (const object of objectsIn(member))
        for (const field of object.keys()) if (isOwn(field)) object.delete(field);
      if (name === "ignored_field_values" && isObject(member) && member.size === 0) value.delete(name);
    } else if (Array.isArray(member) && (name === "hits" || name === "_ignored")) {
      const kept = member.filter((item) => !isOwn(item) && !isFlagged(item, codec));
      if (name === "_ignored" && kept.length === 0) value.delete(name);
      else value.set(name, kept);
      hide(kept, codec);
    } else {
      hide(member, codec);
    }
  }
}
