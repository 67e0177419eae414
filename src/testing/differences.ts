import * as Bson from "../model/codec/bson-types.js";
import { BsonWalker } from "../model/codec/bson-walker.js";
import { type Dialect, type Document, JSON_NUMBER } from "../model/document.js";
import { valueToJson } from "../model/codec/json-writer.js";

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

const NUMBERS = [Bson.INT32, Bson.INT64, Bson.DOUBLE, JSON_NUMBER];

/**
 * BSON's types count, though with `any width` an int32 may equal an int64. JSON's numbers are compared by value, and the
 * order of an object's fields does not count.
 */
export function differences(
  expected: Document,
  actual: Document,
  dialect: Dialect,
  integers: "by type" | "any width" = "by type",
): Difference[] {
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
    const numbers = want && got && NUMBERS.includes(want.type) && NUMBERS.includes(got.type);
    if (dialect === "json" && numbers && exactValue(text(want)) === exactValue(text(got))) return;
    if (integers === "any width" && integerOf(want) !== undefined && integerOf(want) === integerOf(got))
      return;
    found.push({ field, expected: text(want), actual: text(got) });
  }

  compare("", { type: Bson.OBJECT, bytes: expected }, { type: Bson.OBJECT, bytes: actual });
  return found;
}

function integerOf(value: Value | undefined): bigint | undefined {
  if (value?.type === Bson.INT32) return BigInt(value.bytes.readInt32LE());
  return value?.type === Bson.INT64 ? value.bytes.readBigInt64LE() : undefined;
}

/** One spelling for each value. It goes through no float, which would make neighbours past 2^53 equal. */
function exactValue(number = ""): string {
  const [, sign, whole = "", fraction = "", exponent = "0"] =
    /^(-?)(\d+)(?:\.(\d+))?(?:e(.+))?$/i.exec(number) ?? [];
  const digits = (whole + fraction).replace(/^0+/, "");
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  if (end === 0) return "0";
  return `${sign}${digits.slice(0, end)}e${BigInt(exponent) + BigInt(digits.length - end - fraction.length)}`;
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
