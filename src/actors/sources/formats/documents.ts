// The formats that need no schema: JSON, Extended JSON and BSON.

import { BadInput, tooBig } from "../../../model/codec/bad-input.js";
import { documentToBson } from "../../../model/codec/bson-export.js";
import { validateBson } from "../../../model/codec/bson-validator.js";
import { firstElement } from "../../../model/codec/bson-walker.js";
import { copyOf } from "../../../model/codec/byte-writer.js";
import { documentFromJson, documentFromPlainJson } from "../../../model/codec/json-reader.js";
import { JsonScanner, OPEN_BRACE } from "../../../model/codec/json-scanner.js";
import type { Document } from "../../../model/document.js";
import { Failure, invalid } from "../../../model/failure.js";
import { type Decoder, type Format, type ReadRules, type Value, valueAt } from "./format.js";
import { framingOf } from "./framing.js";

type ReadObject = (bytes: Buffer, rules: ReadRules) => Document | Failure;

/** The JSON reader takes only objects, so any other value is wrapped in one. */
const [BOX_START, BOX_END] = [Buffer.from('{"":'), Buffer.from("}")];
const SAMPLE_RULES: ReadRules = { dialect: "json", maxDepth: 200, maxBytes: 16 * 1024 * 1024 };
/** It has more digits than a double is sure to keep. */
const LONG_NUMBER = /[\d.]{17}/;
const WRAPPER = /[:[,]\s*\{\s*"\$(oid|date|binary|uuid|number(Int|Long|Double|Decimal))"\s*:/;

function anyValue(readObject: ReadObject, bytes: Buffer, rules: ReadRules): Value | Failure {
  if (bytes[0] === OPEN_BRACE || new JsonScanner(bytes).peek() === OPEN_BRACE)
    return readObject(bytes, rules);
  const boxRules = { ...rules, maxDepth: rules.maxDepth + 1, borrowed: false };
  const box = readObject(Buffer.concat([BOX_START, bytes, BOX_END]), boxRules);
  if (box instanceof Failure && box.code === "RESOURCE_EXHAUSTED") return box;
  const element = box instanceof Failure ? undefined : firstElement(box);
  return element && element.end === element.bytes.length - 1
    ? valueAt(element)
    : invalid("It is not one JSON value");
}

function plainObject(
  bytes: Buffer,
  { dialect, maxDepth, maxBytes, borrowed, decimals }: ReadRules,
): Document | Failure {
  if (decimals === "exact" && dialect === "bson" && LONG_NUMBER.test(bytes.toString("latin1"))) {
    const plain = documentFromJson(bytes, "json", maxDepth, maxBytes);
    return plain instanceof Failure ? plain : documentToBson(plain, "json", true);
  }
  const document = documentFromPlainJson(bytes, dialect, maxDepth, maxBytes, borrowed);
  if (dialect === "json" || !(document instanceof Failure)) return document;
  // It may hold an integer past 64 bits, which the longer way makes a decimal128.
  const plain = documentFromJson(bytes, "json", maxDepth, maxBytes);
  return plain instanceof Failure ? plain : documentToBson(plain, "json");
}

function extendedObject(bytes: Buffer, { dialect, maxDepth, maxBytes }: ReadRules): Document | Failure {
  const document = documentFromJson(bytes, "bson", maxDepth, maxBytes);
  return dialect === "bson" || document instanceof Failure
    ? document
    : (validateBson(document, dialect) ?? document);
}

export function readJson(bytes: Buffer, rules: ReadRules): Value | Failure {
  return anyValue(plainObject, bytes, rules);
}

export function readExtendedJson(bytes: Buffer, rules: ReadRules): Value | Failure {
  return anyValue(extendedObject, bytes, rules);
}

/** For advice: the bytes as a document, if they are a JSON object. */
export function sampleJson(bytes: Buffer): Document | undefined {
  const document = plainObject(bytes, SAMPLE_RULES);
  return document instanceof Failure ? undefined : document;
}

export const json: Format = {
  takes: ["registry"],
  // JSON can be read without its schema, so the registry is never asked.
  open: (_, { registry, part }): Decoder => ({
    read: registry
      ? (bytes, rules, headers) => readJson(framingOf(bytes, headers, part)?.body ?? bytes, rules)
      : readJson,
  }),
  recognise({ bytes, headers, part }) {
    if (sampleJson(bytes)) return { what: "plain JSON" };
    const framing = framingOf(bytes, headers, part);
    return framing && sampleJson(framing.body)
      ? { what: `JSON in schema registry framing (schema ${framing.id})`, needs: "a `registry`" }
      : undefined;
  },
};

export const extjson: Format = {
  takes: [],
  open: () => ({ read: readExtendedJson }),
  passesFor: ["json"],
  recognise: ({ bytes }) =>
    WRAPPER.test(bytes.toString("latin1")) && sampleJson(bytes) ? { what: "Extended JSON" } : undefined,
};

export const bson: Format = {
  takes: [],
  open: () => ({
    read(bytes, { dialect, maxDepth, maxBytes }) {
      if (bytes.length > maxBytes) return BadInput.failure(tooBig(maxBytes));
      // A copy, so that a cached document does not keep a whole fetched batch alive.
      return validateBson(bytes, dialect, maxDepth) ?? copyOf(bytes, 0, bytes.length);
    },
  }),
  passesFor: ["string"],
  recognise: ({ bytes }) => (validateBson(bytes, "bson") ? undefined : { what: "BSON" }),
};
