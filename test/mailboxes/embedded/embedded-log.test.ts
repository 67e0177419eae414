import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { open as openLmdb } from "lmdb";
import { afterAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import type { EmbeddedLogOptions } from "../../../src/mailboxes/embedded/embedded-log.js";
import { openEmbeddedLog } from "../../support/drivers.js";
import { testEnvironment } from "../../support/environment.js";
import { uniqueName } from "../../support/names.js";
import { logContract } from "../log-contract.js";
import { must, numbered, put, readAll, Reader, records, valuesOf } from "../log-probes.js";

const root = mkdtempSync(join(tmpdir(), "sluice-log-"));
afterAll(() => rmSync(root, { recursive: true }));

describe("the embedded Log keeps the contract", () => {
  logContract({
    prefix: "topic",
    open: () => must(openEmbeddedLog({ path: join(root, "contract") }, testEnvironment())),
    async truncate(log, topic, offset) {
      await (await new Reader(log, "trimmer", topic).tap()).assignment.commit(offset);
    },
  });
});

describe("the embedded Log", () => {
  let path: string;
  beforeEach(() => void (path = join(root, uniqueName("log"), "with.dot")));

  async function open(options: Partial<EmbeddedLogOptions> = {}) {
    const log = await must(openEmbeddedLog({ path, ...options }, testEnvironment()));
    onTestFinished(() => log.close());
    for (const name of ["t", "t.dlq"])
      await must(log.ensureTopic({ name, partitions: 1, replicationFactor: 1 }));
    return log;
  }

  it("keeps consumed records for people to read, until their room is needed", async () => {
    const log = await open({ maxTopicBytes: 1000 });
    await must(log.ensureTopic({ name: "t", partitions: 1, replicationFactor: 1, keepsConsumed: true }));
    const record = { key: null, value: Buffer.alloc(600), timeMs: 0 };
    await log.append("t", 0, [record]);
    const { assignment } = await new Reader(log, "source", "t").tap();
    expect((await log.append("t", 0, [record])).failure?.message).toMatch(/is full/);
    await assignment.commit(1);
    expect(await readAll(log, "t", 0)).toMatchObject([{ offset: 0, timestampMs: 0 }]);
    expect(await log.append("t", 0, [record])).toMatchObject({ offsets: [1] });
    expect(await log.watermarks("t")).toEqual([{ start: 1, end: 2 }]);
  });

  function startAppender(fileLimit = "unlimited") {
    const script = fileURLToPath(new URL("embedded-appender.ts", import.meta.url));
    const command = [process.execPath, "--import", "tsx", script, path];
    const child = spawn("sh", ["-c", `ulimit -f ${fileLimit}; exec "$@"`, "sh", ...command], {
      stdio: ["ignore", "pipe", "ignore"],
      env: { ...process.env, TSX_DISABLE_CACHE: "1" },
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    let output = "";
    child.stdout.on("data", (chunk) => (output += chunk));
    return { child, count: (line: RegExp) => output.match(line)?.length ?? 0 };
  }

  it("refuses appends when the disk is full, lives on, and keeps just what it acknowledged", async () => {
    const { child, count } = startAppender("160");
    await expect.poll(() => count(/cannot write: File too large/g)).toBeGreaterThan(20);
    child.kill("SIGKILL");
    expect(await once(child, "close")).toEqual([null, "SIGKILL"]);
    expect(await readAll(await open(), "t")).toHaveLength(count(/^\d+$/gm));
  });

  it("is locked while its process lives, and after SIGKILL opens with all that was acknowledged", async () => {
    const { child, count } = startAppender();
    const acknowledged = () => count(/^\d+$/gm);
    await expect.poll(acknowledged).toBeGreaterThan(50);
    for (let attempt = 0; attempt < 2; attempt++) {
      expect(await openEmbeddedLog({ path }, testEnvironment())).toMatchObject({
        message: expect.stringContaining(`in use by process ${child.pid}`),
      });
    }
    child.kill("SIGKILL");
    await once(child, "close");
    const values = valuesOf(await readAll(await open(), "t"));
    expect(values.length).toBeGreaterThanOrEqual(acknowledged());
    expect(values).toEqual(numbered(values.length));
  });

  it("is not opened twice in one process", async () => {
    await open();
    expect(await openEmbeddedLog({ path: `${path}/.` }, testEnvironment())).toMatchObject({
      message: expect.stringContaining("already open"),
    });
  });

  it("refuses a later format, and a path that is a file", async () => {
    await (await open()).close();
    const file = openLmdb({ path: join(path, "log.mdb"), encoding: "json" });
    await file.put("log", { version: 2 });
    await file.close();
    expect(await openEmbeddedLog({ path }, testEnvironment())).toMatchObject({
      message: expect.stringMatching(/has format 2.*reads format 1/),
    });
    expect(await openEmbeddedLog({ path: join(path, "log.mdb") }, testEnvironment())).toMatchObject({
      message: expect.stringContaining("cannot open the embedded Log"),
    });
  });

  it("reuses the space of what is consumed", async () => {
    const log = await open();
    const { assignment } = await new Reader(log, "g", "t").tap();
    const megabyte = numbered(1000, 1000);
    for (let round = 1; round <= 40; round++) {
      await put(log, "t", 0, ...megabyte);
      await assignment.commit(round * 1000);
    }
    expect(await log.watermarks("t")).toEqual([{ start: 40_000, end: 40_000 }]);
    expect(statSync(join(path, "log.mdb")).size).toBeLessThan(10_000_000);
  });

  it("keeps what its slowest group has not consumed", async () => {
    const log = await open();
    const [fast, slow] = [await new Reader(log, "fast", "t").tap(), await new Reader(log, "slow", "t").tap()];
    for (const value of ["a", "b", "c"]) await put(log, "t", 0, value);
    await fast.assignment.commit(3);
    expect(valuesOf(await readAll(log, "t"))).toEqual(["a", "b", "c"]);
    await slow.assignment.commit(1);
    expect(valuesOf(await readAll(log, "t"))).toEqual(["b", "c"]);
  });

  it("expires dead letters by age, and never a record that a group has yet to read", async () => {
    const log = await open({ retentionMs: 50 });
    await new Reader(log, "g", "t").tap();
    await put(log, "t", 0, "waiting");
    await put(log, "t.dlq", 0, "dead");
    await expect.poll(() => log.watermarks("t.dlq")).toEqual([{ start: 1, end: 1 }]);
    expect(valuesOf(await readAll(log, "t"))).toEqual(["waiting"]);
    expect(await log.describe("t.dlq")).toMatchObject({ retentionMs: 50 });
    expect(await log.describe("t")).toMatchObject({ retentionMs: undefined });
  });

  it("refuses appends to a full topic until it is consumed, and still takes dead letters", async () => {
    const log = await open({ maxTopicBytes: 10_000 });
    const { assignment } = await new Reader(log, "g", "t").tap();
    const large = "x".repeat(6000);
    await put(log, "t", 0, large);
    expect(await log.append("t", 0, records(large))).toMatchObject({
      offsets: [],
      uncertain: 0,
      failure: {
        code: "RESOURCE_EXHAUSTED",
        retryable: true,
        message: expect.stringContaining("max_topic_bytes"),
      },
    });
    await put(log, "t.dlq", 0, large);
    await assignment.commit(1);
    expect(await put(log, "t", 0, large)).toEqual([1]);
  });

  it("reports a damaged batch after those before it, and delivers no wrong bytes", async () => {
    const first = await open();
    await put(first, "t", 0, "sound");
    await put(first, "t", 0, "payload".padEnd(20_000, "!"));
    await first.close();
    const file = join(path, "log.mdb");
    writeFileSync(file, readFileSync(file, "latin1").replaceAll("payload", "paXload"), "latin1");
    const reader = new Reader(await open(), "g", "t");
    const tap = (await reader.tap()).start(0);
    await expect.poll(() => reader.membership.failure?.message).toMatch(/offset 1 .*checksum/);
    expect(tap.values).toEqual(["sound"]);
  });
});
