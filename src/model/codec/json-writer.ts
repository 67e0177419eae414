import { Decimal128 } from "bson";
import * as Bson from "./bson-types.js";
import { BsonWalker, int32At, int64At, stringAt, terminatorAt, valueEnd } from "./bson-walker.js";
import { ByteWriter } from "./byte-writer.js";
import { reused } from "./reused.js";
import { type Dialect, type Document, JSON_NUMBER } from "../document.js";
import { isWrapperKeyword } from "./extended-json-reader.js";
import { doubleText } from "./json-number.js";
import * as Json from "./json-scanner.js";
import { LONG_TEXT_BYTES, skipPlainAscii } from "./plain-ascii.js";
import { fitsRfc3339, formatRfc3339 } from "./rfc3339.js";
import type { Steps } from "./steps.js";

const DOLLAR = 0x24;

/** By byte. C0 is never UTF-8, and starts the two bytes that stand for U+0000 in a name. */
const NEEDS_ESCAPE = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(byte < 0x20 || byte === Json.QUOTE || byte === Json.BACKSLASH || byte === 0xc0),
);
const ESCAPES = Array.from({ length: 0x80 }, (_, byte) =>
  JSON.stringify(String.fromCharCode(byte)).slice(1, -1),
);
const STEP_BYTES = 32 * 1024;

const scratch = reused(new ByteWriter(16 * 1024));

/** One line of JSON that `documentFromJson` reads back as the same document. */
export function documentToJson(document: Document, dialect: Dialect): string {
  scratch.reset();
  writeJsonDocument(scratch, document, dialect);
  return scratch.takeText();
}

export function* documentToJsonInSteps(document: Document, dialect: Dialect): Steps<Buffer> {
  const out = new ByteWriter(document.length);
  yield* writeJsonInSteps(out, document, dialect);
  return out.lend();
}

/** As `documentToJson`, for the value of one element. */
export function valueToJson(bytes: Buffer, type: number, valueStart: number, dialect: Dialect): string {
  scratch.reset();
  writeValue(scratch, bytes, type, valueStart, dialect);
  return scratch.takeText();
}

/** Appends what `documentToJson` gives, as UTF-8. */
export function writeJsonDocument(out: ByteWriter, document: Document, dialect: Dialect): void {
  writeMembers(out, document, 0, true, dialect);
}

/** The same, for a document of any size. */
export function* writeJsonInSteps(
  out: ByteWriter,
  bytes: Buffer,
  dialect: Dialect,
  start = 0,
  named = true,
): Steps<void> {
  if (int32At(bytes, start) < STEP_BYTES) return writeMembers(out, bytes, start, named, dialect);
  out.byte(named ? Json.OPEN_BRACE : Json.OPEN_BRACKET);
  let stepEnd = start + STEP_BYTES;
  for (const member = new BsonWalker(bytes, start); member.next();) {
    const { type, valueStart, end } = member;
    if (member.start > start + 4) out.byte(Json.COMMA);
    if (named) writeName(out, bytes, start, member.start + 1, valueStart - 1, dialect);
    if (type === Bson.OBJECT || type === Bson.ARRAY) {
      yield* writeJsonInSteps(out, bytes, dialect, valueStart, type === Bson.OBJECT);
    } else if (type === Bson.CODE_WITH_SCOPE) {
      yield* writeJsonInSteps(out, bytes, dialect, beginScope(out, bytes, valueStart));
      out.byte(Json.CLOSE_BRACE);
    } else {
      writeValue(out, bytes, type, valueStart, dialect);
    }
    if (end < stepEnd) continue;
    stepEnd = end + STEP_BYTES;
    yield;
  }
  out.byte(named ? Json.CLOSE_BRACE : Json.CLOSE_BRACKET);
}

function writeMembers(out: ByteWriter, bytes: Buffer, start: number, named: boolean, dialect: Dialect): void {
  out.byte(named ? Json.OPEN_BRACE : Json.OPEN_BRACKET);
  let at = start + 4;
  for (let type = bytes[at] ?? 0; type !== 0; type = bytes[at] ?? 0) {
    const nameEnd = terminatorAt(bytes, at + 1);
    if (at > start + 4) out.byte(Json.COMMA);
    if (named) writeName(out, bytes, start, at + 1, nameEnd, dialect);
    writeValue(out, bytes, type, nameEnd + 1, dialect);
    at = valueEnd(bytes, type, nameEnd + 1);
  }
  out.byte(named ? Json.CLOSE_BRACE : Json.CLOSE_BRACKET);
}

function writeName(
  out: ByteWriter,
  bytes: Buffer,
  objectStart: number,
  start: number,
  end: number,
  dialect: Dialect,
): void {
  const suspect =
    start === objectStart + 5 && objectStart > 0 && dialect === "bson" && bytes[start] === DOLLAR;
  // The escape changes nothing for a JSON parser, and tells our reader that this is no wrapper.
  if (suspect && isWrapperKeyword(bytes.toString("latin1", start, end)))
    out.text(`"\\u0024${bytes.toString("latin1", start + 1, end)}"`);
  else writeText(out, bytes, start, end);
  out.byte(Json.COLON);
}

