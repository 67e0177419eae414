import { type BenchSluice, launchSluice, type Setup } from "./bench-sluice.js";
import { type Caller, closedLoop } from "./closed-loop.js";
import type { Dataset, OpenDataset } from "./dataset.js";
import type { MakeDocument } from "./documents.js";
import { type Behaviour, connectCallers, merging } from "./http-callers.js";
import { keysByCaller, type Shape } from "./traffic.js";
import type { Measurement, Settings } from "./workload.js";

export interface HttpRun extends Setup {
  readonly label?: string;
  /** By default, counter Merges that wait until applied. */
  readonly behaviour?: Behaviour;
  readonly make?: MakeDocument;
  readonly throughGateway?: boolean;
  /** Load that runs alongside, and is not counted. */
  readonly beside?: (sluice: BenchSluice, dataset: Dataset) => Promise<Caller[] & Disposable>;
  /** Runs between the load and the check. */
  readonly settle?: (sluice: BenchSluice, dataset: Dataset) => Promise<void>;
}

/** Loads a new Sluice over a new dataset, then checks every stored counter. */
export async function measureSluice(
  settings: Settings,
  open: OpenDataset,
  shape: Shape,
  run: HttpRun = {},
): Promise<Measurement> {
  await using dataset = await open(shape.documents, run.make);
  await using sluice = await launchSluice(settings, dataset, run);
  await using gateway = run.throughGateway
    ? await launchSluice(settings, undefined, { role: "gateway", store: { engines: [sluice.url] } })
    : undefined;
  const { port } = gateway ?? sluice;
  using callers = await connectCallers(port, dataset, keysByCaller(shape), run.behaviour ?? merging());
  using beside = await run.beside?.(sluice, dataset);
  const pids = gateway ? [sluice.pid, gateway.pid] : [sluice.pid];
  const measurement = await closedLoop(run.label ?? "Sluice", callers, settings, { pids, beside });
  await run.settle?.(sluice, dataset);
  await dataset.check();
  return { ...measurement, cores: run.cores };
}
