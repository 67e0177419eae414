import { BadInput } from "../../model/codec/bad-input.js";
import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker } from "../../model/codec/bson-walker.js";
import type { ByteWriter } from "../../model/codec/byte-writer.js";
import type { Document } from "../../model/document.js";
import { Failure } from "../../model/failure.js";
import { documentFromJson } from "../../model/codec/json-reader.js";
import { documentToJson, valueToJson } from "../../model/codec/json-writer.js";
import type { TypedValue } from "./origin.js";

/** What a script sees of an ObjectId, a decimal and their like: their Extended JSON, as a plain object. */
export function shapeOf({ bytes, type, start }: TypedValue): Document {
  const shape = documentFromJson(valueToJson(bytes, type, start, "bson"), "json");
  if (shape instanceof Failure) throw new Error(`A BSON value has no Extended JSON: ${shape.message}`);
  return shape;
}

/** The value that a script made by changing a shape. It must still be of its type. */
export function valueOfShape(shape: Document, type: number): Buffer {
  const holder = documentFromJson(`{"value":${documentToJson(shape, "json")}}`, "bson");
  const element = holder instanceof Failure ? undefined : new BsonWalker(holder);
  if (element?.next() && element.type === type) return element.value();
  throw new BadInput("came in as a BSON value, and was changed into no valid Extended JSON of that type");
}

/** An object was written at `start` in a decimal's place. It becomes a decimal if it has that shape. Returns the type. */
export function decimalOverDecimal(out: ByteWriter, start: number): number {
  const shape = out.bytes.subarray(start, out.length);
  const field = new BsonWalker(shape);
  if (!field.next() || field.name() !== "$numberDecimal" || field.next()) return Bson.OBJECT;
  const value = valueOfShape(shape, Bson.DECIMAL128);
  out.length = start;
  out.copy(value);
  return Bson.DECIMAL128;
}
