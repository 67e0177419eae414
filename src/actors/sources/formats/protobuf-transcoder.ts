// The library decodes a message, and this writes it as BSON, by its fields' declared types. A field that proto3 leaves
// off the wire for being zero is written as zero; one that can be told to be unset is left out.

import protobuf from "protobufjs";
import { BadInput, tooBig, tooDeep } from "../../../model/codec/bad-input.js";
import * as Bson from "../../../model/codec/bson-types.js";
import type { ByteWriter } from "../../../model/codec/byte-writer.js";
import type { Failure } from "../../../model/failure.js";
import { type ReadRules, type Value, writtenValue } from "./format.js";
import {
  NANO_TIMESTAMP,
  shortestDecimal,
  writeBytes,
  writeDecimal,
  writeDecimalText,
  writeDouble,
  writeText,
  writeTime,
} from "./logical-types.js";

type Message = Readonly<Record<string, unknown>>;

const WRAPPER = /^\.google\.protobuf\.((Double|Float|U?Int(32|64)|Bool|String|Bytes|List)Value|Struct)$/;
const UNKNOWN_FIELDS =
  "A Protobuf record has fields that its schema lacks, and they are not stored. Check `schema` and `message`.";

export function transcodeProtobuf(type: protobuf.Type, bytes: Buffer, rules: ReadRules): Value | Failure {
  return writtenValue((out) => new Transcoding(out, rules).message(type, decode(type, bytes), 1));
}

function decode(type: protobuf.Type, bytes: Uint8Array): Message {
  const reader = protobuf.Reader.create(bytes);
  reader.discardUnknown = false;
  try {
    return type.decode(reader);
  } catch (error) {
    throw new BadInput(`does not fit the message ${type.name}: ${(error as Error).message.slice(0, 200)}`);
  }
}

class Transcoding {
  readonly #out: ByteWriter;
  readonly #rules: ReadRules;

  constructor(out: ByteWriter, rules: ReadRules) {
    this.#out = out;
    this.#rules = rules;
  }

  /** Each of these methods writes one value, and gives its BSON type. */
  message(type: protobuf.Type, message: Message, depth: number): number {
    if (message.$unknowns) this.#rules.warn?.(UNKNOWN_FIELDS);
    return (
      this.#wellKnown(type, message, depth) ??
      this.#container(Bson.OBJECT, depth, () => this.#fields(type, message, depth))
    );
  }

