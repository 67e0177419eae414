import * as Bson from "../../model/codec/bson-types.js";
import { copyOf } from "../../model/codec/byte-writer.js";
import type { Document } from "../../model/document.js";
import { Failure, invalid } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import { objectOf, openEnvelope, textOf } from "./connect-envelope.js";
import { type AvroInput, framedSchemaId, type ReadRules, readValue } from "./value-reader.js";

/** What a Debezium record says of its row. */
export type ChangeEvent =
  | { readonly kind: "row"; readonly row: Document }
  /** `row` is as much of the old one as the database gave. */
  | { readonly kind: "delete"; readonly row: Document | undefined }
  | { readonly kind: "null" | "message" };

const NULL_RECORD: ChangeEvent = { kind: "null" };
/** An event holds two rows and their schema, and a schema takes two levels for each of the row's. */
const ENVELOPE_ROWS = 3;
const ENVELOPE_LEVELS = 8;

export function readChangeEvent(
  bytes: Buffer | null,
  rules: ReadRules,
  avro: AvroInput | undefined,
): ChangeEvent | Failure {
  const event = bytes && payloadOf(bytes, rules, avro);
  if (event === null || event instanceof Failure) return event ?? NULL_RECORD;
  const op = textOf(event, "op");
  switch (op) {
    case "c":
    case "r":
    case "u": {
      const row = objectOf(event, "after");
      if (row) return { kind: "row", row: copyOf(row, 0, row.length) };
      const hint = textOf(event, "after")
        ? " Events of Debezium's MongoDB connector need flattening, and `format: json`."
        : "";
      return invalid(`The change event has no row in "after".${hint}`);
    }
    case "d":
      return { kind: "delete", row: objectOf(event, "before") };
    case "m":
      return { kind: "message" };
    case "t": {
      const table = quote(textOf(objectOf(event, "source"), "table") ?? "");
      return invalid(
        `The table ${table} was truncated. Sluice deletes nothing for a truncate: remove its documents yourself.`,
      );
    }
    case undefined:
      return invalid(
        'The value has no "op", so it is no Debezium change event. Read flattened rows with `format: json`.',
      );
    default:
      return invalid(`The change event's "op" is ${quote(op)}, which is none of c, r, u, d, t and m.`);
  }
}

function payloadOf(
  bytes: Buffer,
  { dialect, maxDepth, maxBytes }: ReadRules,
  avro: AvroInput | undefined,
): Document | null | Failure {
  const maxEventBytes = maxBytes * ENVELOPE_ROWS;
  const rules = { dialect, maxDepth: maxDepth + ENVELOPE_LEVELS, maxBytes: maxEventBytes };
  if (avro && framedSchemaId(bytes) !== undefined) return readValue(bytes, "avro", rules, avro);
  const document = readValue(bytes, "json", rules, undefined);
  const payload = document && !(document instanceof Failure) ? openEnvelope(document, dialect) : undefined;
  if (payload === undefined) return document;
  if (payload instanceof Failure) return payload;
  if (payload.type === Bson.OBJECT) return payload.value();
  return payload.type === Bson.NULL ? null : invalid('The value\'s "payload" is not an object.');
}
