import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { parseConfig } from "../../src/config/load.js";
import { startSluice } from "../support/sluice-process.js";

const readme = readFileSync("README.md", "utf8");
const blocks = (language) =>
  [...readme.matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\`$`, "gm"))].map(([, text]) => text);

test("the README's curl commands give the answers that it shows, in one commit", async () => {
  const sluice = await startSluice({});
  onTestFinished(() => sluice.stop());
  const steps = [...blocks("sh")[1].matchAll(/(curl [^]*?)\n# (.*)/g)];
  expect(steps).toHaveLength(2);
  for (const [, command, answer] of steps) {
    const local = command.replace("http://127.0.0.1:8080", sluice.url);
    expect((await promisify(execFile)("sh", ["-c", local], { env: { PATH: process.env.PATH } })).stdout).toBe(
      answer,
    );
  }
  expect((await sluice.get("/v1/actors")).body.actors).toMatchObject([{ operations: 2, commits: 1 }]);
});

test("the README's configuration is valid", () => {
  expect(Object.keys(parseConfig(blocks("yaml")[0], "sluice.yaml", {}).stores)).toEqual(["primary"]);
});

test("every link between the pages leads to a file", () => {
  const pages = [
    "README.md",
    ...readdirSync("docs")
      .filter((name) => name.endsWith(".md"))
      .map((name) => join("docs", name)),
  ];
  const targets = pages.flatMap((page) =>
    [...readFileSync(page, "utf8").matchAll(/\]\((?!https?:)([\w./-]+)(?:#[\w-]+)?\)/g)].map(([, link]) =>
      join(dirname(page), link),
    ),
  );
  expect(targets.length).toBeGreaterThan(pages.length);
  expect(targets.filter((target) => !existsSync(target))).toEqual([]);
});

test("every test that the guarantees name exists", () => {
  const named = [...readFileSync("docs/guarantees.md", "utf8").matchAll(/`([\w/-]+\.test\.ts)`/g)].map(
    ([, file]) => join("test", file),
  );
  expect(named).not.toEqual([]);
  expect(named.filter((file) => !existsSync(file))).toEqual([]);
});
