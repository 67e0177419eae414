import { hash } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { basename, extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { addressChart } from "../../actors/address/address-chart.js";
import { Encoded } from "../message.js";
import { outlineOf } from "./chart-outline.js";

const PAGE_FOLDER = fileURLToPath(new URL("../../console", import.meta.url));

const MEDIA_TYPES: Readonly<Record<string, string>> = {
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};

export interface ConsoleFiles {
  readonly page: Encoded;
  /** By name. A request picks from these, and so never names a path on disk. */
  readonly assets: ReadonlyMap<string, Encoded>;
}

let loaded: Promise<ConsoleFiles> | undefined;

/** Read when the console is first opened. */
export function consoleFiles(): Promise<ConsoleFiles> {
  return (loaded ??= load().catch((error: unknown) => {
    loaded = undefined;
    throw error;
  }));
}

async function load(): Promise<ConsoleFiles> {
  const page = await readFile(join(PAGE_FOLDER, "index.html"), "utf8");
  const headers = {
    "content-security-policy": policyFor(page),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-cache",
  };
  const chart = JSON.stringify(outlineOf(addressChart));
  const assets = new Map<string, Encoded>([
    ["address-chart.json", new Encoded(chart, undefined, 200, headers)],
  ]);
  const own = (await readdir(PAGE_FOLDER)).map((name) => join(PAGE_FOLDER, name));
  for (const file of [...own, ...libraryFiles()]) {
    const type = MEDIA_TYPES[extname(file)];
    if (type) assets.set(basename(file), new Encoded(await readFile(file), type, 200, headers));
  }
  return { page: new Encoded(page, "text/html; charset=utf-8", 200, headers), assets };
}

function libraryFiles(): string[] {
  const require = createRequire(import.meta.url);
  return [
    require.resolve("uplot/dist/uPlot.esm.js"),
    require.resolve("uplot/dist/uPlot.min.css"),
    join(require.resolve("@dagrejs/dagre"), "../dagre.esm.js"),
    // Node resolves to a variant for servers, one folder below the browser's file.
    join(require.resolve("lit-html"), "../../lit-html.js"),
  ];
}

/** The import map is the only inline script, and lit-html's own templates the only text that may become markup. */
function policyFor(page: string): string {
  const importMap = /<script type="importmap">([^<]*)</.exec(page.replaceAll("\r\n", "\n"))?.[1] ?? "";
  return [
    "default-src 'none'",
    `script-src 'self' 'sha256-${hash("sha256", importMap, "base64")}'`,
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types lit-html",
  ].join("; ");
}
