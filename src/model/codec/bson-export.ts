import { BadInput } from "./bad-input.js";
import { DECIMAL128, DOUBLE } from "./bson-types.js";
import type { BsonWalker } from "./bson-walker.js";
import type { ByteWriter } from "./byte-writer.js";
import { rewriteValues } from "./document-rewrite.js";
import { type Dialect, type Document, JSON_NUMBER } from "../document.js";
import type { Failure } from "../failure.js";
import { exactDecimal, nearestDouble } from "./json-number.js";
import { quote } from "../quote.js";

/** The most digits that a program prints for a double. */
const DOUBLE_DIGITS = 17;

/** The document as standard BSON, for the outside: without the additions of the `json` dialect. If `exact`, no digit is lost to a double. */
export function documentToBson(document: Document, dialect: Dialect, exact = false): Buffer | Failure {
  return dialect === "bson" ? document : rewriteValues(document, exact ? exactValue : standardValue);
}

function exactValue(out: ByteWriter, element: BsonWalker): number | undefined {
  const decimal = element.type === JSON_NUMBER ? exactDecimal(element.string()) : undefined;
  if (decimal === undefined) return standardValue(out, element);
  checkStandardName(element);
  out.copy(decimal);
  return DECIMAL128;
}

function standardValue(out: ByteWriter, element: BsonWalker): number | undefined {
  checkStandardName(element);
  return element.type === JSON_NUMBER ? writeStandardNumber(out, element.string()) : undefined;
}

export function checkStandardName(element: BsonWalker): void {
  for (let at = element.start + 1; at < element.valueStart; at++) {
    if (element.bytes[at] === 0xc0)
      throw new BadInput("has U+0000 in its name, which BSON cannot hold; ask for JSON");
  }
}

export function writeStandardNumber(out: ByteWriter, text: string): number {
  const digits = /[1-9](\d*[1-9])?/.exec(text.replace(/e.*/i, "").replace(".", ""))?.[0] ?? "";
  const double =
    digits.length <= DOUBLE_DIGITS && !/^-?[1-9]\d*$/.test(text) ? nearestDouble(text) : undefined;
  if (double !== undefined) {
    out.double(double);
    return DOUBLE;
  }
  const decimal = exactDecimal(text);
  if (decimal === undefined)
    throw new BadInput(`holds ${quote(text, 40)}, which no BSON number can hold; ask for JSON`);
  out.copy(decimal);
  return DECIMAL128;
}
