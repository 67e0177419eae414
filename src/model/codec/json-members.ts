// Cuts JSON into its parts without reading them, so that numbers and the order of fields stay as they were written.
// Broken syntax throws a `BadInput`, as the scanner does.

import * as Json from "./json-scanner.js";

/** The name and the text of each member. The text must start with a brace, after any white space. */
export function* membersOf(text: Buffer): Generator<[name: string, value: Buffer], void> {
  const json = opened(text, Json.OPEN_BRACE, "an object");
  for (let first = true; json.more(Json.CLOSE_BRACE, first); first = false) {
    json.expectName();
    const name = JSON.parse(nextValue(json).toString()) as string;
    json.colon();
    yield [name, nextValue(json)];
  }
  json.expectEnd();
}

export function* itemsOf(text: Buffer): Generator<Buffer, void> {
  const json = opened(text, Json.OPEN_BRACKET, "an array");
  for (let first = true; json.more(Json.CLOSE_BRACKET, first); first = false) yield nextValue(json);
  json.expectEnd();
}

/** Throws unless the text is one JSON value. */
export function checkJson(text: Buffer): void {
  const json = new Json.JsonScanner(text, 0);
  json.skipValue();
  json.expectEnd();
}

function opened(text: Buffer, opener: number, kind: string): Json.JsonScanner {
  const json = new Json.JsonScanner(text);
  if (json.peek() !== opener) throw json.unexpected(kind);
  json.at++;
  return json;
}

function nextValue(json: Json.JsonScanner): Buffer {
  json.peek();
  const start = json.at;
  json.skipValue();
  return json.bytes.subarray(start, json.at);
}
