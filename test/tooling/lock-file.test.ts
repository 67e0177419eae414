import { readFileSync } from "node:fs";
import { expect, it } from "vitest";

it("the lock file names no registry, so that it installs from any mirror", () => {
  const { packages } = JSON.parse(readFileSync("package-lock.json", "utf8"));
  expect(Object.keys(packages).filter((name) => "resolved" in packages[name])).toEqual([]);
});