  #fields(type: protobuf.Type, message: Message, depth: number): void {
    for (const field of type.fieldsArray) {
      if (field.hasPresence && !Object.hasOwn(message, field.name)) continue;
      if (field.resolvedType instanceof protobuf.Type && message[field.name] === null) continue;
      this.#member(field.name, () => this.#field(field, message[field.name], depth + 1));
    }
  }

  #field(field: protobuf.Field, value: unknown, depth: number): number {
    if (field instanceof protobuf.MapField) {
      // The library spells a 64-bit key as its eight bytes.
      const nameOf = (key: string): string =>
        field.keyType.endsWith("64")
          ? String(
              bigintOf(protobuf.util.longFromHash(key, /^(uint|fixed)/.test(field.keyType)) as protobuf.Long),
            )
          : key;
      const entries = Object.entries(value as Message).map(([key, item]) => [nameOf(key), item] as const);
      return this.#map(field, entries, depth);
    }
    if (!field.repeated) return this.#single(field, value, depth);
    const { resolvedType: entry } = field;
    // A registry may hold a map as the list of entries that it is on the wire.
    if (entry instanceof protobuf.Type && entry.getOption("map_entry") && entry.fields.value) {
      const entries = new Map((value as Message[]).map((pair) => [String(pair.key), pair.value]));
      return this.#map(entry.fields.value, entries, depth);
    }
    return this.#container(Bson.ARRAY, depth, () => {
      for (const [index, item] of (value as unknown[]).entries())
        this.#member(String(index), () => this.#single(field, item, depth + 1));
    });
  }

  #map(values: protobuf.FieldBase, entries: Iterable<readonly [string, unknown]>, depth: number): number {
    return this.#container(Bson.OBJECT, depth, () => {
      for (const [name, value] of entries) {
        if (this.#rules.dialect === "bson" && name.includes("\0"))
          throw new BadInput("has U+0000 in a key, which BSON cannot hold");
        this.#member(name, () => this.#single(values, value, depth + 1));
      }
    });
  }

  #single({ type, resolvedType }: protobuf.FieldBase, value: unknown, depth: number): number {
    const [out, rules] = [this.#out, this.#rules];
    if (resolvedType instanceof protobuf.Type)
      return this.message(resolvedType, (value ?? resolvedType.create()) as Message, depth);
    if (resolvedType?.fullName === ".google.protobuf.NullValue") return Bson.NULL;
    // A number that the enum has no name for stays a number.
    const name = resolvedType?.valuesById[value as number];
    if (name !== undefined) return writeText(out, name);
    switch (type) {
      case "string":
        return writeText(out, value as string);
      case "bytes":
        return writeBytes(out, Buffer.from(value as Uint8Array), rules.dialect);
      case "bool":
        out.byte(Number(value));
        return Bson.BOOLEAN;
      case "double":
        return writeDouble(out, value as number, rules);
      case "float":
        return writeDouble(out, shortestDecimal(value as number), rules);
      case "uint32":
      case "fixed32":
        out.int64(value as number);
        return Bson.INT64;
      default:
        if (typeof value !== "number") return this.#long(value as protobuf.Long);
        out.int32(value);
        return Bson.INT32;
    }
  }

  #long(value: protobuf.Long): number {
    if (value.unsigned && value.high < 0)
      return writeDecimalText(this.#out, String(bigintOf(value)), this.#rules.dialect);
    this.#out.int32(value.low);
    this.#out.int32(value.high);
    return Bson.INT64;
  }

  #wellKnown(type: protobuf.Type, message: Message, depth: number): number | undefined {
    const [out, rules] = [this.#out, this.#rules];
    switch (type.fullName) {
      case ".google.protobuf.Timestamp":
        return writeTime(out, NANO_TIMESTAMP, nanosecondsOf(message), rules);
      case ".google.protobuf.Duration":
        return writeText(out, durationText(nanosecondsOf(message)));
      case ".google.protobuf.FieldMask":
        return writeText(out, (message.paths as string[]).join(","));
      case ".google.protobuf.Value": {
        const chosen = type.fieldsArray.find(({ name }) => Object.hasOwn(message, name));
        return chosen ? this.#single(chosen, message[chosen.name], depth) : Bson.NULL;
      }
      case ".google.protobuf.Any":
        return this.#any(type.root, message, depth);
      case ".confluent.type.Decimal":
        return writeDecimal(out, Buffer.from(message.value as Uint8Array), message.scale as number, rules);
      default: {
        const [only] = type.fieldsArray;
        return only && WRAPPER.test(type.fullName) ? this.#field(only, message[only.name], depth) : undefined;
      }
    }
  }

  /** Undefined when the schema lacks the packed type, which then stays its URL and bytes. */
  #any(root: protobuf.Root, any: Message, depth: number): number | undefined {
    const url = any.type_url as string;
    const name = url.slice(url.lastIndexOf("/") + 1);
    const type = /^\w[\w.]*$/.test(name) ? root.lookup(`.${name}`, [protobuf.Type]) : null;
    if (!(type instanceof protobuf.Type)) return undefined;
    return this.#container(Bson.OBJECT, depth, () => {
      const packed = decode(type, Buffer.from(any.value as Uint8Array));
      this.#member("@type", () => writeText(this.#out, url));
      if (name.startsWith("google.protobuf."))
        this.#member("value", () => this.message(type, packed, depth + 1));
      else this.#fields(type, packed, depth);
    });
  }

  #container(type: number, depth: number, writeMembers: () => void): number {
    if (depth > this.#rules.maxDepth) throw tooDeep(this.#rules.maxDepth);
    const start = this.#out.open();
    writeMembers();
    this.#out.close(start);
    return type;
  }

  #member(name: string, write: () => number): void {
    const out = this.#out;
    if (out.length > this.#rules.maxBytes) throw tooBig(this.#rules.maxBytes);
    const typeAt = out.length;
    out.element(0, name);
    try {
      const written = write();
      out.bytes[typeAt] = written;
    } catch (error) {
      throw BadInput.within(error, name);
    }
  }
}

function bigintOf({ low, high, unsigned }: protobuf.Long): bigint {
  return (BigInt(unsigned ? high >>> 0 : high) << 32n) + BigInt(low >>> 0);
}

function nanosecondsOf({ seconds, nanos }: Message): bigint {
  return bigintOf(seconds as protobuf.Long) * 1_000_000_000n + BigInt(nanos as number);
}

/** As Protobuf's JSON has it: `-1.500s`. */
function durationText(nanoseconds: bigint): string {
  const digits = String(nanoseconds < 0n ? -nanoseconds : nanoseconds).padStart(10, "0");
  const fraction = digits.slice(-9).replace(/(000)+$/, "");
  return `${nanoseconds < 0n ? "-" : ""}${digits.slice(0, -9)}${fraction && "."}${fraction}s`;
}
