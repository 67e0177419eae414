import { BadInput } from "./bad-input.js";
import { ARRAY, DECIMAL128, DOUBLE, OBJECT } from "./bson-types.js";
import { BsonWalker } from "./bson-walker.js";
import { ByteWriter } from "./byte-writer.js";
import { type Dialect, type Document, JSON_NUMBER } from "./document.js";
import { exactDecimal } from "./extended-json-reader.js";
import type { Failure } from "./failure.js";
import { nearestDouble } from "./json-number.js";
import { quote } from "./quote.js";

/** The most digits that a program prints for a double. */
const DOUBLE_DIGITS = 17;

const scratch = new ByteWriter();

/** The document as standard BSON, for the outside: without the additions of the `json` dialect. */
export function documentToBson(document: Document, dialect: Dialect): Buffer | Failure {
  if (dialect === "bson") return document;
  try {
    writeMembers(scratch, document, 0);
    return scratch.take();
  } catch (error) {
    scratch.reset();
    return BadInput.failure(error);
  }
}

function writeMembers(out: ByteWriter, bytes: Buffer, documentStart: number): void {
  const start = out.open();
  for (const element = new BsonWalker(bytes, documentStart); element.next();) {
    const { type, valueStart } = element;
    const typeAt = out.length;
    out.copy(bytes, element.start, valueStart);
    try {
      for (let at = element.start + 1; at < valueStart; at++) {
        if (bytes[at] === 0xc0)
          throw new BadInput("has U+0000 in its name, which BSON cannot hold; ask for JSON");
      }
      if (type === OBJECT || type === ARRAY) writeMembers(out, bytes, valueStart);
      else if (type === JSON_NUMBER) writeNumber(out, element.string(), typeAt);
      else out.copy(bytes, valueStart, element.end);
    } catch (error) {
      throw BadInput.within(error, element.name());
    }
  }
  out.close(start);
}

function writeNumber(out: ByteWriter, text: string, typeAt: number): void {
  const digits = /[1-9](\d*[1-9])?/.exec(text.replace(/e.*/i, "").replace(".", ""))?.[0] ?? "";
  const double =
    digits.length <= DOUBLE_DIGITS && !/^-?[1-9]\d*$/.test(text) ? nearestDouble(text) : undefined;
  if (double !== undefined) {
    out.bytes[typeAt] = DOUBLE;
    return out.double(double);
  }
  const decimal = exactDecimal(text);
  if (decimal === undefined)
    throw new BadInput(`holds ${quote(text, 40)}, which no BSON number can hold; ask for JSON`);
  out.bytes[typeAt] = DECIMAL128;
  out.copy(decimal);
}
