import type { NamedProgram, PreparedOperation } from "../../client/prepared-operation.js";
import type { Address } from "../../model/address.js";
import { Failure, invalid } from "../../model/failure.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import type { Action } from "../../model/operation.js";
import type { UriTemplate } from "../../model/uri-template.js";

export interface Recipe {
  readonly template: UriTemplate;
  readonly action: Action;
  readonly program: NamedProgram | undefined;
}

/** The row's text is sent as it is, once it is known to be one JSON object and so cannot break its request. */
export function operationOf(
  json: Buffer,
  { template, action, program }: Recipe,
): PreparedOperation | Failure {
  const address = addressOf(json, template);
  if (address instanceof Failure) return address;
  return {
    uri: address.uri,
    action,
    encoding: "json",
    document: action === "delete" ? undefined : json,
    program,
  };
}

function addressOf(json: Buffer, template: UriTemplate): Address | Failure {
  // The reader would pass over a mark that, inside a request, is broken JSON.
  if (json[0] === 0xef) return invalid("The row starts with a byte-order mark");
  const value = documentFromJson(json, "json");
  if (value instanceof Failure) {
    return value.message.endsWith("not UTF-8")
      ? invalid(`${value.message}; name the encoding, as in --encoding windows-1252`)
      : value;
  }
  const address = template.expand({ value });
  if (!(address instanceof Failure) || !json.includes('"$')) return address;
  // An export from MongoDB has keys such as {"$oid": …}, which are values only as Extended JSON.
  const extended = documentFromJson(json, "bson");
  return extended instanceof Failure ? address : template.expand({ value: extended });
}
