import { quote } from "../../model/quote.js";
import { CommandError } from "../command-error.js";

/** Makes a JSON object of a record's values, which are JSON. An undefined one is left out. */
export type Shape = (values: readonly (string | undefined)[]) => string;

/** A column's index, or the fields of an inner object. */
type Node = number | Map<string, Node>;
type Writer = (values: readonly (string | undefined)[]) => string | undefined;

/** No Store takes a deeper document by default. */
const MAX_LEVELS = 100;

/** The fields that a name such as `addr.city` leads through. `No.` is only a name. */
export function stepsOf(name: string): string[] {
  const steps = name.split(".");
  return steps.includes("") || steps.length > MAX_LEVELS ? [name] : steps;
}

export function shapeOf(names: readonly string[], nests: boolean): Shape {
  const root = new Map<string, Node>();
  names.forEach((name, column) => {
    const steps = nests ? stepsOf(name) : [name];
    let fields = root;
    for (const [level, step] of steps.entries()) {
      const isLast = level === steps.length - 1;
      const held = fields.get(step);
      if (held !== undefined && (isLast || typeof held === "number")) {
        const outer = quote(steps.slice(0, level + 1).join("."));
        throw new CommandError(
          `The columns cannot be nested: ${outer} is a column, and also holds others. Rename it.`,
        );
      }
      const node = held ?? (isLast ? column : new Map<string, Node>());
      fields.set(step, node);
      if (typeof node !== "number") fields = node;
    }
  });
  const write = objectWriter(root);
  return (values) => write(values) ?? "{}";
}

function writerOf(node: Node): Writer {
  if (typeof node === "number") return (values) => values[node];
  const isArray = [...node.keys()].every((name, index) => name === String(index));
  return isArray ? arrayWriter([...node.values()].map(writerOf)) : objectWriter(node);
}

function objectWriter(fields: ReadonlyMap<string, Node>): Writer {
  const members = Array.from(fields, ([name, node]) => ({
    prefix: Buffer.from(`${JSON.stringify(name)}:`).toString("latin1"),
    write: writerOf(node),
  }));
  return (values) => {
    let json = "";
    for (const { prefix, write } of members) {
      const value = write(values);
      if (value !== undefined) json += `${json === "" ? "" : ","}${prefix}${value}`;
    }
    return json === "" ? undefined : `{${json}}`;
  };
}

/** An empty cell before a full one is a null, so that each item keeps its index. */
function arrayWriter(writers: readonly Writer[]): Writer {
  return (values) => {
    const items = writers.map((write) => write(values));
    const length = items.findLastIndex((item) => item !== undefined) + 1;
    if (length === 0) return undefined;
    return `[${items
      .slice(0, length)
      .map((item) => item ?? "null")
      .join()}]`;
  };
}
