import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { serve } from "../http/harness.js";
import { LOGGED } from "./served.js";

const root = fileURLToPath(new URL("../..", import.meta.url));
const entry = join(root, "src/client/index.ts");

test("the manual's examples print what they say, and the process then ends by itself", async () => {
  const { url } = await serve(LOGGED);
  const manual = await readFile(join(root, "docs/client.md"), "utf8");
  const code = [...manual.matchAll(/```js\n(.*?)```/gs)].map(([, block]) => block).join("");
  const script = code
    .replaceAll('"sluice"', JSON.stringify(pathToFileURL(entry)))
    .replace("http://127.0.0.1:8080", url);
  const args = ["--import", "tsx", "--input-type=module", "--eval", script];
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    cwd: root,
    env: { ...process.env, FORCE_COLOR: "0" },
  });
  expect(stdout.trim().split("\n")).toEqual([...code.matchAll(/; \/\/ (.*)/g)].map(([, printed]) => printed));
});

test("the entry point reaches only the client, the model and the bson library", async () => {
  const files = new Set([entry]);
  const packages = new Set<string>();
  for (const file of files) {
    for (const [, name] of (await readFile(file, "utf8")).matchAll(/ from "([^"]+)";/g)) {
      if (name.startsWith(".")) files.add(join(dirname(file), name.replace(/\.js$/, ".ts")));
      else if (!name.startsWith("node:")) packages.add(name);
    }
  }
  expect(new Set([...files].map(dirname))).toEqual(
    new Set(["client", "model", "model/codec", "model/wire"].map((folder) => join(root, "src", folder))),
  );
  expect([...packages]).toEqual(["bson"]);
});
