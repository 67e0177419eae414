import { createHash } from "node:crypto";
import { unlinked } from "../../lua/library/linking.js";
import type { Operation, Program } from "../../model/operation.js";

/** Covers what the operations do, so that a resend need not be spelt or encoded as the first try was. */
export function batchHash(operations: readonly Operation[]): string {
  const hash = createHash("sha256");
  let program: Program | undefined;
  for (const operation of operations) {
    const changed = operation.action === "merge" && operation.program.source !== program?.source;
    if (changed) program = operation.program;
    const text = changed ? JSON.stringify(unlinked(operation.program.source)) : "";
    hash.update(`${operation.action} ${operation.address.uri} ${text}\n`);
    if (operation.action !== "delete") hash.update(operation.document);
  }
  return hash.digest("base64url").slice(0, 22);
}
