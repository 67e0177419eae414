import { Decimal128 } from "bson";
import { BadInput } from "./bad-input.js";
import * as Bson from "./bson-types.js";
import { BsonWalker } from "./bson-walker.js";
import { ByteWriter } from "./byte-writer.js";
import { JSON_NUMBER, type Document } from "./document.js";
import type { Failure } from "./failure.js";
import { formatRfc3339 } from "./rfc3339.js";

const MAX_RFC3339_MS = 253_402_300_799_999n;
const MIN_RFC3339_MS = -62_167_219_200_000n;

const scratch = new ByteWriter();

/** A document of the `bson` dialect as plain JSON: datetimes, ObjectIds and binary become text. Only feeds convert. */
export function toPlainJson(document: Document): Document | Failure {
  try {
    writeMembers(scratch, document, 0);
    return scratch.take();
  } catch (error) {
    scratch.reset();
    return BadInput.failure(error);
  }
}

export function withoutField(document: Document, name: string): Document {
  const start = scratch.open();
  for (const field = new BsonWalker(document); field.next();) {
    if (!field.nameIs(name)) scratch.copy(document, field.start, field.end);
  }
  scratch.close(start);
  return scratch.take();
}

export function binaryData({ bytes, valueStart, end }: BsonWalker): Buffer {
  return bytes.subarray(valueStart + (bytes[valueStart + 4] === Bson.OLD_BINARY_SUBTYPE ? 9 : 5), end);
}

function writeMembers(out: ByteWriter, bytes: Buffer, documentStart: number): void {
  const start = out.open();
  for (const element = new BsonWalker(bytes, documentStart); element.next();) {
    const typeAt = out.length;
    out.copy(bytes, element.start, element.valueStart);
    try {
      const type = writeValue(out, element);
      out.bytes[typeAt] = type;
    } catch (error) {
      throw BadInput.within(error, element.name());
    }
  }
  out.close(start);
}

function writeValue(out: ByteWriter, element: BsonWalker): number {
  const { bytes, type, valueStart, end } = element;
  const asText = (text: string, textType = Bson.STRING): number => (out.string(text), textType);
  switch (type) {
    case Bson.OBJECT:
    case Bson.ARRAY:
      writeMembers(out, bytes, valueStart);
      return type;
    case Bson.OBJECT_ID:
      return asText(element.value().toString("hex"));
    case Bson.BINARY:
      return asText(binaryData(element).toString("base64"));
    case Bson.DATETIME: {
      const ms = bytes.readBigInt64LE(valueStart);
      if (ms < MIN_RFC3339_MS || ms > MAX_RFC3339_MS)
        throw new BadInput("holds a datetime outside the years 0 to 9999");
      return asText(formatRfc3339(Number(ms)));
    }
    case Bson.DECIMAL128: {
      const text = new Decimal128(element.value()).toString();
      if (!/\d$/.test(text)) throw new BadInput(`holds ${text}, which JSON lacks`);
      return asText(text, JSON_NUMBER);
    }
    case Bson.DOUBLE:
      if (!Number.isFinite(bytes.readDoubleLE(valueStart))) {
        throw new BadInput(`holds ${bytes.readDoubleLE(valueStart)}, which JSON lacks`);
      }
      break;
    case Bson.STRING:
    case Bson.INT32:
    case Bson.INT64:
    case Bson.BOOLEAN:
    case Bson.NULL:
      break;
    default:
      throw new BadInput(`holds a BSON ${Bson.typeName(type) ?? "value"}, which JSON lacks`);
  }
  out.copy(bytes, valueStart, end);
  return type;
}
