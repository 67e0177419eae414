import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker } from "../../model/codec/bson-walker.js";
import type { Dialect, Document } from "../../model/document.js";
import { valueToJson } from "../../model/codec/json-writer.js";

/** The values are JSON text. One is missing where only the other document has the field. */
export interface Difference {
  readonly field: string;
  readonly expected?: string;
  readonly actual?: string;
}

interface Value {
  readonly type: number;
  readonly bytes: Buffer;
}

/** Types and digits count. The order of an object's fields does not. */
export function differences(expected: Document, actual: Document, dialect: Dialect): Difference[] {
  const found: Difference[] = [];
  const text = (value: Value | undefined): string | undefined =>
    value && valueToJson(value.bytes, value.type, 0, dialect);

  function compare(field: string, want: Value | undefined, got: Value | undefined): void {
    if (want !== undefined && want.type === got?.type) {
      if (want.bytes.equals(got.bytes)) return;
      if (want.type === Bson.OBJECT || want.type === Bson.ARRAY) {
        const [wanted, gotten] = [membersOf(want.bytes), membersOf(got.bytes)];
        for (const name of new Set([...wanted.keys(), ...gotten.keys()])) {
          compare(pathTo(field, name, want.type === Bson.ARRAY), wanted.get(name), gotten.get(name));
        }
        return;
      }
    }
    found.push({ field, expected: text(want), actual: text(got) });
  }

  compare("", { type: Bson.OBJECT, bytes: expected }, { type: Bson.OBJECT, bytes: actual });
  return found;
}

function membersOf(bytes: Buffer): Map<string, Value> {
  const members = new Map<string, Value>();
  for (const member = new BsonWalker(bytes); member.next();) {
    members.set(member.name(), { type: member.type, bytes: member.value() });
  }
  return members;
}

function pathTo(parent: string, name: string, isItem: boolean): string {
  if (isItem) return `${parent}[${name}]`;
  if (!/^[\p{L}_$][\p{L}\d_$-]*$/u.test(name)) return `${parent}[${JSON.stringify(name)}]`;
  return parent === "" ? name : `${parent}.${name}`;
}
