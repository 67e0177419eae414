import * as Bson from "../../model/codec/bson-types.js";
import { ByteWriter } from "../../model/codec/byte-writer.js";

/** Writes one element of a statement: its type byte, the given name with its terminator, and its value. */
export type Hole<T> = (out: ByteWriter, name: Buffer, input: T) => void;

export type Shape<T> = string | number | boolean | null | Hole<T> | Shape<T>[] | { [name: string]: Shape<T> };

type Step<T> = Buffer | { readonly hole: Hole<T>; readonly name: Buffer } | "open" | "close";

/** Compiles a document with holes. What has no hole is encoded once, so filling it in is mostly copying. */
export function bsonTemplate<T>(shape: { [name: string]: Shape<T> }): (out: ByteWriter, input: T) => void {
  const steps: Step<T>[] = [];
  const fixed = new ByteWriter();
  const add = (step: Step<T>): void => {
    if (fixed.length > 0) steps.push(fixed.take());
    steps.push(step);
  };
  const compile = (members: object): void => {
    const varies = hasHole(members);
    const start = varies ? (add("open"), 0) : fixed.open();
    for (const [name, value] of Object.entries(members) as [string, Shape<T>][]) {
      if (typeof value === "function") add({ hole: value, name: Buffer.from(`${name}\0`) });
      else if (typeof value !== "object" || value === null) writeScalar(fixed, name, value);
      else {
        fixed.element(Array.isArray(value) ? Bson.ARRAY : Bson.OBJECT, name);
        compile(value);
      }
    }
    if (varies) add("close");
    else fixed.close(start);
  };
  compile(shape);

  return (out, input) => {
    const starts: number[] = [];
    for (const step of steps) {
      if (step === "open") starts.push(out.open());
      else if (step === "close") out.close(starts.pop() ?? 0);
      else if (step instanceof Uint8Array) out.copy(step);
      else step.hole(out, step.name, input);
    }
  };
}

function hasHole(value: unknown): boolean {
  return (
    typeof value === "function" || (typeof value === "object" && Object.values(value ?? {}).some(hasHole))
  );
}

function writeScalar(out: ByteWriter, name: string, value: string | number | boolean | null): void {
  if (typeof value === "string") {
    out.element(Bson.STRING, name);
    out.string(value);
  } else if (typeof value === "number") {
    out.element(Bson.INT32, name);
    out.int32(value);
  } else if (typeof value === "boolean") {
    out.element(Bson.BOOLEAN, name);
    out.byte(Number(value));
  } else out.element(Bson.NULL, name);
}
