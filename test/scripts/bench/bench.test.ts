import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { promisify } from "node:util";
import { describe, expect, it, onTestFinished } from "vitest";
import { closedLoop } from "../../../scripts/bench/closed-loop.js";
import { Ledger } from "../../../scripts/bench/ledger.js";
import { cpuUs, peakMiB } from "../../../scripts/bench/process-usage.js";
import { missesTarget, summariseRounds, verdict } from "../../../scripts/bench/report.js";
import { zipfKeys } from "../../../scripts/bench/traffic.js";
import { describeOn } from "../../support/servers.js";

describe("the benchmark's check of stored counters", () => {
  const ledger = new Ledger();
  ledger.add([0, 1, 1]);
  const check = (stored) => () => ledger.check(new Map(Object.entries(stored)));

  it("passes what was acknowledged", () => expect(check({ k0: 1, k1: 2 })).not.toThrow());

  it.each([
    ["a lost update", { k0: 1, k1: 1 }, "k1 holds 1, but 2 was acknowledged"],
    ["a doubled update", { k0: 2, k1: 2 }, "k0 holds 2, but 1 was acknowledged"],
    ["a lost document", { k0: 1 }, "k1 holds nothing"],
    ["a stray document", { k0: 1, k1: 2, k2: 1 }, "3 documents are stored"],
  ])("notices %s", (_, stored, message) => expect(check(stored)).toThrow(message));
});

describe("the benchmark's report", () => {
  it.each([
    [{ value: 2.9, must: 3, goal: 5 }, "MISSED"],
    [{ value: 3, must: 3, goal: 5 }, "met, short of goal"],
    [{ value: 5, must: 3, goal: 5 }, "goal met"],
    [{ value: 2.6, goal: 2.5, atMost: true }, "short of goal"],
    [{ value: NaN, goal: 2.5, atMost: true }, "not measured"],
  ])("judges %j as %s", (figure, expected) => expect(verdict(figure)).toBe(expected));

  it("holds only Sluice to the memory limit", () => {
    expect(missesTarget({ measurements: [{ peakMiB: 600 }], figures: [] })).toBe(true);
    expect(missesTarget({ measurements: [{ peakMiB: 600, foreign: true }], figures: [] })).toBe(false);
  });

  it("never rounds a median up", () => {
    const rounds = [4, 1, 3, 2].map((value) => ({ measurements: [], figures: [{ value }] }));
    expect(summariseRounds(rounds).figures).toEqual([{ value: 2, range: [1, 4] }]);
  });

  it("gives each figure its own median, and the memory of the worst round", () => {
    const round = (first, second, peakMiB) => ({
      measurements: [{ rate: first, peakMiB }],
      figures: [{ value: first }, { value: second }],
    });
    expect(summariseRounds([round(1, 20, 600), round(2, 30, 100), round(3, 10, 200)])).toEqual({
      measurements: [{ rate: 2, peakMiB: 600 }],
      figures: [
        { value: 2, range: [1, 3] },
        { value: 20, range: [10, 30] },
      ],
    });
  });

  it("allows the memory limit for each core", () => {
    const missed = (peakMiB) => missesTarget({ measurements: [{ peakMiB, cores: 2 }], figures: [] });
    expect([1000, 1030].map(missed)).toEqual([false, true]);
  });
});

describe.runIf(process.platform === "linux")("the benchmark's measure of a process", () => {
  it("takes in the CPU time and memory of its descendants", async () => {
    const work = `const held = Buffer.alloc(2 ** 27, 1);
      while (process.cpuUsage().user < 200_000);
      console.log(held.length);
      process.stdin.resume();`;
    // With a command left to run, the shell stays as the parent.
    const shell = spawn("sh", ["-c", '"$0" -e "$1"; exit', process.execPath, work]);
    onTestFinished(() => void shell.stdin.end());
    await once(shell.stdout, "data");
    expect(peakMiB([shell.pid])).toBeGreaterThan(128);
    expect(cpuUs([shell.pid])).toBeGreaterThan(150_000);
  });
});

describe("the benchmark's load", () => {
  it("draws Zipf keys: the first of 100,000 takes 8.3%, and the second half of that", () => {
    const keys = zipfKeys(200_000, 100_000);
    const share = (wanted) => keys.filter((key) => key === wanted).length / keys.length;
    expect(share(0)).toBeCloseTo(0.0827, 2);
    expect(share(1)).toBeCloseTo(0.0414, 2);
  });

  it("ends at the first failed call", async () => {
    const failing = () => Promise.reject(new Error("refused"));
    await expect(closedLoop("load", [failing], { warmUpMs: 600_000, durationMs: 600_000 })).rejects.toThrow(
      "refused",
    );
  });
});

describeOn(["mongodb8"], "npm run bench", () => {
  // The benchmark runs only the built command, which `npm test` builds.
  it.runIf(process.env.SLUICE_TEST_BUILT)("runs a workload through to its verdict", async () => {
    const command = [
      "--import",
      "tsx",
      "scripts/bench/main.ts",
      "mongodb-one-caller",
      "--duration",
      "2",
      "--warm-up",
      "0",
    ];
    const { stdout } = await promisify(execFile)(process.execPath, command);
    expect(stdout).toMatch(/Sluice ÷ findOne \+ replaceOne +\| +[\d.]+× \| +\| 0\.67× \| +1× \|/);
  });
});
