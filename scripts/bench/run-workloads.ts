import { startShared } from "../servers/control.js";
import { describeMachine, formatResults, type Result } from "./report.js";
import type { Workload } from "./workload.js";

/** Starts the servers that they need, measures each, and prints the results. One that fails stops no other. */
export async function runWorkloads(
  chosen: readonly Workload[],
  measure: (workload: Workload) => Promise<Result>,
): Promise<{ results: Result[]; failed: string[] }> {
  const unavailable = await startShared([...new Set(chosen.flatMap(({ servers }) => servers))], {
    untilExit: true,
  });
  const results: Result[] = [];
  const failed: string[] = [];
  for (const workload of chosen) {
    console.error(`${workload.name}: ${workload.description}`);
    try {
      const missing = workload.servers.find((server) => unavailable.includes(server));
      if (missing) throw new Error(`It needs ${missing}`);
      results.push(await measure(workload));
    } catch (error) {
      failed.push(workload.name);
      console.error(`${workload.name} FAILED:`, error, "\n");
    }
  }

  if (results.length > 0) console.log(`${describeMachine()}\n\n${formatResults(results)}`);
  if (failed.length > 0) console.log(`\nFailed: ${failed.join(", ")}`);
  return { results, failed };
}
