import { BadInput } from "./bad-input.js";
import * as Bson from "./bson-types.js";
import { BsonWalker, findElement, firstElement, int32At, int64At } from "./bson-walker.js";
import { type ByteWriter, copyOf } from "./byte-writer.js";
import { exactDecimal, nearestDouble } from "./json-number.js";
import { type JsonScanner, QUOTE } from "./json-scanner.js";
import { parseRfc3339 } from "./rfc3339.js";

interface Wrapper {
  /** For the message, when the content is wrong. */
  readonly expects: string;
  /** The one other field that may stand beside the keyword. */
  readonly companion?: string;
  /** Writes the value and returns its type, or undefined when the content is wrong. */
  write(out: ByteWriter, value: BsonWalker, companion: BsonWalker | undefined): number | undefined;
}

const DOLLAR = 0x24;
const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

const WRAPPERS = new Map<string, Wrapper>(
  Object.entries({
    $oid: { expects: "24 hex digits", write: writeObjectId },
    $date: {
      expects: 'an RFC 3339 time of at most millisecond precision, or {"$numberLong": "…"}',
      write: writeDate,
    },
    $numberInt: {
      expects: "a 32-bit integer in a string",
      write: (out, value) => writeInteger(out, value, 32),
    },
    $numberLong: {
      expects: "a 64-bit integer in a string",
      write: (out, value) => writeInteger(out, value, 64),
    },
    $numberDouble: { expects: "a double, NaN, Infinity or -Infinity in a string", write: writeDouble },
    $numberDecimal: { expects: "a decimal of at most 34 digits in a string", write: writeDecimal },
    $binary: { expects: '{"base64": "…", "subType": "00"}', companion: "$type", write: writeBinary },
    $uuid: { expects: "a UUID with its hyphens", write: writeUuid },
    $timestamp: { expects: '{"t": seconds, "i": increment}', write: writeTimestamp },
    $regularExpression: { expects: '{"pattern": "…", "options": "…"}', write: writeRegex },
    $dbPointer: { expects: '{"$ref": "…", "$id": {"$oid": "…"}}', write: writeDbPointer },
    $code: { expects: "a string, and perhaps an object in $scope", companion: "$scope", write: writeCode },
    $symbol: { expects: "a string", write: (out, value) => writeString(out, value, Bson.SYMBOL) },
    $minKey: { expects: "1", write: (_, value) => (integerOf(value) === 1 ? Bson.MIN_KEY : undefined) },
    $maxKey: { expects: "1", write: (_, value) => (integerOf(value) === 1 ? Bson.MAX_KEY : undefined) },
    $undefined: {
      expects: "true",
      write: (_, value) =>
        value.type === Bson.BOOLEAN && value.value()[0] === 1 ? Bson.UNDEFINED : undefined,
    },
  } satisfies Record<string, Wrapper>),
);

/** An inner object whose first field has such a name stands for a BSON value, unless the name has an escape. */
export function isWrapperKeyword(name: string): boolean {
  return WRAPPERS.has(name);
}

/** The keyword of the wrapper whose opening brace the scanner stands before. The scanner does not move. */
export function wrapperAt(json: JsonScanner): string | undefined {
  const { bytes, at } = json;
  json.at++;
  const named = json.peek() === QUOTE && bytes[json.at + 1] === DOLLAR;
  const nameStart = json.at + 1;
  json.at = at;
  if (!named) return undefined;
  const nameEnd = json.plainEnd(nameStart);
  const name = bytes.toString("latin1", nameStart, nameEnd);
  return bytes[nameEnd] === QUOTE && isWrapperKeyword(name) ? name : undefined;
}

/** Replaces the wrapper object at the end of `out` with the value that it stands for, and returns its type. */
export function unwrap(keyword: string, out: ByteWriter, start: number): number {
  const wrapper = WRAPPERS.get(keyword);
  if (wrapper === undefined) throw new Error(`${keyword} is no wrapper`);
  const object = copyOf(out.bytes, start, out.length);
  out.length = start;
  const value = firstElement(object);
  const companion = wrapper.companion === undefined ? undefined : findElement(object, wrapper.companion);
  const alone = fieldCount(object, 0) === (companion === undefined ? 1 : 2);
  const type = alone ? wrapper.write(out, value, companion) : undefined;
  if (type !== undefined) return type;
  throw new BadInput(
    `is not valid Extended JSON: ${keyword} takes ${wrapper.expects}, and no other field beside it. ` +
      `For an ordinary field of that name, spell it "\\u0024${keyword.slice(1)}"`,
  );
}

function fieldCount(bytes: Buffer, start: number): number {
  let count = 0;
  for (const element = new BsonWalker(bytes, start); element.next();) count++;
  return count;
}

/** The two fields of an object that has no others. */
function pairOf(value: BsonWalker, first: string, second: string): (BsonWalker | undefined)[] {
  if (value.type !== Bson.OBJECT || fieldCount(value.bytes, value.valueStart) !== 2) return [];
  return [first, second].map((name) => findElement(value.bytes, name, value.valueStart));
}

function textOf(value: BsonWalker | undefined, pattern?: RegExp): string | undefined {
  const text = value?.type === Bson.STRING ? value.string() : undefined;
  return text !== undefined && pattern?.test(text) !== false ? text : undefined;
}

