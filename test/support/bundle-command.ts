// Vitest's global set-up. Tests start the `sluice` command many times, and through tsx every start compiles its way
// through hundreds of files. So a run that has no `dist` to test bundles `src` once, and `spawnSluice` starts that.
import { mkdtemp, readFile, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build, type Plugin } from "esbuild";
import type { TestProject } from "vitest/node";

/** Some modules find files from their own place, such as the console's page, so each keeps its place in `src`. */
const keepModuleUrls: Plugin = {
  name: "keep-module-urls",
  setup(bundler) {
    bundler.onLoad({ filter: /\.ts$/ }, async ({ path }) => {
      const url = JSON.stringify(pathToFileURL(path).href);
      return { loader: "ts", contents: (await readFile(path, "utf8")).replaceAll("import.meta.url", url) };
    });
  },
};

export default async function bundleCommand(
  project: TestProject,
): Promise<(() => Promise<void>) | undefined> {
  if (process.env.SLUICE_TEST_BUILT) return undefined;
  const { root } = project.config;
  const folder = await mkdtemp(join(tmpdir(), "sluice-bundle-"));
  await symlink(join(root, "node_modules"), join(folder, "node_modules"));
  process.env.SLUICE_TEST_BUNDLE = join(folder, "main.mjs");

  async function bundle(): Promise<void> {
    await rm(join(folder, "main.mjs"), { force: true });
    await build({
      entryPoints: [join(root, "src/cli/main.ts")],
      outdir: folder,
      outExtension: { ".js": ".mjs" },
      bundle: true,
      splitting: true,
      packages: "external",
      format: "esm",
      platform: "node",
      target: `node${process.versions.node}`,
      plugins: [keepModuleUrls],
      // esbuild prints what is wrong. Only the tests that start the command fail for it, so the others can run in mid-change.
    }).catch(() => undefined);
  }
  await bundle();
  project.onTestsRerun(bundle);
  return () => rm(folder, { recursive: true });
}
