import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { append, served } from "../../client/served.js";
import { runSluice } from "../../support/sluice-process.js";

test("--resume finishes an import whose answer was lost, and refuses one of other rows", async () => {
  const { proxy, items } = await served();
  const cwd = await mkdtemp(join(tmpdir(), "sluice-resume-"));
  onTestFinished(() => rm(cwd, { recursive: true, force: true }));
  await writeFile(join(cwd, "append.lua"), append.source);
  const rows = Array.from({ length: 500 }, (_, n) => ({ id: `k${n % 7}`, n }));
  const run = (given) =>
    runSluice(
      [
        ...[
          "import",
          "-",
          "--resume",
          "--uri",
          "sink://local/shop/items/s:{value.id}",
          "--program",
          "append.lua",
        ],
        ...["--batch-size", "30", "--attempts", "1", "--url", `http://${proxy.address}`],
      ],
      { cwd, input: given.map((row) => JSON.stringify(row)).join("\n") },
    );

  void proxy.cutReply("/v1/write");
  expect(await run(rows)).toMatchObject({ code: 2, stderr: expect.stringContaining("Perhaps written") });
  expect(await run(rows)).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Imported 500 rows/) });
  expect(await run(rows.slice(1))).toMatchObject({ code: 2, stderr: expect.stringContaining("--job") });
  const keys = [...new Set(rows.map(({ id }) => id))];
  expect(await items.read(keys)).toEqual(
    keys.map((key) => ({ seen: rows.filter(({ id }) => id === key).map(({ n }) => n) })),
  );
});
