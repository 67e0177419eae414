// Which tests `npm run test:quick` runs. There is no list: a test file is quick unless it needs a real server or starts
// the `sluice` command, and both of those show in what it imports.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

const SLOW_IMPORTS = ["test/support/servers.ts", "scripts/servers/sluice.ts"];
const RELATIVE_IMPORT = /^(?:import|export) (?!type )[^;]*?"(\.\.?\/[^"]+)\.js";/gm;

/** The test files under `root` that reach neither of the slow imports, directly or through a fixture. */
export function quickTests(root: string): string[] {
  function isSlow(file: string, seen: Set<string>): boolean {
    if (SLOW_IMPORTS.includes(file)) return true;
    if (!file.startsWith("test/") || seen.has(file)) return false;
    seen.add(file);
    return [...readFileSync(join(root, file), "utf8").matchAll(RELATIVE_IMPORT)].some(([, path]) =>
      isSlow(join(dirname(file), `${path}.ts`), seen),
    );
  }
  return readdirSync(join(root, "test"), { recursive: true, encoding: "utf8" })
    .map((name) => join("test", name))
    .filter((file) => file.endsWith(".test.ts") && !isSlow(file, new Set()));
}
