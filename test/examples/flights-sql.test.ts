import { execFile } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { readFlights } from "../../examples/flights/flights.js";
import { runSluice } from "../support/sluice-process.js";

const SQL = await readFile("examples/flights/flights.sql", "utf8");

test("the first run prints the README's view, as a plain reduction of the flights gives it", async () => {
  const [, view] = /```sql\n([^]*?)```/.exec(await readFile("README.md", "utf8"));
  expect(SQL).toContain(view);
  const { stdout } = await promisify(execFile)(process.execPath, [
    "--import",
    "tsx",
    "examples/flights/sql.ts",
  ]);
  const printed = stdout
    .trim()
    .split("\n")
    .slice(3)
    .map((line) => line.split(/ +/));
  expect(printed).toHaveLength(10);
  const flights = readFlights();
  for (const [origin, ...figures] of printed) {
    const delays = flights.filter((flight) => flight.origin === origin).map(({ delay }) => delay);
    const mean = Math.round((10 * delays.reduce((sum, delay) => sum + delay)) / delays.length) / 10;
    expect(figures.map(Number)).toEqual([delays.length, mean, Math.max(...delays)]);
  }
}, 300_000);

test("its case passes `sluice test`", async () => {
  expect(await runSluice(["test", "examples/flights"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("1 passed"),
  });
});

test("the commands check, explain, rebuild and drop a file with a byte-order mark and CRLF", async () => {
  const cwd = await mkdtemp(join(tmpdir(), "sluice-sql-"));
  onTestFinished(() => rm(cwd, { recursive: true }));
  const run = async (sql, ...args) => {
    await writeFile(join(cwd, "a.sql"), `\uFEFF${sql.replaceAll("\n", "\r\n")}`);
    const { code, stdout, stderr } = await runSluice(args, { cwd });
    return `${code} ${stdout}${stderr}`;
  };
  await writeFile(join(cwd, "sluice.yaml"), "sql: { file: a.sql }");
  const configured = ["--config", "sluice.yaml"];
  expect(await run(SQL, "sql", "check", ...configured)).toBe(
    "0 a.sql is valid. Sources: flights. Views: airports. Sinks: delays.\n",
  );
  expect(await run(SQL, "sql", "explain", "a.sql")).toContain("collection  sink://local/sql/airports");
  expect(await run(SQL.replace("max(delay)", "max(dealy)"), "config", "check", ...configured)).toMatch(
    /^1 sluice: a\.sql:7:\d+: flights has no column "dealy"\. Did you mean "delay"\?\n {2}select .*\n +\^{5}\n$/,
  );
  expect(await run(SQL, "sql", "rebuild", "airports", ...configured)).toContain("0 Rebuilt airports");
  expect(
    await run(SQL.slice(0, SQL.indexOf("-- An event")), "sql", "drop", "delays", ...configured),
  ).toContain("0 Dropped delays");
});
