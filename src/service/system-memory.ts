import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import type { MemoryGauge } from "./memory-watch.js";

const HEAP_GROWTH_PERCENT = 100;

let collect: (() => void) | undefined;

/** The heap and buffers. The resident size would also count an embedded Store's file pages, which the kernel can drop. */
export const systemMemory: MemoryGauge = {
  usedBytes() {
    const heap = getHeapStatistics();
    return heap.used_heap_size + heap.external_memory;
  },
  collectGarbage() {
    if (collect === undefined) {
      setFlagsFromString("--expose-gc");
      collect = runInNewContext("gc") as () => void;
    }
    collect();
  },
};

/** The operator's own flag, where there is one, stands. */
export function tuneCollector(): void {
  const setUnless = (given: RegExp, flag: string): void => {
    if (!process.execArgv.some((argument) => given.test(argument))) setFlagsFromString(flag);
  };
  // Left alone, V8 sizes its heap by the machine, and lets it reach four times what is live before it collects.
  setUnless(/^--heap.growing.percent/, `--heap-growing-percent=${HEAP_GROWTH_PERCENT}`);
  // An operation often outlives one young collection. V8 would take its objects for long-lived, make them in the old
  // space, and keep all that they point to until the next full collection.
  setUnless(/allocation.site.pretenuring/, "--no-allocation-site-pretenuring");
}
