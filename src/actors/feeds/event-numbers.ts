import * as Bson from "../../model/codec/bson-types.js";
import { type BsonWalker, int32At } from "../../model/codec/bson-walker.js";
import { JSON_NUMBER } from "../../model/document.js";
import { type Failure, invalid } from "../../model/failure.js";

const INTEGER_BYTES = { int16: 2, int32: 4, int64: 8 };

export function integerOf({ type, bytes, valueStart }: BsonWalker): bigint | undefined {
  if (type === Bson.INT32) return BigInt(int32At(bytes, valueStart));
  return type === Bson.INT64 ? bytes.readBigInt64LE(valueStart) : undefined;
}

function doubleOf(element: BsonWalker): number | undefined {
  if (element.type === Bson.DOUBLE) return element.bytes.readDoubleLE(element.valueStart);
  const number = element.type === JSON_NUMBER ? element.string() : integerOf(element);
  return number === undefined ? undefined : Number(number);
}

/** Big-endian, as Java's serialisers write it. Undefined for a value of another type. */
export function encodeNumber(
  element: BsonWalker,
  encoding: keyof typeof INTEGER_BYTES | "float32" | "float64",
): Buffer | Failure | undefined {
  const encoded = Buffer.alloc(8);
  if (encoding === "float32" || encoding === "float64") {
    const number = doubleOf(element);
    if (number === undefined) return undefined;
    return encoded.subarray(
      0,
      encoding === "float32" ? encoded.writeFloatBE(number) : encoded.writeDoubleBE(number),
    );
  }
  const [integer, size] = [integerOf(element), INTEGER_BYTES[encoding]];
  if (integer === undefined) return undefined;
  if (BigInt.asIntN(8 * size, integer) !== integer)
    return invalid(`${integer} is out of the range of ${encoding}`);
  encoded.writeBigInt64BE(integer);
  return encoded.subarray(8 - size);
}
