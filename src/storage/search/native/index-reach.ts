// A request names indices in its path, and can name more in its body: for each item of a bulk, or for a query that
// fetches its terms or its shape from a document. All are gathered here, and none may be one of Sluice's, one of the
// system's, or one on another cluster, whether by name, by pattern or through an alias.

import { Failure, invalid } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import { isOwnPath, namesOwnField } from "../../own-field.js";
import type { SearchCluster } from "../search-cluster.js";
import { checkPath, indexUrl, OWN_PREFIX } from "../search-names.js";
import { type Json, type JsonObject, listOf, memberOf, objectsIn, textOf } from "./json-tree.js";

const MAX_NAMES = 100;

export class IndexReach {
  readonly #cluster: SearchCluster;
  readonly #field: string;
  readonly #names = new Set<string>();

  constructor(cluster: SearchCluster, metadataField: string) {
    this.#cluster = cluster;
    this.#field = metadataField;
  }

  /** Takes a name, names with commas between them, or an array of those. Says whether there was one to read. */
  add(value: Json | undefined): boolean {
    const names = listOf(value).flatMap((item) => textOf(item)?.split(",") ?? []);
    for (const name of names) this.#names.add(name);
    return names.some((name) => !name.startsWith("-"));
  }

  /** Takes the indices that a body fetches documents from. It must hold no user's document. */
  addLookups(body: Json | undefined): Failure | undefined {
    for (const object of objectsIn(body)) {
      if (object.has("id") || object.has("path")) this.add(object.get("index"));
      if (object.has("_id") || object.has("doc")) this.add(object.get("_index"));
      this.add(object.get("target_index"));
      if (typeof memberOf(object, "wrapper", "query") === "string" || memberOf(object, "collate", "query"))
        return invalid("A wrapper or collate query is not allowed, since what it reads cannot be told");
    }
    return memberOf(body, "search_pipeline") ? invalid("A search_pipeline is not allowed") : undefined;
  }

  /** The same for a search, which may name the metadata field only to leave it out of `_source`. */
  addSearch(body: JsonObject | undefined): Failure | undefined {
    const parts = [...(body ?? [])].filter(([name]) => name !== "_source").map(([, part]) => part);
    const owns = (value: Json): boolean => typeof value === "string" && isOwnPath(value, this.#field);
    if (listOf(body?.get("sort")).some(owns)) return namesOwnField(this.#field);
    for (const object of objectsIn(parts)) {
      const names = [
        ...object.keys(),
        ...["field", "fields", "sort"].flatMap((name) => listOf(object.get(name))),
      ];
      if (names.some(owns)) return namesOwnField(this.#field);
    }
    return this.addLookups(body);
  }

  /** Why the request may not be sent. */
  async check(): Promise<Failure | undefined> {
    if (this.#names.size > MAX_NAMES) return invalid(`A command names at most ${MAX_NAMES} indices`);
    const names = [...this.#names];
    const refusal = names.map((name) => checkName(name.replace(/^-/, ""))).find(Boolean);
    if (refusal) return refusal;
    const read = names.filter((name) => !name.startsWith("-"));
    return (await Promise.all(read.map((name) => this.#checkBehind(name)))).find(Boolean);
  }

  async #checkBehind(name: string): Promise<Failure | undefined> {
    const query = "expand_wildcards=all&ignore_unavailable=true&filter_path=*.settings.index.uuid";
    const indices = await this.#cluster.ask(
      { method: "GET", path: indexUrl(name, "/_settings/index.uuid"), query },
      {},
    );
    if (indices instanceof Failure) return indices;
    // The indices behind a data stream start with a dot too, and are the user's.
    const barred = Object.keys(indices).some(
      (index) => index.startsWith(OWN_PREFIX) || /^\.(?!ds-[^.])/.test(index),
    );
    return barred ? invalid(`${quote(name)} stands for an index of Sluice's or of the system's`) : undefined;
  }
}

function checkName(name: string): Failure | undefined {
  const [head = ""] = name.split("*");
  if (name.startsWith(".")) return invalid(`${quote(name)} starts with a dot, as the system's indices do`);
  if (head === "" || (name.includes("*") && OWN_PREFIX.startsWith(head)))
    return invalid(`${quote(name)} could match Sluice's own indices; start it with part of a name`);
  return checkPath([name.replaceAll("*", "x")]);
}
