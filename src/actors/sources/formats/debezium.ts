// Debezium's change events: as JSON with or without Connect's schema, through a registry, or inside a CloudEvent. The
// MongoDB connector's have the same shape, but each row is a document as Extended JSON text.

import * as Bson from "../../../model/codec/bson-types.js";
import { BsonWalker, findElement, firstElement } from "../../../model/codec/bson-walker.js";
import { copyOf } from "../../../model/codec/byte-writer.js";
import { documentFromJson } from "../../../model/codec/json-reader.js";
import { toPlainJson } from "../../../model/codec/plain-json.js";
import type { Document } from "../../../model/document.js";
import { Failure, invalid } from "../../../model/failure.js";
import { quote } from "../../../model/quote.js";
import { Envelopes, type Members } from "./connect.js";
import { readJson } from "./documents.js";
import type { Change, Decoder, Format, FormatContext, Headers, Part, ReadRules, Value } from "./format.js";
import { framingOf } from "./framing.js";
import { RegistryDecoder } from "./registry-decoder.js";

/** An event holds two rows, which may be text with escapes, and little else. */
const ENVELOPE_ROWS = 3;
const ENVELOPE_LEVELS = 8;
/** The attribute that is a CloudEvent's `op`. */
const CLOUD_OP = "iodebeziumop";
const NO_OP = 'It has no "op", so it is no change event';

export const debezium: Format = {
  takes: ["registry", "types"],
  open: (_, context) => new ChangeDecoder(context),
  passesFor: ["json", "extjson", "connect", "avro", "protobuf"],
  recognise({ document, part }) {
    const event = objectOf(document, "payload") ?? document;
    const hasRow = event && (findElement(event, "after") ?? findElement(event, "before"));
    const isEvent =
      textOf(event, CLOUD_OP) ??
      (/^[crudtm]$/.test(textOf(event, "op") ?? "") && (hasRow ?? objectOf(event, "source")));
    return part === "value" && isEvent ? { what: "a Debezium change event" } : undefined;
  },
};

class ChangeDecoder implements Decoder {
  readonly #envelopes = new Envelopes("narrowest");
  readonly #registry: RegistryDecoder | undefined;
  readonly #part: Part;

  constructor(context: FormatContext) {
    this.#registry = context.registry && new RegistryDecoder(context.registry, context);
    this.#part = context.part;
  }

  load(bytes: Buffer, headers: Headers): Promise<Failure | undefined> | undefined {
    return this.#registry?.load(bytes, headers);
  }

  /** A key is no event: it holds the key columns, in the same encoding. */
  read(bytes: Buffer, rules: ReadRules, headers: Headers): Value | Failure {
    if (this.#part !== "value")
      return (
        this.#registryFor(bytes, headers)?.read(bytes, rules, headers) ??
        this.#envelopes.payloadOrJson(bytes, rules)
      );
    const change = this.readChange(bytes, rules, headers);
    if (change === null || change instanceof Failure) return change;
    return "after" in change ? change.after : null;
  }

  readChange(bytes: Buffer, rules: ReadRules, headers: Headers): Change | null | Failure {
    const { maxDepth, maxBytes } = rules;
    const wide = {
      ...rules,
      maxDepth: maxDepth + ENVELOPE_LEVELS,
      maxBytes: maxBytes * ENVELOPE_ROWS,
      borrowed: false,
    };
    const registry = this.#registryFor(bytes, headers);
    const members = registry ? undefined : this.#envelopes.members(bytes);
    if (members instanceof Failure) return members;
    if (members?.has(CLOUD_OP)) return this.#cloudEvent(members, wide, rules);
    const event = registry
      ? registry.read(bytes, wide, headers)
      : this.#envelopes.payloadOrJson(bytes, wide, members);
    if (event === null || event instanceof Failure) return event;
    if (event instanceof BsonWalker) return invalid("A change event must be an object");
    const cloudOp = textOf(event, CLOUD_OP);
    if (registry && (cloudOp ?? textOf(event, "op")) === undefined)
      return invalid(`${NO_OP}. For flattened rows set \`format: ${registry.formatOf(bytes, headers)}\``);
    return cloudOp === undefined
      ? changeOf(textOf(event, "op"), event, originOf(objectOf(event, "source"), ""), rules)
      : changeOf(cloudOp, objectOf(event, "data"), originOf(event, "iodebezium"), rules);
  }

  #registryFor(bytes: Buffer, headers: Headers): RegistryDecoder | undefined {
    return this.#registry && framingOf(bytes, headers, this.#part) ? this.#registry : undefined;
  }

