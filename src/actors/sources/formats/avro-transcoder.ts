import { isUtf8 } from "node:buffer";
import avro from "avsc";
import { BadInput, tooBig, tooDeep } from "../../../model/codec/bad-input.js";
import * as Bson from "../../../model/codec/bson-types.js";
import type { ByteWriter } from "../../../model/codec/byte-writer.js";
import { Failure } from "../../../model/failure.js";
import { type Annotation, type AvroSchema, parseAvroSchema } from "./avro-schema.js";
import { type ReadRules, type Value, writtenValue } from "./format.js";
import {
  shortestDecimal,
  TIME_TYPES,
  uuidText,
  VARIABLE_DECIMAL,
  writeBytes,
  writeDecimal,
  writeDouble,
  writeText,
  writeTime,
  writeZonedTimestamp,
  ZONED_TIMESTAMPS,
} from "./logical-types.js";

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

/** Reads bare Avro. The last text is the schema, and those before it define names that it refers to. */
export function avroReader(
  texts: readonly string[],
): ((bytes: Buffer, rules: ReadRules) => Value | Failure) | Failure {
  const schema = parseAvroSchema(texts);
  if (schema instanceof Failure) return schema;
  return (bytes, rules) => writtenValue((out) => new Transcoding(out, schema, bytes, rules).whole());
}

/**
 * The library reads the scalars, and this walks the containers. The library's own walk believes any count in a
 * damaged record, for minutes on end, and its objects reorder a map's keys.
 */
class Transcoding {
  readonly #out: ByteWriter;
  readonly #schema: AvroSchema;
  readonly #bytes: Buffer;
  readonly #rules: ReadRules;
  #at = 0;

  constructor(out: ByteWriter, schema: AvroSchema, bytes: Buffer, rules: ReadRules) {
    this.#out = out;
    this.#schema = schema;
    this.#bytes = bytes;
    this.#rules = rules;
  }

  whole(): number {
    const type = this.#value(this.#schema.root, 1);
    if (this.#at < this.#bytes.length) throw misfit(`${this.#bytes.length - this.#at} bytes are left over`);
    return type;
  }

  #member(name: string, type: avro.Type, depth: number): void {
    if (this.#out.length > this.#rules.maxBytes) throw tooBig(this.#rules.maxBytes);
    const typeAt = this.#out.length;
    this.#out.element(0, name);
    try {
      const written = this.#value(type, depth + 1);
      this.#out.bytes[typeAt] = written;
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
        this.#out.byte(Number(this.#read<boolean>(type)));
        return Bson.BOOLEAN;
      case "int":
      case "long":
        return this.#integer(type.typeName, annotation);
      case "float":
        return writeDouble(this.#out, shortestDecimal(this.#read<number>(type)), this.#rules);
      case "double":
        return writeDouble(this.#out, this.#read<number>(type), this.#rules);
      case "string":
        return annotation && ZONED_TIMESTAMPS.has(annotation.name)
          ? writeZonedTimestamp(this.#out, this.#text(), this.#rules)
          : writeText(this.#out, this.#text());
      case "enum":
        return writeText(this.#out, this.#named(this.#choice((type as avro.types.EnumType).symbols)));
      case "array":
        return this.#placeholder(type as avro.types.ArrayType) ?? this.#container(type, depth);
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
    const start = this.#out.open();
    if (type instanceof avro.types.RecordType) {
      for (const field of type.fields) this.#member(this.#named(field.name), field.type, depth);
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
    this.#out.close(start);
    return type instanceof avro.types.ArrayType ? Bson.ARRAY : Bson.OBJECT;
  }

  /** Debezium spells its placeholder as an array of its bytes, which must be seen before they are taken for dates. */
  #placeholder({ itemsType }: avro.types.ArrayType): number | undefined {
    const { placeholder } = this.#rules;
    if (!placeholder) return undefined;
    const start = this.#at;
    const isByte = (_: number, index: number): boolean => {
      const { typeName } =
        itemsType instanceof avro.types.WrappedUnionType ? this.#choice(itemsType.types) : itemsType;
      const isInteger = typeName === "int" || typeName === "long";
      return isInteger && this.#read<bigint>(LONG) === BigInt(placeholder.readInt8(index));
    };
    if (this.#int() === placeholder.length && placeholder.every(isByte) && this.#int() === 0)
      return writeText(this.#out, placeholder.toString());
    this.#at = start;
    return undefined;
  }

  #named(spelling: string): string {
    return this.#schema.names.get(spelling) ?? spelling;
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
    if (time) return writeTime(this.#out, time, BigInt(value), this.#rules);
    if (typeof value === "number") this.#out.int32(value);
    else this.#out.int64(value);
    return typeof value === "number" ? Bson.INT32 : Bson.INT64;
  }

  #binary(bytes: Buffer, annotation: Annotation | undefined): number {
    const { dialect } = this.#rules;
    if (annotation?.name === "decimal") return writeDecimal(this.#out, bytes, annotation.scale, this.#rules);
    if (annotation?.name === "uuid" && bytes.length === 16) return writeText(this.#out, uuidText(bytes));
    if (annotation?.name !== "duration" || bytes.length !== 12) return writeBytes(this.#out, bytes, dialect);
    const start = this.#out.open();
    for (const [index, name] of ["months", "days", "milliseconds"].entries()) {
      this.#out.element(Bson.INT64, name);
      this.#out.int64(bytes.readUInt32LE(index * 4));
    }
    this.#out.close(start);
    return Bson.OBJECT;
  }

  #binaryDecimal(scale: number): number {
    return writeDecimal(this.#out, this.#read<Buffer>(BYTES), scale, this.#rules, "variable");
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
