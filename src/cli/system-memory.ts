import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import type { MemoryGauge } from "../http/memory-watch.js";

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
