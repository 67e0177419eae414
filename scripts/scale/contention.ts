import { type BenchSluice, launchSluice } from "../bench/bench-sluice.js";
import { uriOf } from "../bench/dataset.js";
import { APPLIED, INCREMENT } from "../bench/http-callers.js";
import { openMongo } from "../bench/mongo-dataset.js";
import { range } from "../bench/traffic.js";
import type { Workload } from "../bench/workload.js";

const PROCESSES = 4;
const CALLERS = 8;
const MAX_CONFLICT_PERCENT = 5;

interface Answered {
  readonly results: [{ readonly failure?: { readonly code: string } }];
}

export const contention: Workload = {
  name: "contention",
  description: `${PROCESSES} processes with ${CALLERS} callers each, adding to one document`,
  servers: ["mongodb8"],
  async run(settings) {
    await using dataset = await openMongo(1);
    const sluices: BenchSluice[] = [];
    await using _running = {
      async [Symbol.asyncDispose]() {
        for (const sluice of sluices) await sluice[Symbol.asyncDispose]();
      },
    };
    while (sluices.length < PROCESSES) sluices.push(await launchSluice(settings, dataset));

    const request = { completion_mode: APPLIED, operations: [{ uri: uriOf(dataset, 0), ...INCREMENT }] };
    const untilMs = performance.now() + settings.durationMs;
    const drive = async (sluice: BenchSluice) => {
      const counts = { applied: 0, conflicts: 0 };
      const caller = async (): Promise<void> => {
        while (performance.now() < untilMs) {
          const { status, body, text } = await sluice.post("/v1/write", request);
          const code = status === 200 ? (body as Answered).results[0].failure?.code : text;
          if (code === "CONFLICT") counts.conflicts++;
          else if (code === undefined) counts.applied += dataset.ledger.add([0]);
          else throw new Error(`An add failed: ${text}`);
        }
      };
      await Promise.all(range(CALLERS).map(caller));
      return counts;
    };
    const counts = await Promise.all(sluices.map(drive));
    await dataset.check();
    return {
      measurements: counts.map(({ applied }, index) => ({
        label: `process ${index + 1}`,
        rate: (applied * 1000) / settings.durationMs,
      })),
      figures: [
        {
          label: "CONFLICT in the unluckiest process",
          value: Math.max(
            ...counts.map(({ applied, conflicts }) => (100 * conflicts) / (applied + conflicts)),
          ),
          unit: "%",
          must: MAX_CONFLICT_PERCENT,
          atMost: true,
        },
      ],
    };
  },
};
