import { createHash } from "node:crypto";
import { unlinked } from "../../lua/library/linking.js";
import type { CompletionMode, Operation, Program, Transaction } from "../../model/operation.js";

const LENGTH = 22;

/**
 * Tells one request from another by what it asks of a Store, so a gateway's or a transport's framing does not count.
 * A configured program counts by its name alone: the request is still the same after the program was edited.
 * For the same reason, no library counts.
 */
export function fingerprintOf(
  mode: CompletionMode,
  transaction: Transaction | undefined,
  operations: readonly Operation[],
  isConfigured: (program: Program) => boolean,
): string {
  const digest = createHash("sha256");
  const programs = new Set<Program>();
  let text = JSON.stringify([mode, transaction?.source, transaction?.txid.toString(), transaction?.mode]);
  const documents: Buffer[] = [];
  for (const operation of operations) {
    text += `\n${operation.action} ${operation.address.uri} ${operation.returnDocument}`;
    if (operation.action !== "delete") documents.push(operation.document);
    if (operation.action !== "merge") continue;
    const { program } = operation;
    text += ` ${program.name.length} ${program.name}`;
    if (programs.has(program)) continue;
    programs.add(program);
    if (!isConfigured(program)) text += JSON.stringify(unlinked(program.source));
  }
  // Each document begins with its length, so no two lists of them give the same bytes.
  digest.update(`${text.length} ${text}`);
  for (const document of documents) digest.update(document);
  return digest.digest("base64url").slice(0, LENGTH);
}
