import { hash } from "node:crypto";

/** A short name for a list of names. It is stored in row keys and receipts, so it must never change. */
export function digestOf(parts: readonly (string | number)[], length: number): string {
  return hash("sha256", JSON.stringify(parts), "base64url").slice(0, length);
}
