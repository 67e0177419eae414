import { randomBytes } from "node:crypto";

/** A name that is valid for a database, an index, a topic and a group, and that no other run uses. */
export function uniqueName(prefix: string): string {
  return `${prefix}-${randomBytes(6).toString("hex")}`;
}