function integerOf(value: BsonWalker | undefined): number | bigint | undefined {
  if (value?.type === Bson.INT32) return int32At(value.bytes, value.valueStart);
  return value?.type === Bson.INT64 ? int64At(value.bytes, value.valueStart) : undefined;
}

function writeString(out: ByteWriter, value: BsonWalker, type: number): number | undefined {
  if (value.type !== Bson.STRING) return undefined;
  out.copy(value.bytes, value.valueStart, value.end);
  return type;
}

function writeObjectId(out: ByteWriter, value: BsonWalker): number | undefined {
  const hex = textOf(value, /^[0-9a-f]{24}$/i);
  if (hex === undefined) return undefined;
  out.copy(Buffer.from(hex, "hex"));
  return Bson.OBJECT_ID;
}

function writeDate(out: ByteWriter, value: BsonWalker): number | undefined {
  const ms = value.type === Bson.STRING ? parseRfc3339(value.string()) : integerOf(value);
  if (ms === undefined) return undefined;
  out.int64(ms);
  return Bson.DATETIME;
}

function writeInteger(out: ByteWriter, value: BsonWalker, bits: 32 | 64): number | undefined {
  const digits = textOf(value, /^[+-]?\d{1,20}$/);
  if (digits === undefined) return undefined;
  const integer = BigInt(digits);
  if (BigInt.asIntN(bits, integer) !== integer) return undefined;
  if (bits === 32) out.int32(Number(integer));
  else out.int64(integer);
  return bits === 32 ? Bson.INT32 : Bson.INT64;
}

function writeDouble(out: ByteWriter, value: BsonWalker): number | undefined {
  const text = textOf(value) ?? "";
  let double: number | undefined;
  if (/^(NaN|-?Infinity)$/.test(text)) double = Number(text);
  else if (DECIMAL.test(text)) double = nearestDouble(text);
  if (double === undefined) return undefined;
  out.double(double);
  return Bson.DOUBLE;
}

function writeDecimal(out: ByteWriter, value: BsonWalker): number | undefined {
  const text = textOf(value) ?? "";
  const bytes =
    DECIMAL.test(text) || /^[+-]?(nan|inf|infinity)$/i.test(text) ? exactDecimal(text) : undefined;
  if (bytes === undefined) return undefined;
  out.copy(bytes);
  return Bson.DECIMAL128;
}

function writeBinary(
  out: ByteWriter,
  value: BsonWalker,
  legacyType: BsonWalker | undefined,
): number | undefined {
  const [data, subtype] = legacyType === undefined ? pairOf(value, "base64", "subType") : [value, legacyType];
  const base64 = textOf(data);
  const hex = textOf(subtype, /^[0-9a-f]{1,2}$/i);
  if (base64 === undefined || hex === undefined) return undefined;
  const bytes = Buffer.from(base64, "base64");
  // Node skips what is not base64, so only the way back shows that nothing was dropped.
  if (bytes.toString("base64") !== base64.padEnd(Math.ceil(base64.length / 4) * 4, "=")) return undefined;
  return writeBinaryValue(out, bytes, parseInt(hex, 16));
}

function writeUuid(out: ByteWriter, value: BsonWalker): number | undefined {
  const uuid = textOf(value, /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i);
  return uuid === undefined
    ? undefined
    : writeBinaryValue(out, Buffer.from(uuid.replaceAll("-", ""), "hex"), Bson.UUID_SUBTYPE);
}

function writeBinaryValue(out: ByteWriter, bytes: Buffer, subtype: number): number {
  const old = subtype === Bson.OLD_BINARY_SUBTYPE;
  out.int32(bytes.length + (old ? 4 : 0));
  out.byte(subtype);
  if (old) out.int32(bytes.length);
  out.copy(bytes);
  return Bson.BINARY;
}

function writeTimestamp(out: ByteWriter, value: BsonWalker): number | undefined {
  const [increment, seconds] = pairOf(value, "i", "t").map(integerOf);
  for (const half of [increment, seconds]) {
    if (typeof half !== "number" || half !== half >>> 0) return undefined;
    out.int32(half);
  }
  return Bson.TIMESTAMP;
}

function writeRegex(out: ByteWriter, value: BsonWalker): number | undefined {
  const [pattern, options] = pairOf(value, "pattern", "options");
  for (const text of [textOf(pattern), textOf(options)]) {
    if (text === undefined || text.includes("\0")) return undefined;
    out.text(text);
    out.byte(0);
  }
  return Bson.REGEX;
}

function writeDbPointer(out: ByteWriter, value: BsonWalker): number | undefined {
  const [collection, id] = pairOf(value, "$ref", "$id");
  if (collection?.type !== Bson.STRING || id?.type !== Bson.OBJECT_ID) return undefined;
  out.copy(collection.value());
  out.copy(id.value());
  return Bson.DB_POINTER;
}

function writeCode(out: ByteWriter, code: BsonWalker, scope: BsonWalker | undefined): number | undefined {
  if (scope === undefined) return writeString(out, code, Bson.CODE);
  if (code.type !== Bson.STRING || scope.type !== Bson.OBJECT) return undefined;
  const start = out.open();
  out.copy(code.value());
  out.copy(scope.value());
  out.patchInt32(start, out.length - start);
  return Bson.CODE_WITH_SCOPE;
}
