import { keySegment, MAX_URI_BYTES, parsePath, SCHEME } from "../../model/address.js";
import * as Bson from "../../model/codec/bson-types.js";
import { firstElement } from "../../model/codec/bson-walker.js";
import { keyOfDocument } from "../../model/document-id.js";
import type { Document } from "../../model/document.js";
import { Failure } from "../../model/failure.js";
import * as Lua from "../engines/engine.js";
import { Misuse } from "./misuse.js";
import type { Values } from "./values.js";

const MAX_PATHS = 256;
const KEY_KINDS = "a string, a whole number, an ObjectId or a UUID";

/** `sluice.uri`. `documentOf` gives a document whose one field holds a Lua value, as the Store would keep it. */
export function uriFunction(
  values: Values,
  documentOf: (index: number, name: string) => Document,
): Lua.HostFunction {
  const { lua } = values;
  /** Each path as it was given, and its canonical spelling with the slash before the key. */
  const prefixes = new Map<string, string>();

  function prefixOf(given: string): string {
    let prefix = prefixes.get(given);
    if (prefix !== undefined) return prefix;
    const parsed = parsePath(given);
    if (parsed instanceof Failure) throw new Misuse(parsed.message);
    if (prefixes.size >= MAX_PATHS) prefixes.clear();
    prefixes.set(given, (prefix = `${SCHEME}${parsed.store}/${parsed.path}/`));
    return prefix;
  }

  function segmentAt(index: number): string {
    const type = lua.type(index);
    if (type === Lua.STRING) return keySegment({ kind: "string", text: values.text(index, "the key") });
    if (type === Lua.NUMBER)
      return `i:${lua.isInteger(index) ? lua.toInteger(index) : values.integer(index, "a key that is a number")}`;
    if (type === Lua.TABLE) {
      const holder = documentOf(index, "_id");
      const isKey = [Bson.STRING, Bson.OBJECT_ID, Bson.BINARY].includes(firstElement(holder).type);
      const key = isKey ? keyOfDocument(holder) : undefined;
      if (key !== undefined) return keySegment(key);
    }
    throw values.wrong(index, "the key", KEY_KINDS);
  }

  return () => {
    const uri = prefixOf(values.text(1, "the path")) + segmentAt(2);
    if (uri.length > MAX_URI_BYTES) throw new Misuse("the address is longer than 16 KiB");
    return values.pushText(uri);
  };
}
