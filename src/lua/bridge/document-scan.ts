import * as Bson from "../../model/codec/bson-types.js";
import { BsonWalker, int64At } from "../../model/codec/bson-walker.js";

export function isNested(type: number): boolean {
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

/** The values of one 64-bit type, at every level. */
export function collectValues(bytes: Buffer, start: number, type: number, found: Set<number | bigint>): void {
  for (const element = new BsonWalker(bytes, start); element.next();) {
    if (element.type === type) found.add(int64At(bytes, element.valueStart));
    else if (isNested(element.type)) collectValues(bytes, element.valueStart, type, found);
  }
}
