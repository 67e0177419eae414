import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { openReaders, SchemaFault } from "../../../src/actors/sources/record-readers.js";
import { HttpSchemaRegistry } from "../../../src/actors/sources/schema-registry.js";
import { SourceDecoder } from "../../../src/actors/sources/source-decoder.js";
import { documentToJson } from "../../../src/model/codec/json-writer.js";
import { invalid } from "../../../src/model/failure.js";
import { UriTemplate } from "../../../src/model/uri-template.js";

export const fixture = (name) => readFileSync(new URL(`fixtures/${name}`, import.meta.url), "utf8");

/** What the official Java encoders wrote: see fixtures/WriteRecords.java. */
export const java = Object.fromEntries(
  Object.entries(JSON.parse(fixture("records.json"))).map(([name, text]) => [
    name,
    Buffer.from(text, "base64"),
  ]),
);

export const like = (expected) => (expected instanceof RegExp ? expect.stringMatching(expected) : expected);

const bytesOf = (given) =>
  given === null || Buffer.isBuffer(given)
    ? given
    : Buffer.from(typeof given === "string" ? given : JSON.stringify(given));

/** A file is one of `files`, or else a fixture. */
export function readersOf({ files = {}, registry = undefined, warnings = [], ...settings }) {
  const file = (name) => {
    try {
      return files[name] ?? fixture(name);
    } catch {
      return invalid("does not exist");
    }
  };
  return openReaders(
    { topic: "in", format: "json", ...settings },
    {
      file,
      registry: registry && new HttpSchemaRegistry({ timeoutMs: 30_000, ...registry }),
      warn: (message) => warnings.push(message),
    },
  );
}

/** Gives a function that tells, in one line, what a record becomes. */
export function decoder({
  uri = "s:{key}",
  dialect = "json",
  action = "upsert",
  program = undefined,
  ...settings
} = {}) {
  const template = UriTemplate.parse(`sink://db/a/b/${uri}`);
  const rules = { dialect, reservedFields: ["__sink"], maxBytes: 100_000, maxDepth: 20 };
  const opening = readersOf(settings).then((readers) =>
    readers instanceof SchemaFault
      ? readers
      : new SourceDecoder({ template, action, program, readers }, { rules, check: () => undefined }),
  );
  return async (key, value, headers = {}) => {
    const source = await opening;
    if (source instanceof SchemaFault) return `${source.setting}: ${source.reason}`;
    const record = { offset: 0, timestampMs: 0, key: bytesOf(key), value: bytesOf(value), headers };
    const decoded = await source.decode(record);
    if (decoded.kind !== "operation") return `${decoded.kind}: ${decoded.failure?.message ?? ""}`;
    const { action, address, document } = decoded.operation;
    return [action, address.uri.split("/").at(-1), document && documentToJson(document, dialect)]
      .join(" ")
      .trim();
  };
}
