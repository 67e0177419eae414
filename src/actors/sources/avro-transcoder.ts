import { isUtf8 } from "node:buffer";
import avro from "avsc";
import { BadInput, tooBig, tooDeep } from "../../model/codec/bad-input.js";
import * as Bson from "../../model/codec/bson-types.js";
import { type BsonWalker, firstElement } from "../../model/codec/bson-walker.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import type { Failure } from "../../model/failure.js";
import {
  TIME_TYPES,
  uuidText,
  VARIABLE_DECIMAL,
  writeBytes,
  writeDecimal,
  writeTime,
} from "./logical-types.js";
import type { Annotation, AvroSchema } from "./avro-schema.js";
import type { ReadRules } from "./value-reader.js";

const INT = avro.Type.forSchema("int");
const BYTES = avro.Type.forSchema("bytes");
const LONG = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer: () => Buffer.alloc(8),
  fromJSON: BigInt,
  toJSON: Number,
  isValid: (value: unknown) => typeof value === "bigint",
  compare: (a: bigint, b: bigint) => Number(a > b) - Number(a < b),
});
const MAX_LONG_BYTES = 10;
/** The least that an item of a BSON array takes: its type, one digit and a zero. */
const MIN_ITEM_BYTES = 3;

const out = new ByteWriter(16 * 1024);

/** One Avro value as a BSON element, of whatever type. */
export function transcodeAvro(schema: AvroSchema, bytes: Buffer, rules: ReadRules): BsonWalker | Failure {
  try {
    return firstElement(new Transcoding(schema, bytes, rules).document());
  } catch (error) {
    out.reset();
    return BadInput.failure(error);
  }
}

/**
 * The library reads the scalars, and this walks the containers. The library's own walk believes any count in a
 * damaged record, for minutes on end, and its objects reorder a map's keys.
 */
class Transcoding {
  readonly #schema: AvroSchema;
  readonly #bytes: Buffer;
  readonly #rules: ReadRules;
  #at = 0;

  constructor(schema: AvroSchema, bytes: Buffer, rules: ReadRules) {
    this.#schema = schema;
    this.#bytes = bytes;
    this.#rules = rules;
  }

