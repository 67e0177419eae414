// The metadata field is Sluice's own on every backend, so no native command may name it or anything inside it.

import { type Failure, invalid } from "../model/failure.js";
import { quote } from "../model/quote.js";

export function isOwnPath(path: string, field: string): boolean {
  return path === field || path.startsWith(`${field}.`);
}

export function namesOwnField(field: string): Failure {
  return invalid(`The field ${quote(field)} is Sluice's own, and a command cannot name it`);
}
