import avro from "avsc";
import { type Failure, invalid } from "../../../model/failure.js";

/** What a schema says of a type besides its encoding. */
export interface Annotation {
  /** Its `logicalType`, or the name that Kafka Connect gave it. */
  readonly name: string;
  readonly scale: number;
}

export interface AvroSchema {
  readonly root: avro.Type;
  readonly annotations: ReadonlyMap<avro.Type, Annotation>;
  /** The names of fields and symbols that the library was given in another spelling, by that spelling. */
  readonly names: ReadonlyMap<string, string>;
}

const NAMING_KEYS = new Set(["name", "namespace", "type", "items", "values"]);

/** The last text is the schema. Those before it define names that it refers to. */
export function parseAvroSchema(texts: readonly string[]): AvroSchema | Failure {
  const annotations = new Map<avro.Type, Annotation>();
  const entered = new Set<unknown>();
  const typeHook = (schema: avro.Schema, options: avro.ForSchemaOptions): avro.Type | undefined => {
    const annotation = annotationOf(schema);
    if (!annotation || entered.has(schema)) return undefined;
    entered.add(schema);
    const type = avro.Type.forSchema(schema, options);
    annotations.set(type, annotation);
    return type;
  };
  const names = new Map<string, string>();
  const registry: Record<string, avro.Type> = {};
  try {
    const root = texts
      .map((text) => avro.Type.forSchema(forLibrary(text, names), { registry, typeHook, wrapUnions: true }))
      .at(-1);
    return root ? { root, annotations, names } : invalid("it is empty");
  } catch (error) {
    return invalid((error as Error).message.slice(0, 300));
  }
}

/**
 * Java and the registries take schemas that the library refuses: some defaults, and names such as `my-db` or `größe`. A
 * record is read by its writer's schema, which needs no default or alias, and such a name is respelt.
 */
function forLibrary(text: string, names: Map<string, string>): avro.Schema {
  const respell = (name: string): string => {
    const spelling = name.replace(/^\d|\W/g, (character) => `_x${character.charCodeAt(0).toString(16)}_`);
    if (spelling !== name) names.set(spelling, name);
    return spelling;
  };
  function reviver(this: unknown, key: string, value: unknown): unknown {
    if (key === "default" || key === "aliases") return undefined;
    if (typeof value === "string" && (NAMING_KEYS.has(key) || Array.isArray(this)))
      return value.split(".").map(respell).join(".");
    // A dot parts the names of a type, but in a field's name it is one more character.
    if (key === "fields" && Array.isArray(value))
      for (const field of value as { name: string }[])
        field.name = respell(
          field.name
            .split(".")
            .map((part) => names.get(part) ?? part)
            .join("."),
        );
    return value;
  }
  return JSON.parse(text.replace(/^\uFEFF/, ""), reviver) as avro.Schema;
}

function annotationOf(schema: unknown): Annotation | undefined {
  if (typeof schema !== "object" || schema === null) return undefined;
  const { logicalType, "connect.name": connectName, scale } = schema as Record<string, unknown>;
  const name = logicalType ?? connectName;
  return typeof name === "string" ? { name, scale: Number.isInteger(scale) ? Number(scale) : 0 } : undefined;
}