  document(): Buffer {
    const start = out.open();
    out.element(0, "");
    const type = this.#value(this.#schema.root, 1);
    out.bytes[start + 4] = type;
    out.close(start);
    if (this.#at < this.#bytes.length) throw misfit(`${this.#bytes.length - this.#at} bytes are left over`);
    return out.take();
  }

  #member(name: string, type: avro.Type, depth: number): void {
    if (out.length > this.#rules.maxBytes) throw tooBig(this.#rules.maxBytes);
    const typeAt = out.length;
    out.element(0, name);
    try {
      const written = this.#value(type, depth + 1);
      out.bytes[typeAt] = written;
    } catch (error) {
      throw BadInput.within(error, name);
    }
  }

  /** Writes the value, and gives its BSON type. */
  #value(type: avro.Type, depth: number): number {
    const annotation = this.#schema.annotations.get(type);
    switch (type.typeName) {
      case "union:wrapped":
        return this.#value(this.#choice((type as avro.types.WrappedUnionType).types), depth);
      case "null":
        return Bson.NULL;
      case "boolean":
        out.byte(Number(this.#read<boolean>(type)));
        return Bson.BOOLEAN;
      case "int":
      case "long":
        return this.#integer(type.typeName, annotation);
      case "float":
      case "double":
        return this.#real(type);
      case "string":
        out.string(this.#text());
        return Bson.STRING;
      case "enum":
        out.string(this.#choice((type as avro.types.EnumType).symbols));
        return Bson.STRING;
      case "bytes":
      case "fixed":
        return this.#binary(this.#read<Buffer>(type), annotation);
      default:
        return annotation?.name === VARIABLE_DECIMAL
          ? this.#binaryDecimal(this.#int())
          : this.#container(type, depth);
    }
  }

  #container(type: avro.Type, depth: number): number {
    if (depth > this.#rules.maxDepth) throw tooDeep(this.#rules.maxDepth);
    const start = out.open();
    if (type instanceof avro.types.RecordType) {
      for (const field of type.fields) this.#member(field.name, field.type, depth);
    } else if (type instanceof avro.types.ArrayType) {
      let index = 0;
      this.#blocks(() => this.#member(String(index++), type.itemsType, depth));
    } else {
      const values = (type as avro.types.MapType).valuesType as avro.Type;
      const names = new Set<string>();
      this.#blocks(() => {
        const name = this.#text();
        if (names.has(name)) throw BadInput.within(new BadInput("occurs twice"), name);
        names.add(name);
        if (this.#rules.dialect === "bson" && name.includes("\0"))
          throw new BadInput("has U+0000 in a key, which BSON cannot hold");
        this.#member(name, values, depth);
      });
    }
    out.close(start);
    return type instanceof avro.types.ArrayType ? Bson.ARRAY : Bson.OBJECT;
  }

  #blocks(item: () => void): void {
    for (let count = this.#int(); count !== 0; count = this.#int()) {
      // A negative count is followed by the block's size.
      if (count < 0) this.#int();
      if (Math.abs(count) * MIN_ITEM_BYTES > this.#rules.maxBytes)
        throw misfit(`it claims ${Math.abs(count)} items`);
      for (let left = Math.abs(count); left > 0; left--) item();
    }
  }

  #integer(width: "int" | "long", annotation: Annotation | undefined): number {
    const from = this.#at;
    const value = width === "int" ? this.#int() : this.#read<bigint>(LONG);
    if (this.#at - from > MAX_LONG_BYTES) throw misfit("a long has over 64 bits");
    const time = annotation && TIME_TYPES.get(annotation.name);
    if (time) return writeTime(out, time, BigInt(value), this.#rules.dialect);
    if (typeof value === "number") out.int32(value);
    else out.int64(value);
    return typeof value === "number" ? Bson.INT32 : Bson.INT64;
  }

  #real(type: avro.Type): number {
    const value = this.#read<number>(type);
    if (this.#rules.dialect === "json" && !Number.isFinite(value))
      throw new BadInput(`holds ${value}, which a Store of plain JSON cannot hold`);
    out.double(type.typeName === "float" ? shortestDecimal(value) : value);
    return Bson.DOUBLE;
  }

  #binary(bytes: Buffer, annotation: Annotation | undefined): number {
    const { dialect } = this.#rules;
    if (annotation?.name === "decimal") return writeDecimal(out, bytes, annotation.scale, dialect);
    if (annotation?.name === "uuid" && bytes.length === 16) {
      out.string(uuidText(bytes));
      return Bson.STRING;
    }
    if (annotation?.name !== "duration" || bytes.length !== 12) return writeBytes(out, bytes, dialect);
    const start = out.open();
    for (const [index, name] of ["months", "days", "milliseconds"].entries()) {
      out.element(Bson.INT64, name);
      out.int64(bytes.readUInt32LE(index * 4));
    }
    out.close(start);
    return Bson.OBJECT;
  }

  #binaryDecimal(scale: number): number {
    return writeDecimal(out, this.#read<Buffer>(BYTES), scale, this.#rules.dialect);
  }

  #choice<Option>(options: readonly Option[]): Option {
    const index = this.#int();
    const chosen = options[index];
    if (chosen === undefined) throw misfit(`it takes choice ${index} of ${options.length}`);
    return chosen;
  }

  #text(): string {
    const bytes = this.#read<Buffer>(BYTES);
    if (!isUtf8(bytes)) throw new BadInput("holds text that is not UTF-8");
    return bytes.toString();
  }

  #int(): number {
    const value = this.#read<number>(INT);
    if (value !== (value | 0)) throw misfit("an int has over 32 bits");
    return value;
  }

  #read<Value>(type: avro.Type): Value {
    let decoded: { value: unknown; offset: number } | undefined;
    try {
      decoded = type.decode(this.#bytes, this.#at);
    } catch {
      throw misfit("a length is out of range");
    }
    if (!(decoded.offset >= 0)) throw misfit("the record ends too soon");
    this.#at = decoded.offset;
    return decoded.value as Value;
  }
}

function misfit(reason: string): BadInput {
  return new BadInput(`does not fit the Avro schema: ${reason}`);
}

/** The shortest decimal that reads back as the same float: 0.1, and not 0.10000000149011612. */
function shortestDecimal(float: number): number {
  for (let digits = 1; digits <= 9 && float !== 0; digits++) {
    const short = Number(float.toPrecision(digits));
    if (Math.fround(short) === float) return short;
  }
  return float;
}
