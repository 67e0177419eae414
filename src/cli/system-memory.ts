import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import type { MemoryGauge } from "../http/memory-watch.js";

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

/**
 * Left alone, V8 sizes its heap by the machine, and lets it reach four times what is live before it collects. The
 * operator's own flag, if there is one, stands.
 */
export function boundHeapGrowth(): void {
  if (!process.execArgv.some((flag) => /^--heap.growing.percent/.test(flag))) {
    setFlagsFromString(`--heap-growing-percent=${HEAP_GROWTH_PERCENT}`);
  }
}
