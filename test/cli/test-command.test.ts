import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { folderWith } from "../support/folders.js";
import { runSluice } from "../support/sluice-process.js";

test("sluice test takes folders and files, ends by itself, and exits 1 if a case fails", async () => {
  const shop = fileURLToPath(new URL("../testing/shop", import.meta.url));
  const cwd = folderWith({
    "sluice.yaml": "",
    "a.yaml": `name: differs
steps:
  - write: [{ uri: "sink://local/a/s:b", document: { n: 1 } }]
    expect: { documents: { "sink://local/a/s:b": { n: 2 } } }`,
  });
  const [passing, failing] = await Promise.all([
    runSluice(["test", shop]),
    runSluice(["test", "missing.yaml", "a.yaml"], { cwd }),
  ]);
  expect(failing).toMatchObject({
    code: 1,
    stdout: `FAIL missing.yaml
  Cannot read missing.yaml: it does not exist.
FAIL differs
  at a.yaml:3
  sink://local/a/s:b n: expected 2, got 1
0 passed, 2 failed
`,
  });
  expect(passing).toMatchObject({ code: 0, stdout: expect.stringMatching(/\n2 passed, 0 failed\n$/) });
});
