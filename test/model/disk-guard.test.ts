import { statfsSync } from "node:fs";
import { constants } from "node:os";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { DiskGuard } from "../../src/model/disk-guard.js";

// Only root can make a disk that is really full. The Store's and the Log's own tests use a limit on file size.
vi.mock("node:fs", () => ({ statfsSync: vi.fn() }));
const setFreeKiB = (bavail) => vi.mocked(statfsSync).mockReturnValue({ bavail, bsize: 1024 });
const CUT_SHORT = { code: constants.errno.EIO, message: "Input/output error" };
const FULL = "cannot write: the disk that holds /data is full";

let guard: DiskGuard;
beforeEach(() => {
  vi.useFakeTimers({ toFake: ["performance"] });
  guard = new DiskGuard("cannot write", "/data");
});
afterEach(() => void vi.useRealTimers());

test.each([
  [CUT_SHORT, 0, FULL],
  [{ code: constants.errno.EDQUOT, message: "Disk quota exceeded" }, 1e6, FULL],
  [CUT_SHORT, 1e6, "cannot write: Input/output error"],
])("%j with %d KiB free is told as %s", (error, freeKiB, message) => {
  setFreeKiB(freeKiB);
  expect(guard.failed(error)).toMatchObject({ message, retryable: true });
  expect([guard.failure?.message, guard.refusal?.message]).toEqual([message, message]);
});

test("a full disk is tried ever more rarely, and is not ready until it has room", () => {
  setFreeKiB(0);
  for (const pauseMs of [1000, 2000, 4000]) {
    guard.failed(CUT_SHORT);
    vi.advanceTimersByTime(pauseMs - 1);
    expect(guard.refusal?.message).toBe(FULL);
    vi.advanceTimersByTime(1);
    expect([guard.failure?.message, guard.refusal]).toEqual([FULL, undefined]);
  }
  guard.failed(CUT_SHORT);
  setFreeKiB(2048);
  expect([guard.failure, guard.refusal]).toEqual([undefined, undefined]);
});

test("an error that is not the disk's turns no write away", () => {
  expect(guard.failed(new Error("no answer")).message).toBe("cannot write: no answer");
  expect([guard.failure, guard.refusal]).toEqual([undefined, undefined]);
});
