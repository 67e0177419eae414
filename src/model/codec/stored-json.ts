import { z } from "zod";
import { type Failure, invalid } from "../failure.js";

export const groundsSchema = z.object({ reason: z.string(), details: z.unknown().optional() });

/** By format version. */
export type Schemas<T> = Readonly<Record<number, z.ZodType<T>>>;

/** Reads a small JSON object that Sluice wrote, and that states its format in `version`. */
export function parseStoredJson<T>(what: string, text: string, schemas: Schemas<T>): T | Failure {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return invalid(`${what} is not JSON.`);
  }
  const stated =
    typeof value === "object" && value !== null && "version" in value ? value.version : undefined;
  if (typeof stated !== "number") return invalid(`${what} states no format version.`);
  const schema = schemas[stated];
  if (!schema) {
    const known = Object.keys(schemas).join(" and ");
    return invalid(`${what} has format version ${stated}, and this Sluice reads ${known}. Upgrade it.`);
  }
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  return invalid(`${what} is damaged at \`${parsed.error.issues[0]?.path.join(".") ?? ""}\`.`);
}
