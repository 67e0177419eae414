import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { EXAMPLES, fileOf, folderOf, programsOf } from "../../examples/files.js";
import { runSluice } from "../support/sluice-process.js";

test("the examples pass their cases", async () => {
  const cases = EXAMPLES.flatMap((name) => fileOf(name, `${name}.test.yaml`).split("\n---\n"));

  const { code, stdout } = await runSluice(["test", ...EXAMPLES.map(folderOf)]);

  expect(stdout).toContain(`${cases.length} passed, 0 failed`);
  expect(code).toBe(0);
});

test.each([
  ["orders", 's:tea  {"revenue":28.70,"units":7}'],
  ["transfers", 's:ann  {"balance":99.90}'],
  ["sessions", 'ann  {"clicks":3,"seconds":715,"started":"2026-03-01T09:00:05Z"}'],
  ["join", 's:tea  {"title":"Green tea","brand":"b1","brand_name":"Leaf & Co"}'],
])("the example %s runs by one command", async (name, line) => {
  const { stdout } = await promisify(execFile)(process.execPath, [
    "--import",
    "tsx",
    "examples/run.ts",
    name,
  ]);
  expect(stdout).toContain(line);
});

test("the cookbook quotes the examples as they are", () => {
  const page = readFileSync(new URL("../../docs/cookbook.md", import.meta.url), "utf8");
  const files = EXAMPLES.flatMap((name) => [fileOf(name, "sluice.yaml"), ...Object.values(programsOf(name))]);
  const quotes = [...page.matchAll(/^```(?:lua|yaml)\n([^]*?)^```$/gm)].map(([, text]) =>
    text.replace(/^-- \w+\.lua\n/, ""),
  );
  expect(quotes).not.toEqual([]);
  expect(quotes.filter((quote) => !files.some((file) => file.includes(quote)))).toEqual([]);
});
