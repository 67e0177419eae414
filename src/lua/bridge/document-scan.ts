import * as Bson from "../../model/bson-types.js";
import { BsonWalker, int32At, int64At, valueEnd } from "../../model/bson-walker.js";

function isNested(type: number): boolean {
  return type === Bson.OBJECT || type === Bson.ARRAY;
}

/** How many levels the object or array at `start` has, itself included. */
export function levelsOf(bytes: Buffer, start: number): number {
  let below = 0;
  for (const element = new BsonWalker(bytes, start); element.next();) {
    if (isNested(element.type)) below = Math.max(below, levelsOf(bytes, element.valueStart));
  }
  return below + 1;
}

export function collectDatetimes(bytes: Buffer, start: number, found: Set<number | bigint>): void {
  for (const element = new BsonWalker(bytes, start); element.next();) {
    if (element.type === Bson.DATETIME) found.add(int64At(bytes, element.valueStart));
    else if (isNested(element.type)) collectDatetimes(bytes, element.valueStart, found);
  }
}

/** The path of the first integer that needs more than 32 bits, those inside a timestamp or a scope included. */
export function findWideInteger(bytes: Buffer, start = 0): string | undefined {
  for (const element = new BsonWalker(bytes, start); element.next();) {
    const { type, valueStart } = element;
    if (type === Bson.INT64) {
      const value = int64At(bytes, valueStart);
      if (value < -(2 ** 31) || value >= 2 ** 31) return element.name();
    } else if (type === Bson.TIMESTAMP) {
      if ((int32At(bytes, valueStart) | int32At(bytes, valueStart + 4)) < 0) return element.name();
    } else if (isNested(type) || type === Bson.CODE_WITH_SCOPE) {
      const path = findWideInteger(
        bytes,
        isNested(type) ? valueStart : valueEnd(bytes, Bson.STRING, valueStart + 4),
      );
      if (path !== undefined) return `${element.name()}.${path}`;
    }
  }
  return undefined;
}