  /** Its `data` holds the rows, with a schema of their own, and its attributes are the rest of the event. */
  #cloudEvent(members: Members, wide: ReadRules, rules: ReadRules): Change | Failure {
    const attribute = (name: string): string | undefined => {
      const text = members.get(name);
      const value = text && readJson(text, wide);
      return value instanceof BsonWalker && value.type === Bson.STRING ? value.string() : undefined;
    };
    const text = members.get("data");
    const data = text && this.#envelopes.payloadOrJson(text, wide);
    if (data instanceof Failure) return data;
    if (data instanceof BsonWalker)
      return invalid(
        "The CloudEvent's \"data\" is no object. Set the converter's `data.serializer.type=json`",
      );
    const origin = { connector: attribute("iodebeziumconnector"), table: attribute("iodebeziumtable") };
    return changeOf(attribute(CLOUD_OP), data ?? undefined, origin, rules);
  }
}

interface Origin {
  readonly connector: string | undefined;
  readonly table: string | undefined;
}

function originOf(source: Document | undefined, prefix: string): Origin {
  return { connector: textOf(source, `${prefix}connector`), table: textOf(source, `${prefix}table`) };
}

function changeOf(
  op: string | undefined,
  rows: Document | undefined,
  origin: Origin,
  rules: ReadRules,
): Change | Failure {
  const [before, after] = [rowOf(rows, "before", rules), rowOf(rows, "after", rules)];
  if (before instanceof Failure) return before;
  if (after instanceof Failure) return after;
  const ofMongo = origin.connector === "mongodb" || textOf(rows, "after") !== undefined;
  switch (op) {
    case "c":
    case "r":
    case "u": {
      // A copy, so that a cached document does not keep the whole event alive.
      if (after) return { op, before, after: copyOf(after, 0, after.length), ofMongo };
      const hint = ofMongo ? ". Set the connector's `capture.mode=change_streams_update_full`" : "";
      return invalid(`The change event has no row in "after"${hint}`);
    }
    case "d":
      return { op, before, ofMongo };
    case "m":
      return { op };
    case "t":
      return invalid(
        `The table ${quote(origin.table ?? "")} was truncated. Sluice deletes nothing for a truncate: remove its documents yourself`,
      );
    case undefined:
      return invalid(NO_OP);
    default:
      return invalid(`The change event's "op" is ${quote(op)}, which is none of c, r, u, d, t and m`);
  }
}

function rowOf(rows: Document | undefined, name: string, rules: ReadRules): Document | Failure | undefined {
  const text = textOf(rows, name);
  if (text === undefined) return objectOf(rows, name);
  const document = documentFromJson(text, "bson", rules.maxDepth, rules.maxBytes);
  return rules.dialect === "bson" || document instanceof Failure ? document : toPlainJson(document);
}

/** The MongoDB connector's key is `{"id": TEXT}`. Undefined for a key of any other shape. */
export function mongoIdText(key: Document | undefined): string | undefined {
  const id = key && firstElement(key);
  return id?.type === Bson.STRING && id.nameIs("id") && id.end === id.bytes.length - 1
    ? id.string()
    : undefined;
}

/** That key with the `_id` itself in place of its text, as both `id` and `_id`. */
export function mongoKey(idText: string): Document | Failure {
  return documentFromJson(`{"id":${idText},"_id":${idText}}`, "bson");
}

function textOf(document: Document | undefined, name: string): string | undefined {
  const field = document && findElement(document, name);
  return field?.type === Bson.STRING ? field.string() : undefined;
}

function objectOf(document: Document | undefined, name: string): Document | undefined {
  const field = document && findElement(document, name);
  return field?.type === Bson.OBJECT ? field.value() : undefined;
}
