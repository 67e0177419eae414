import avro from "avsc";
import { type Failure, invalid } from "../../model/failure.js";

/** What a schema says of a type besides its encoding. */
export interface Annotation {
  /** Its `logicalType`, or the name that Kafka Connect gave it. */
  readonly name: string;
  readonly scale: number;
}

export interface AvroSchema {
  readonly root: avro.Type;
  readonly annotations: ReadonlyMap<avro.Type, Annotation>;
}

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
  const registry: Record<string, avro.Type> = {};
  try {
    const root = texts
      .map((text) => avro.Type.forSchema(withoutDefaults(text), { registry, typeHook, wrapUnions: true }))
      .at(-1);
    return root ? { root, annotations } : invalid("it is empty");
  } catch (error) {
    return invalid((error as Error).message.slice(0, 300));
  }
}

/** A record is read by its writer's schema, which needs no default. Java takes some that the library refuses. */
function withoutDefaults(text: string): avro.Schema {
  const reviver = (key: string, value: unknown): unknown => (key === "default" ? undefined : value);
  return JSON.parse(text.replace(/^\uFEFF/, ""), reviver) as avro.Schema;
}

function annotationOf(schema: unknown): Annotation | undefined {
  if (typeof schema !== "object" || schema === null) return undefined;
  const { logicalType, "connect.name": connectName, scale } = schema as Record<string, unknown>;
  const name = logicalType ?? connectName;
  return typeof name === "string" ? { name, scale: Number.isInteger(scale) ? Number(scale) : 0 } : undefined;
}
