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

export function collectDatetimes(bytes: Buffer, start: number, found: Set<number | bigint>): void {
  for (const element = new BsonWalker(bytes, start); element.next();) {
    if (element.type === Bson.DATETIME) found.add(int64At(bytes, element.valueStart));
    else if (isNested(element.type)) collectDatetimes(bytes, element.valueStart, found);
  }
}
