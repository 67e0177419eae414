import { type Address, parseAddress, SCHEME } from "../../model/address.js";
import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker } from "../../model/codec/bson-walker.js";
import { CLOSE_BRACE, JsonScanner } from "../../model/codec/json-scanner.js";
import type { Document } from "../../model/document.js";
import { Failure, invalid } from "../../model/failure.js";

/** Rows carry their own addresses, as `export` writes them. With a Store, and perhaps a path, they go there instead. */
export interface OwnAddresses {
  readonly store: string | undefined;
  readonly path: string | undefined;
}

export const NOT_EXPORTED = invalid(
  'The row is not {"uri": …, "document": {…}}, as export writes it. For other rows, give their address with --uri',
);

/** `row` is what `json` was read as. The document stays the text that it is, which only its Store can interpret. */
export function readExported(
  json: Buffer,
  row: Document,
  to: OwnAddresses,
): { address: Address; document: Buffer } | Failure {
  let uri: string | undefined;
  let document: Buffer | undefined;
  const text = new JsonScanner(json);
  text.peek();
  text.at++;
  for (
    let member = new BsonWalker(row), first = true;
    member.next() && text.more(CLOSE_BRACE, first);
    first = false
  ) {
    text.expectName();
    text.string(undefined);
    text.colon();
    const start = text.at;
    text.skipValue();
    if (member.nameIs("uri") && member.type === Bson.STRING) uri = member.string();
    else if (member.nameIs("document") && member.type === Bson.OBJECT)
      document = json.subarray(start, text.at);
    else return NOT_EXPORTED;
  }
  if (uri === undefined || document === undefined) return NOT_EXPORTED;
  const own = parseAddress(uri);
  if (own instanceof Failure) return own;
  const key = own.uri.slice(own.uri.lastIndexOf("/"));
  const address =
    to.store === undefined ? own : parseAddress(`${SCHEME}${to.store}/${to.path ?? own.path}${key}`);
  return address instanceof Failure ? address : { address, document };
}
