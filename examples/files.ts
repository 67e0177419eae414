import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** The examples of docs/cookbook.md. Each is a folder beside this file. */
export const EXAMPLES = ["orders", "transfers", "sessions", "join"] as const;

export const folderOf = (example: string): string => fileURLToPath(new URL(example, import.meta.url));

export const fileOf = (example: string, path: string): string =>
  readFileSync(join(folderOf(example), path), "utf8");

/** The text of each program, by its path from the example's folder. */
export function programsOf(example: string): Record<string, string> {
  const paths = readdirSync(join(folderOf(example), "programs")).map((name) => `programs/${name}`);
  return Object.fromEntries(paths.map((path) => [path, fileOf(example, path)]));
}
