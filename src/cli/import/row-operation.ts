import type { NamedProgram, PreparedOperation } from "../../client/prepared-operation.js";
import { type Address, escapeSegment, keySegment, parseAddress, SCHEME } from "../../model/address.js";
import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker, findElement } from "../../model/codec/bson-walker.js";
import type { Document } from "../../model/document.js";
import { Failure, invalid } from "../../model/failure.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { documentToJson } from "../../model/codec/json-writer.js";
import type { Action } from "../../model/operation.js";
import { quote } from "../../model/quote.js";
import { UriTemplate } from "../../model/uri-template.js";
import { readHit } from "./elasticdump.js";
import { type OwnAddresses, readExported } from "./exported-row.js";
import { asPlainJson, readMongoRow } from "./mongoexport.js";

export type Tool = "mongoexport" | "elasticdump";

export interface Recipe {
  readonly template: UriTemplate | OwnAddresses;
  readonly action: Action;
  readonly program: NamedProgram | undefined;
  /** What wrote the rows. */
  readonly from: Tool | undefined;
  /** The target takes plain JSON, so `mongoexport`'s types become text and numbers. */
  readonly plain: boolean;
}

interface Placed {
  readonly address: Address;
  readonly document: Buffer;
}

/** A row's text is sent as it is, once it is known to be one JSON object and so cannot break its request. */
export function operationOf(json: Buffer, recipe: Recipe): PreparedOperation | Failure {
  const { action, program } = recipe;
  const placed = placeRow(json, recipe);
  if (placed instanceof Failure) return placed;
  return {
    uri: placed.address.uri,
    action,
    encoding: "json",
    document: action === "delete" ? undefined : placed.document,
    program,
  };
}

function placeRow(json: Buffer, { template, from, plain }: Recipe): Placed | Failure {
  // The reader would pass over a mark that, inside a request, is broken JSON.
  if (json[0] === 0xef) return invalid("The row starts with a byte-order mark");
  const value = from === "mongoexport" ? readMongoRow(json) : documentFromJson(json, "json");
  if (value instanceof Failure) {
    const start = json.toString("utf8", 0, 200).trim();
    if (start !== "" && !start.startsWith("{"))
      return invalid(`${value.message}, but the row is ${quote(start, 40)}`);
    return value.message.endsWith("not UTF-8")
      ? invalid(`${value.message}; name the encoding, as in --encoding windows-1252`)
      : value;
  }
  if (from === "elasticdump") return placeHit(value, template);
  if (!(template instanceof UriTemplate)) return readExported(json, value, template);
  if (from === "mongoexport") return placeMongoRow(value, template, plain);
  const address = addressOf(json, value, template);
  return address instanceof Failure ? address : { address, document: json };
}

function placeHit(row: Document, to: Recipe["template"]): Placed | Failure {
  const hit = readHit(row);
  if (hit instanceof Failure) return hit;
  const address =
    to instanceof UriTemplate
      ? to.expand({ value: hit.fields })
      : parseAddress(
          `${SCHEME}${to.store ?? ""}/${to.path ?? escapeSegment(hit.index ?? "")}/${keySegment(hit.key)}`,
        );
  return address instanceof Failure ? address : { address, document: Buffer.from(hit.json) };
}

function placeMongoRow(value: Document, template: UriTemplate, plain: boolean): Placed | Failure {
  const address = template.expand({ value });
  if (address instanceof Failure) return address;
  const paths = template.placeholders.map(({ names }) => names).filter(([name]) => name === "_id");
  const id = plain && paths.length > 0 ? findElement(value, "_id") : undefined;
  const lost = id && leftOut(id, [], paths);
  if (lost)
    return invalid(
      `The address lacks ${quote(lost.join("."))}, and plain JSON has no _id to keep it in. Add it to --uri, or use id:{value._id}`,
    );
  const text = plain ? asPlainJson(value, id !== undefined) : documentToJson(value, "bson");
  return text instanceof Failure ? text : { address, document: Buffer.from(text) };
}

type Names = readonly string[];

/** A part of the field that none of the paths names. Rows that differ only there would overwrite each other. */
function leftOut(field: BsonWalker, above: Names, paths: readonly Names[]): Names | undefined {
  const own = [...above, field.name()];
  const through = paths.filter((names) => names[above.length] === field.name());
  if (through.length === 0) return own;
  if (through.some(({ length }) => length === own.length)) return undefined;
  if (field.type !== Bson.OBJECT && field.type !== Bson.ARRAY) return undefined;
  for (const member = new BsonWalker(field.bytes, field.valueStart); member.next();) {
    const lost = leftOut(member, own, through);
    if (lost) return lost;
  }
  return undefined;
}

function addressOf(json: Buffer, value: Document, template: UriTemplate): Address | Failure {
  const address = template.expand({ value });
  if (!(address instanceof Failure) || !json.includes('"$')) return address;
  // An export from MongoDB has keys such as {"$oid": …}, which are values only as Extended JSON.
  const extended = documentFromJson(json, "bson");
  return extended instanceof Failure ? address : template.expand({ value: extended });
}
