import { randomBytes } from "node:crypto";

/** Makes row versions that never repeat: a count, after a prefix that no other process has. */
export function rowVersions(): () => string {
  const prefix = randomBytes(12).toString("base64url");
  let count = 0;
  return () => prefix + (count++).toString(36);
}
