// Vitest's global set-up. Tests start the `sluice` command many times, so a run that has no `dist` to test bundles
// `src` once, and `spawnSluice` starts that.
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestProject } from "vitest/node";
import { bundle } from "../../scripts/bundle.js";

export default async function bundleCommand(project: TestProject): Promise<(() => void) | undefined> {
  if (process.env.SLUICE_TEST_BUILT) return undefined;
  const folder = mkdtempSync(join(tmpdir(), "sluice-bundle-"));
  const remove = () => rmSync(folder, { recursive: true });
  process.env.SLUICE_TEST_BUNDLE = join(folder, "main.mjs");

  async function renew(): Promise<void> {
    remove();
    mkdirSync(folder);
    // esbuild prints what is wrong. Only the tests that start the command then fail, so the others can run in mid-change.
    await bundle({ entry: "src/cli/main.ts", folder }).catch(() => undefined);
  }
  await renew();
  project.onTestsRerun(renew);
  return remove;
}
