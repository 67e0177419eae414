import * as Lua from "../engines/engine.js";
import { decimalText } from "./decimal.js";
import { addToSketch, countSketch, EMPTY_SKETCH, mergeSketches } from "./sketch.js";
import type { Functions } from "./value-functions.js";
import type { Values } from "./values.js";

const TEXT_TAG = Buffer.from("s");

export function distinctFunctions(values: Values, willRead: (bytes: number) => void): Functions {
  const { lua } = values;

  /** Lua's own bytes, valid until something is pushed. */
  function bytesAt(index: number): Buffer {
    const { bytes, start, end } = lua.toBytes(index);
    willRead(end - start);
    return bytes.subarray(start, end);
  }

  function sketchAt(index: number): Buffer {
    if (lua.type(index) === Lua.STRING) return bytesAt(index);
    if (values.isAbsent(index) || values.isNull(index)) return EMPTY_SKETCH;
    throw values.wrong(index, "the sketch", "nil or what sluice.distinct gave");
  }

  /** What is hashed. Equal numbers agree whatever their type, and an id agrees with its text in a JSON Store. */
  function identityAt(index: number): Buffer | string {
    const type = lua.type(index);
    if (type === Lua.STRING) return Buffer.concat([TEXT_TAG, bytesAt(index)]);
    if (type === Lua.BOOLEAN) return `b${lua.toBoolean(index)}`;
    if (type === Lua.NUMBER || (type === Lua.TABLE && values.decimalIn(index) !== undefined)) {
      const decimal = values.decimal(index, "the value");
      return `n${decimal.places === 0 ? decimal.units : decimalText(decimal).replace(/\.?0*$/, "")}`;
    }
    const typed = type === Lua.TABLE ? values.typedTextIn(index) : undefined;
    if (typed === undefined)
      throw values.wrong(index, "the value", "a string, number, boolean, decimal or id");
    return `s${typed.text}`;
  }

  function push(sketch: Buffer): number {
    lua.pushBytes(sketch, 0, sketch.length);
    return 1;
  }

  return {
    "sluice.distinct.add": () => {
      const value = identityAt(2);
      const sketch = sketchAt(1);
      const added = addToSketch(sketch, value);
      if (added !== sketch) return push(added);
      lua.pushCopy(1);
      return 1;
    },
    "sluice.distinct.merge": () => push(mergeSketches(sketchAt(1), sketchAt(2))),
    "sluice.distinct.count": () => values.pushInteger(countSketch(sketchAt(1))),
  };
}