/** Writes code with a scope as far as that scope, and returns where the scope lies. */
function beginScope(out: ByteWriter, bytes: Buffer, at: number): number {
  out.text(`{"$code":${JSON.stringify(stringAt(bytes, at + 4))},"$scope":`);
  return valueEnd(bytes, Bson.STRING, at + 4);
}

function writeValue(out: ByteWriter, bytes: Buffer, type: number, at: number, dialect: Dialect): void {
  switch (type) {
    case Bson.STRING:
      return writeText(out, bytes, at + 4, at + 3 + int32At(bytes, at));
    case Bson.INT32:
      return out.text(String(int32At(bytes, at)));
    case Bson.OBJECT:
    case Bson.ARRAY:
      return writeMembers(out, bytes, at, type === Bson.OBJECT, dialect);
    case Bson.DOUBLE: {
      const value = bytes.readDoubleLE(at);
      return out.text(Number.isFinite(value) ? doubleText(value) : `{"$numberDouble":"${value}"}`);
    }
    case Bson.INT64: {
      const value = int64At(bytes, at);
      const narrow = dialect === "bson" && typeof value === "number" && value === (value | 0);
      return out.text(narrow ? `{"$numberLong":"${value}"}` : String(value));
    }
    case Bson.BOOLEAN:
      return out.text(bytes[at] === 0 ? "false" : "true");
    case Bson.NULL:
      return out.text("null");
    case JSON_NUMBER:
      return out.copy(bytes, at + 4, at + 3 + int32At(bytes, at));
    case Bson.CODE_WITH_SCOPE:
      writeMembers(out, bytes, beginScope(out, bytes, at), true, dialect);
      return out.byte(Json.CLOSE_BRACE);
    default:
      return out.text(JSON.stringify(wrapperOf(bytes, type, at)));
  }
}

/** The relaxed Extended JSON of a value that JSON lacks. */
function wrapperOf(bytes: Buffer, type: number, at: number): object {
  const end = valueEnd(bytes, type, at);
  switch (type) {
    case Bson.OBJECT_ID:
      return { $oid: bytes.toString("hex", at, end) };
    case Bson.DATETIME: {
      const ms = int64At(bytes, at);
      return {
        $date: ms >= 0 && fitsRfc3339(ms) ? formatRfc3339(Number(ms)) : { $numberLong: String(ms) },
      };
    }
    case Bson.BINARY: {
      const dataStart = at + (bytes[at + 4] === Bson.OLD_BINARY_SUBTYPE ? 9 : 5);
      return {
        $binary: {
          base64: bytes.toString("base64", dataStart, end),
          subType: bytes.toString("hex", at + 4, at + 5),
        },
      };
    }
    case Bson.DECIMAL128:
      return { $numberDecimal: new Decimal128(bytes.subarray(at, end)).toString() };
    case Bson.TIMESTAMP:
      return { $timestamp: { t: bytes.readUInt32LE(at + 4), i: bytes.readUInt32LE(at) } };
    case Bson.REGEX: {
      const [pattern, options] = bytes.toString("utf8", at, end).split("\0");
      return { $regularExpression: { pattern, options } };
    }
    case Bson.DB_POINTER:
      return { $dbPointer: { $ref: stringAt(bytes, at), $id: wrapperOf(bytes, Bson.OBJECT_ID, end - 12) } };
    case Bson.CODE:
      return { $code: stringAt(bytes, at) };
    case Bson.SYMBOL:
      return { $symbol: stringAt(bytes, at) };
    case Bson.UNDEFINED:
      return { $undefined: true };
    case Bson.MIN_KEY:
      return { $minKey: 1 };
    case Bson.MAX_KEY:
      return { $maxKey: 1 };
    default:
      throw new Error(`A document holds the unknown BSON type ${type}`);
  }
}

function writeText(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  out.byte(Json.QUOTE);
  let plainStart = start;
  for (let at = start; at < end; at++) {
    if (at === plainStart + LONG_TEXT_BYTES) at = skipPlainAscii(bytes, at, end - 1);
    const byte = bytes[at] ?? 0;
    // Any other C0 is broken text that another program has stored, and passes like the rest of it.
    if (NEEDS_ESCAPE[byte] === 0 || (byte === 0xc0 && bytes[at + 1] !== 0x80)) continue;
    out.copy(bytes, plainStart, at);
    out.text(ESCAPES[byte] ?? "\\u0000");
    plainStart = byte === 0xc0 ? at + 2 : at + 1;
  }
  out.copy(bytes, plainStart, end);
  out.byte(Json.QUOTE);
}
