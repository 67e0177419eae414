import { Decimal128 } from "bson";
import { BadInput } from "./bad-input.js";
import * as Bson from "./bson-types.js";
import { binaryData, type BsonWalker } from "./bson-walker.js";
import type { ByteWriter } from "./byte-writer.js";
import { rewriteValues } from "./document-rewrite.js";
import { JSON_NUMBER, type Document } from "../document.js";
import type { Failure } from "../failure.js";
import { fitsRfc3339, formatRfc3339 } from "./rfc3339.js";

/** A document of the `bson` dialect as plain JSON: datetimes, ObjectIds and binary become text. Only feeds convert. */
export function toPlainJson(document: Document): Document | Failure {
  return rewriteValues(document, plainValue);
}

function plainValue(out: ByteWriter, element: BsonWalker): number | undefined {
  const { bytes, type, valueStart } = element;
  const asText = (text: string, textType = Bson.STRING): number => (out.string(text), textType);
  switch (type) {
    case Bson.OBJECT_ID:
      return asText(element.value().toString("hex"));
    case Bson.BINARY:
      return asText(binaryData(element).toString("base64"));
    case Bson.DATETIME: {
      const ms = bytes.readBigInt64LE(valueStart);
      if (!fitsRfc3339(ms)) throw new BadInput("holds a datetime outside the years 0 to 9999");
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
      return undefined;
    case Bson.OBJECT:
    case Bson.ARRAY:
    case Bson.STRING:
    case Bson.INT32:
    case Bson.INT64:
    case Bson.BOOLEAN:
    case Bson.NULL:
      return undefined;
    default:
      throw new BadInput(`holds a BSON ${Bson.typeName(type) ?? "value"}, which JSON lacks`);
  }
}
