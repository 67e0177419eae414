import { readFile } from "node:fs/promises";
import type { Profiler } from "node:inspector";
import { basename } from "node:path";

const SHOWN = 25;

/** The functions that took the most time themselves, as shares of the time that was not idle. */
export async function summariseProfile(file: string): Promise<string> {
  const { nodes } = JSON.parse(await readFile(file, "utf8")) as Profiler.Profile;
  const hits = new Map<string, number>();
  let total = 0;
  for (const { callFrame, hitCount = 0 } of nodes) {
    const { functionName, url, lineNumber } = callFrame;
    if (functionName === "(idle)") continue;
    const place = `${functionName || "(anonymous)"} ${url && `${basename(url)}:${lineNumber + 1}`}`;
    hits.set(place, (hits.get(place) ?? 0) + hitCount);
    total += hitCount;
  }
  const top = [...hits].sort((a, b) => b[1] - a[1]).slice(0, SHOWN);
  return [
    file,
    ...top.map(([place, count]) => `${((100 * count) / total).toFixed(1).padStart(6)}%  ${place}`),
  ].join("\n");
}
