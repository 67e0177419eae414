import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { spawnSluice } from "../../../scripts/servers/sluice.js";
import { append, served } from "../../client/served.js";
import { serve } from "../../http/harness.js";
import { runSluice } from "../../support/sluice-process.js";

const URI = ["--uri", "sink://local/shop/items/s:{value.id}"];

async function folderWith(files: Record<string, string>) {
  const cwd = await mkdtemp(join(tmpdir(), "sluice-import-"));
  onTestFinished(() => rm(cwd, { recursive: true, force: true }));
  for (const [name, text] of Object.entries(files)) await writeFile(join(cwd, name), text);
  return cwd;
}

test("merges a CSV file, each document's rows in order, over several requests at once", async () => {
  const { sluice, items } = await served();
  const rows = Array.from({ length: 3000 }, (_, n) => ({ id: `k${(n * 7) % 20}`, n }));
  const cwd = await folderWith({
    "rows.csv": `id,n\n${rows.map(({ id, n }) => `${id},${n}\n`).join("")}`,
    "append.lua": append.source,
  });
  const args = [
    "import",
    "rows.csv",
    ...URI,
    "--program",
    "append.lua",
    "--batch-size",
    "50",
    "--progress",
    "--url",
    sluice.url,
  ];
  const { code, stdout, stderr } = await runSluice(args, { cwd });
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringMatching(/^Imported 3,000 rows in /) });
  expect(stderr).toMatch(/\[[#-]{24}\] \d+%/);
  const keys = [...new Set(rows.map(({ id }) => id))];
  expect(await items.read(keys)).toEqual(
    keys.map((key) => ({ seen: rows.filter(({ id }) => id === key).map(({ n }) => n) })),
  );
});

test("a bad row is reported with its line, and the others land unchanged", async () => {
  const { sluice } = await served();
  const good = '{"id":9007199254740993,"2":1.0,"1":1.10}';
  const input = [
    good,
    "{broken",
    "",
    '{"name":"x"}',
    '{"id":"r","__sink":1}',
    good,
    '{"id":{"$oid":"507f1f77bcf86cd799439011"}}',
  ].join("\n");
  const { code, stdout, stderr } = await runSluice(
    ["import", "-", ...URI, "--action", "create", "--url", sluice.url],
    { input },
  );
  expect({ code, stdout }).toEqual({
    code: 1,
    stdout: expect.stringMatching(/^Imported 2 rows .*; 4 failed/),
  });
  expect(stderr.trim().split("\n").sort()).toEqual([
    expect.stringMatching(/^Line 2: Broken JSON/),
    expect.stringMatching(/^Line 4: .*no field "id"/),
    expect.stringMatching(/^Line 5: .*reserved/),
    expect.stringMatching(/^Line 6: .*exists/),
  ]);
  expect((await sluice.get("/v1/documents/local/shop/items/s:9007199254740993")).text.trim()).toBe(good);
});

test("a lost answer stops it, and it accounts for every row that it read", async () => {
  const { proxy, items } = await served();
  void proxy.cutReply("s:c");
  const input = [..."abcdefgh"].map((id) => `{"id":"${id}"}\n`).join("");
  const args = [
    "import",
    "-",
    ...URI,
    "--concurrency",
    "1",
    "--batch-size",
    "2",
    "--json",
    "--url",
    `http://${proxy.address}`,
  ];
  const { code, stdout } = await runSluice(args, { input });
  expect(code).toBe(2);
  expect(JSON.parse(stdout)).toMatchObject({
    written: 2,
    failed: 0,
    stopped: { in_doubt_lines: [3, 4], unwritten_lines: [5, 6], last_line_read: 6 },
  });
  expect((await items.read([..."abcdefgh"])).filter(Boolean)).toHaveLength(4);
});

test("rows from an open pipe land at once, and an interrupt ends it cleanly", async () => {
  const { sluice, items } = await served();
  const { child, printed, exited } = spawnSluice(["import", "-", ...URI, "--url", sluice.url], {});
  onTestFinished(() => void child.kill("SIGKILL"));
  child.stdin.write('{"id":"a"}\n');
  await expect.poll(() => items.read("a")).toEqual({ id: "a" });
  child.kill("SIGINT");
  expect(await exited).toMatchObject({ code: 130 });
  expect(printed).toEqual({
    stdout: expect.stringMatching(/^Imported 1 row /),
    stderr: expect.stringContaining("No row after the one on line 1"),
  });
});

test.each([
  [["--uri", "sink://locl/shop/items/s:{value.id}"], "no Store named"],
  [[...URI, "--program-name", "ad"], "no program"],
  [[...URI, "--program", "add.lua"], "configured programs only"],
])("a mistake in %j stops it with one message, not one for each row", async (options, message) => {
  const { url } = await serve({ lua: { inline_programs: false } });
  const cwd = await folderWith({ "add.lua": "return function(c, i) return i end" });
  const input = '{"id":"a"}\n{"id":"b"}\n';
  const { code, stderr } = await runSluice(["import", "-", ...options, "--url", url], { cwd, input });
  expect([code, stderr.split(message).length - 1]).toEqual([2, 1]);
  expect(stderr).toMatch(/Not written: lines 1/);
});

test("a dry run prints the operations, and a missing file is one message", async () => {
  const [dry, missing] = await Promise.all([
    runSluice(["import", "-", ...URI, "--dry-run"], { input: "id;n\n007;a b\n" }),
    runSluice(["import", "missing.csv", ...URI, "--dry-run"]),
  ]);
  expect(dry).toMatchObject({
    code: 0,
    stdout: '{"uri":"sink://local/shop/items/s:007","action":"upsert","document":{"id":"007","n":"a b"}}\n',
  });
  expect(missing).toMatchObject({
    code: 2,
    stderr: "sluice: Cannot read missing.csv: no such file or directory.\n",
  });
});
