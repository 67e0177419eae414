import { withoutField } from "../model/codec/document-rewrite.js";
import { findElement } from "../model/codec/bson-walker.js";
import { membersOf } from "../model/codec/json-members.js";
import { documentToJson } from "../model/codec/json-writer.js";
import type { Dialect } from "../model/document.js";
import type { Result } from "../model/operation.js";
import { wireResult } from "../model/wire/answers.js";
import { recordJson } from "../model/wire/topic-records.js";
import type { Expectations, Step } from "./case-schema.js";
import { type Difference, differences } from "./differences.js";
import { about, documentOf, isUnnamed, listMismatches, mismatches } from "./matching.js";
import type { OfflineSluice } from "./offline-sluice.js";

/** Takes one case's steps, and remembers which events and dead letters the case has already accounted for. */
export class Examiner {
  readonly #sluice: OfflineSluice;
  readonly #eventsSeen = new Map<string, number>();
  readonly #lettersSeen = new Set<string>();

  constructor(sluice: OfflineSluice) {
    this.#sluice = sluice;
  }

  async take(step: Step): Promise<Difference[]> {
    const sluice = this.#sluice;
    const { produce = {}, advance, expect = {} } = step;
    for (const [topic, records] of Object.entries(produce)) await sluice.produce(topic, records);
    if (advance) await sluice.advance(advance.byMs ?? (advance.toMs ?? 0) - sluice.nowMs);
    return [
      ...(step.write ? await this.#write(step.write, step) : []),
      ...(await this.#documents(expect)),
      ...Object.entries(expect.events ?? {}).flatMap(([topic, events]) => this.#events(topic, events)),
      ...(expect.dead_letters ? await this.letters(expect.dead_letters) : []),
    ];
  }

  /** Compares the dead letters that have come since the last call. */
  async letters(expected: readonly string[]): Promise<Difference[]> {
    const fresh = [];
    for (const { failure, uri, store, id, ...rest } of await this.#sluice.deadLetters()) {
      if (this.#lettersSeen.has(`${store} ${id}`)) continue;
      this.#lettersSeen.add(`${store} ${id}`);
      // A long one is cut short where it is shown, so the cause comes first.
      fresh.push(JSON.stringify({ failure, uri, store, ...rest }));
    }
    return listMismatches("dead_letters", expected, fresh, "json", () => undefined);
  }

  /** With no `results`, each operation must succeed. */
  async #write(operations: readonly string[], step: Step): Promise<Difference[]> {
    const { completion_mode: mode = "WAIT_UNTIL_APPLIED", transaction = "", idempotency_key: key } = step;
    const body = `{"completion_mode":"${mode}",${transaction && `"transaction":${transaction},`}"operations":[${operations.join()}]}`;
    const results = await this.#sluice.write(body, key);
    const success = `{"status":"${mode === "RETURN_AFTER_ACCEPTED" ? "ACCEPTED" : "APPLIED"}"}`;
    const expected = step.expect?.results ?? results.map(() => success);
    if (expected.length !== results.length)
      return [
        { field: "the number of results", expected: String(expected.length), actual: String(results.length) },
      ];
    return results.flatMap((result, at) => {
      const subject = `results[${at}]`;
      const { uri } = JSON.parse(operations[at] ?? "") as { uri: string };
      const dialect = result.status === "APPLIED" ? this.#sluice.dialectOf(uri) : "json";
      const actual = resultJson(result, dialect);
      const found = mismatches(expected[at] ?? "", actual, dialect, subject);
      // The whole result says why, where its status alone would not.
      if (found.some(({ field }) => field === "status"))
        return { field: subject, expected: expected[at], actual };
      return about(subject, found);
    });
  }

  async #documents({ documents = {}, fields = {}, counts = {} }: Expectations): Promise<Difference[]> {
    const found: Difference[] = [];
    for (const [uri, json] of Object.entries(documents))
      found.push(...(await this.#document(uri, json, () => true)));
    for (const [uri, json] of Object.entries(fields))
      found.push(...(await this.#document(uri, json, (difference) => !isUnnamed(difference))));
    for (const [path, count] of Object.entries(counts)) {
      const uris = [...(await this.#sluice.documents(path)).keys()];
      const keys = uris.map((uri) => uri.slice(uri.lastIndexOf("/") + 1)).join(", ");
      if (uris.length !== count)
        found.push({ field: `${path} count`, expected: String(count), actual: `${uris.length} (${keys})` });
    }
    return found;
  }

  async #document(
    uri: string,
    json: string,
    counts: (difference: Difference) => boolean,
  ): Promise<Difference[]> {
    const actual = await this.#sluice.document(uri);
    const dialect = this.#sluice.dialectOf(uri);
    if (json === "null") return actual ? [{ field: uri, actual: documentToJson(actual, dialect) }] : [];
    if (!actual) return [{ field: uri, expected: json }];
    const expected = documentOf(json, dialect, uri);
    // The Store adds `_id`, so a case need not expect it.
    const shown = dialect === "bson" && !findElement(expected, "_id") ? withoutField(actual, "_id") : actual;
    return about(uri, differences(expected, shown, dialect, "any width").filter(counts));
  }

  #events(topic: string, expected: readonly string[]): Difference[] {
    const all = this.#sluice.events(topic);
    const fresh = all
      .slice(this.#eventsSeen.get(topic) ?? 0)
      .map(({ partition, record }) => recordJson(partition, record));
    this.#eventsSeen.set(topic, all.length);
    return listMismatches(`events.${topic}`, expected.map(withTextKey), fresh, "json", keyOf);
  }
}

function resultJson(result: Result, dialect: Dialect): string {
  const json = JSON.stringify(wireResult(result));
  const document = result.status === "APPLIED" && result.document;
  return document ? `${json.slice(0, -1)},"document":${documentToJson(document, dialect)}}` : json;
}

/** Sluice keeps the order of one key's events, and no other. */
function keyOf(event: string): string | undefined {
  const { key } = JSON.parse(event) as { key?: unknown };
  return typeof key === "string" ? key : undefined;
}

/** As in a record that is produced, a key that is no text stands for its JSON. */
function withTextKey(event: string): string {
  const members = [...membersOf(Buffer.from(event))].map(([name, bytes]) => {
    const json = bytes.toString();
    return `${JSON.stringify(name)}:${name === "key" && !/^("|null)/.test(json) ? JSON.stringify(json) : json}`;
  });
  return `{${members.join()}}`;
}
