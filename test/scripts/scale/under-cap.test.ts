import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, test } from "vitest";
import { openMongo } from "../../../scripts/bench/mongo-dataset.js";
import { searchDatasets } from "../../../scripts/bench/search-dataset.js";
import { drainLarge, readAtOnce, sendCostly, sendZeros } from "../../../scripts/scale/under-cap.js";
import { MemoryCap } from "../../../scripts/servers/memory-cap.js";
import { describeOn } from "../../support/servers.js";

const SLOW = { timeout: 300_000 };
const openSearch = searchDatasets("opensearch");

async function within(trial) {
  const outcome = await trial;
  expect(outcome.peakMiB).toBeGreaterThan(0);
  expect(outcome.peakMiB).toBeLessThan(512);
  return outcome;
}

test.runIf(process.platform === "linux")("the cap kills a process that passes it", async () => {
  const cap = new MemoryCap(128);
  const hoard = "globalThis.kept = Buffer.alloc(256 * 2 ** 20, 1); setTimeout(() => {}, 20_000)";
  const child = spawn(process.execPath, [...cap.nodeArgs, "--input-type=module", "-e", hoard]);
  cap.watch(child.pid);
  const [, signal] = await once(child, "close");
  cap[Symbol.dispose]();
  expect(signal).toBe("SIGKILL");
});

describeOn(["mongodb8"], "under a cap of 512 MiB, on MongoDB", () => {
  test.each([
    [1500, 100_000],
    [16, 10_000_000],
  ])(
    "a backlog on %i documents of %i bytes drains, and no caller is refused",
    SLOW,
    async (documents, bytes) => {
      expect((await within(drainLarge(openMongo, documents, bytes))).refused).toBe(0);
    },
  );

  test("documents of many fields and of many decimals come back as they were sent", SLOW, async () => {
    await within(sendCostly(openMongo, 0.25));
  });

  test("ten reads of 30 MB at once are served or refused, and all get through in the end", SLOW, async () => {
    expect((await within(readAtOnce(openMongo, 300, 100_000))).refused).toBeGreaterThan(0);
  });

  test("a request that is six times larger once parsed is told so, and writes nothing", SLOW, async () => {
    const { status, text } = await within(sendZeros(openMongo));
    expect([status, text]).toEqual([413, expect.stringMatching(/9 operations take \d{9} bytes once parsed/)]);
  });
});

describeOn(["opensearch"], "under a cap of 512 MiB, on search", () => {
  test.each([
    [150, 1_000_000],
    [6, 10_000_000],
  ])(
    "a backlog on %i documents of %i bytes drains, and no caller is refused",
    SLOW,
    async (documents, bytes) => {
      expect((await within(drainLarge(openSearch, documents, bytes))).refused).toBe(0);
    },
  );
});
