import { readFile } from "node:fs/promises";
import type { Profiler } from "node:inspector";
import { basename } from "node:path";

const SHOWN = 25;

/** The functions that took the most time themselves, as shares of the time after start-up that was not idle. */
export async function summariseProfile(file: string, startUpMs: number): Promise<string> {
  const {
    nodes,
    samples = [],
    timeDeltas = [],
  } = JSON.parse(await readFile(file, "utf8")) as Profiler.Profile;
  const frames = new Map(nodes.map(({ id, callFrame }) => [id, callFrame]));
  const hits = new Map<string, number>();
  let total = 0;
  let elapsedUs = 0;
  for (const [index, id] of samples.entries()) {
    elapsedUs += timeDeltas[index]!;
    const { functionName, url, lineNumber } = frames.get(id)!;
    if (elapsedUs < startUpMs * 1000 || functionName === "(idle)") continue;
    const place = `${functionName || "(anonymous)"} ${url && `${basename(url)}:${lineNumber + 1}`}`;
    hits.set(place, (hits.get(place) ?? 0) + 1);
    total++;
  }
  const top = [...hits].sort((a, b) => b[1] - a[1]).slice(0, SHOWN);
  return [
    file,
    ...top.map(([place, count]) => `${((100 * count) / total).toFixed(1).padStart(6)}%  ${place}`),
  ].join("\n");
}
