import type { NamedProgram, PreparedOperation } from "../../client/prepared-operation.js";
import type { Address } from "../../model/address.js";
import type { Document } from "../../model/document.js";
import { Failure, invalid } from "../../model/failure.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import type { Action } from "../../model/operation.js";
import { UriTemplate } from "../../model/uri-template.js";
import { type OwnAddresses, readExported } from "./exported-row.js";

export interface Recipe {
  readonly template: UriTemplate | OwnAddresses;
  readonly action: Action;
  readonly program: NamedProgram | undefined;
}

/** The row's text is sent as it is, once it is known to be one JSON object and so cannot break its request. */
export function operationOf(
  json: Buffer,
  { template, action, program }: Recipe,
): PreparedOperation | Failure {
  const placed = placeRow(json, template);
  if (placed instanceof Failure) return placed;
  return {
    uri: placed.address.uri,
    action,
    encoding: "json",
    document: action === "delete" ? undefined : placed.document,
    program,
  };
}

function placeRow(
  json: Buffer,
  template: Recipe["template"],
): { address: Address; document: Buffer } | Failure {
  // The reader would pass over a mark that, inside a request, is broken JSON.
  if (json[0] === 0xef) return invalid("The row starts with a byte-order mark");
  const value = documentFromJson(json, "json");
  if (value instanceof Failure) {
    return value.message.endsWith("not UTF-8")
      ? invalid(`${value.message}; name the encoding, as in --encoding windows-1252`)
      : value;
  }
  if (!(template instanceof UriTemplate)) return readExported(json, value, template);
  const address = addressOf(json, value, template);
  return address instanceof Failure ? address : { address, document: json };
}

function addressOf(json: Buffer, value: Document, template: UriTemplate): Address | Failure {
  const address = template.expand({ value });
  if (!(address instanceof Failure) || !json.includes('"$')) return address;
  // An export from MongoDB has keys such as {"$oid": …}, which are values only as Extended JSON.
  const extended = documentFromJson(json, "bson");
  return extended instanceof Failure ? address : template.expand({ value: extended });
}
