import { BSON, Int32 } from "mongodb";
import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker, int32At } from "../../model/codec/bson-walker.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";
import { reused } from "../../model/codec/reused.js";

/** A document that the driver can send, with its types and its order. An object would move a key such as `"1"` to the front. */
export type Tree = Map<string, unknown>;

const scratch = reused(new ByteWriter());

export function treeOf(bytes: Buffer, start = 0): Tree {
  const members: Tree = new Map();
  for (const element = new BsonWalker(bytes, start); element.next();)
    members.set(element.name(), valueOf(element));
  return members;
}

export function isTree(value: unknown): value is Tree {
  return value instanceof Map;
}

/** For the parts of a command that Sluice writes, whose names are no numbers. */
export function tree(members: Record<string, unknown>): Tree {
  return new Map(Object.entries(members));
}

export function bytesOfTree(members: Tree): Buffer {
  const bytes = BSON.serialize(members);
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Whether any name or string in the value, at any depth, passes the test. */
export function mentions(value: unknown, test: (text: string) => boolean): boolean {
  if (typeof value === "string") return test(value);
  if (Array.isArray(value)) return value.some((item) => mentions(item, test));
  return isTree(value) && [...value].some(([name, item]) => test(name) || mentions(item, test));
}

function valueOf(element: BsonWalker): unknown {
  const { bytes, type, valueStart } = element;
  switch (type) {
    case Bson.OBJECT:
      return treeOf(bytes, valueStart);
    case Bson.ARRAY:
      return [...treeOf(bytes, valueStart).values()];
    case Bson.STRING:
      return element.string();
    case Bson.INT32:
      return new Int32(int32At(bytes, valueStart));
    default: {
      const start = scratch.open();
      scratch.element(type, "value");
      scratch.copy(element.value());
      scratch.close(start);
      return BSON.deserialize(scratch.take(), { promoteValues: false, bsonRegExp: true }).value;
    }
  }
}
