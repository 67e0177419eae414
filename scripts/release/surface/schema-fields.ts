import { z } from "zod";

export type Schema = z.core.JSONSchema.JSONSchema;

function branchesOf(schema: Schema): Schema[] {
  return [
    schema,
    ...[schema.anyOf, schema.oneOf, schema.allOf].flatMap((list) => list?.flatMap(branchesOf) ?? []),
  ];
}

function childrenOf(schema: Schema, path: string): [path: string, child: Schema][] {
  const children = [
    ...Object.entries(schema.properties ?? {}).map(([name, child]) => [`${path}.${name}`, child]),
    [`${path}.*`, schema.additionalProperties],
    [`${path}[]`, schema.items],
  ] as [string, unknown][];
  return children.filter(
    (entry): entry is [string, Schema] =>
      typeof entry[1] === "object" && Object.keys(entry[1] ?? {}).length > 0,
  );
}

/** A line for each field, as `path.field`, and for each value that one is limited to, as `path.field = value`. */
export function fieldsOf(schema: Schema, path: string): string[] {
  const lines = branchesOf(schema).flatMap((branch) => [
    ...(branch.enum ?? ("const" in branch ? [branch.const] : [])).map(
      (value) => `${path} = ${String(value)}`,
    ),
    ...childrenOf(branch, path).flatMap(([inner, child]) => fieldsOf(child, inner)),
  ]);
  return [...new Set([path, ...lines])];
}

/** The fields that their object must have. Of a union, those that every branch demands. */
export function requiredOf(schema: Schema, path: string): string[] {
  const [first = [], ...others] = (schema.anyOf ?? schema.oneOf ?? []).map((branch) =>
    requiredOf(branch, path),
  );
  return [
    ...(schema.required ?? []).map((name) => `${path}.${name}`),
    ...childrenOf(schema, path).flatMap(([inner, child]) => requiredOf(child, inner)),
    ...first.filter((field) => others.every((fields) => fields.includes(field))),
  ];
}

export function configKeys(configSchema: z.ZodType): string[] {
  return fieldsOf(z.toJSONSchema(configSchema, { io: "input", unrepresentable: "any" }), "config").sort();
}
