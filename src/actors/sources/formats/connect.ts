// Kafka Connect's JSON: `{"schema": …, "payload": …}`. Every record repeats its schema, which is often most of its
// bytes, so a schema is parsed once and then known again by comparing bytes.

import { BadInput } from "../../../model/codec/bad-input.js";
import * as Bson from "../../../model/codec/bson-types.js";
import { findElement } from "../../../model/codec/bson-walker.js";
import { copyOf } from "../../../model/codec/byte-writer.js";
import { CLOSE_BRACE, JsonScanner, OPEN_BRACE } from "../../../model/codec/json-scanner.js";
import type { Document } from "../../../model/document.js";
import { Failure, invalid } from "../../../model/failure.js";
import { type ConnectSchema, parseConnectSchema, transcodeConnect } from "./connect-transcoder.js";
import { readJson } from "./documents.js";
import type { Format, ReadRules, Value } from "./format.js";

/** The top-level members of a JSON object, each as its text. */
export type Members = ReadonlyMap<string, Buffer>;

const KNOWN_SCHEMAS = 8;
const NULL = Buffer.from("null");

export const connect: Format = {
  takes: ["types"],
  open() {
    const envelopes = new Envelopes("declared");
    return {
      read(bytes, rules) {
        const members = envelopes.members(bytes);
        const payload = members instanceof Failure ? members : envelopes.payload(members, rules);
        return payload === undefined ? invalid('It is not an object of "schema" and "payload"') : payload;
      },
    };
  },
  passesFor: ["json", "extjson", "string"],
  recognise: ({ document }) =>
    document && isEnvelope(document) ? { what: "Kafka Connect's schema and payload" } : undefined,
};

function isEnvelope(document: Document): boolean {
  const schema = findElement(document, "schema");
  const isSchema =
    schema?.type === Bson.OBJECT ? findElement(schema.value(), "type") : schema?.type === Bson.NULL;
  return Boolean(isSchema && findElement(document, "payload"));
}

export class Envelopes {
  readonly #integers: "declared" | "narrowest";
  /** The latest first. */
  #known: { readonly text: Buffer; readonly schema: ConnectSchema }[] = [];

  /** `integers` says whether a small value of an `int64` is stored as that, or as an int32. */
  constructor(integers: "declared" | "narrowest") {
    this.#integers = integers;
  }

  /** Empty for JSON that is no object. */
  members(bytes: Buffer): Members | Failure {
    const members = new Map<string, Buffer>();
    const json = new JsonScanner(bytes);
    if (json.peek() !== OPEN_BRACE) return members;
    try {
      json.at++;
      for (let first = true; json.more(CLOSE_BRACE, first); first = false) {
        json.expectName();
        const nameStart = json.at + 1;
        json.string(undefined);
        const name = bytes.toString("latin1", nameStart, json.at - 1);
        if (members.has(name)) throw BadInput.within(new BadInput("occurs twice"), name);
        json.colon();
        members.set(name, this.#skip(json, name));
      }
      json.expectEnd();
      return members;
    } catch (error) {
      return BadInput.failure(error);
    }
  }

  /** With the types that its schema declares. Undefined for an object that is no envelope. */
  payload(members: Members, rules: ReadRules): Value | Failure | undefined {
    const [schema, payload] = [members.get("schema"), members.get("payload")];
    if (!schema || !payload) return undefined;
    if (schema[0] !== OPEN_BRACE) return schema.equals(NULL) ? readJson(payload, rules) : undefined;
    // This dialect keeps the spelling of each number, which a decimal needs.
    const plain = readJson(payload, { dialect: "json", maxDepth: rules.maxDepth, maxBytes: rules.maxBytes });
    return plain === null || plain instanceof Failure
      ? plain
      : transcodeConnect(this.#schema(schema), plain, rules);
  }

  /** The payload of an envelope, and any other JSON as it is. */
  payloadOrJson(bytes: Buffer, rules: ReadRules, members = this.members(bytes)): Value | Failure {
    const payload = members instanceof Failure ? members : this.payload(members, rules);
    return payload === undefined ? readJson(bytes, rules) : payload;
  }

  #skip(json: JsonScanner, name: string): Buffer {
    json.peek();
    const { bytes, at } = json;
    const startsHere = ({ text }: { text: Buffer }): boolean =>
      at + text.length <= bytes.length && text.compare(bytes, at, at + text.length) === 0;
    const known = name === "schema" ? this.#known.find(startsHere)?.text : undefined;
    if (known) json.at += known.length;
    else json.skipValue();
    return known ?? bytes.subarray(at, json.at);
  }

  #schema(text: Buffer): ConnectSchema {
    const known = this.#known.find((entry) => entry.text === text);
    if (known) return known.schema;
    const schema = parseConnectSchema(text.toString(), this.#integers === "declared");
    this.#known = [
      { text: copyOf(text, 0, text.length), schema },
      ...this.#known.slice(0, KNOWN_SCHEMAS - 1),
    ];
    return schema;
  }
}
