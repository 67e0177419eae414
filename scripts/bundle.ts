import { readFile, symlink } from "node:fs/promises";
import { join, relative } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { build } from "esbuild";

const ROOT = fileURLToPath(new URL("..", import.meta.url));

export interface BundleOptions {
  /** The program's first file, from the root of the repository. */
  readonly entry: string;
  /** An empty folder. The program becomes `main.mjs` in it. */
  readonly folder: string;
  /** Changes the text of a source file on its way into the bundle. */
  readonly edit?: (file: string, text: string) => string;
}

/**
 * Compiles one of our programs so that it starts quickly: through tsx, each start works through hundreds of files.
 * Dependencies stay outside the bundle and load as they do in production.
 */
export async function bundle({ entry, folder, edit = (_, text) => text }: BundleOptions): Promise<string> {
  async function load({ path }: { path: string }) {
    const text = edit(relative(ROOT, path), await readFile(path, "utf8"));
    // Some modules find files from their own place, such as the console's page, so each keeps its address.
    const contents = text.replaceAll("import.meta.url", JSON.stringify(pathToFileURL(path).href));
    return { loader: "ts" as const, contents };
  }
  await symlink(join(ROOT, "node_modules"), join(folder, "node_modules"));
  await build({
    entryPoints: { main: join(ROOT, entry) },
    outdir: folder,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    packages: "external",
    format: "esm",
    platform: "node",
    target: `node${process.versions.node}`,
    plugins: [{ name: "sources", setup: (bundler) => bundler.onLoad({ filter: /\.ts$/ }, load) }],
  });
  return join(folder, "main.mjs");
}
