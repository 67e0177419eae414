import { Histogram, Registry } from "prom-client";
import { ResultTally } from "./result-tally.js";
import { registerSampled, type Sampled } from "./sampled.js";

/** One process's metrics. Those that follow events are here; the rest are `Sampled`. */
export class Metrics {
  readonly registry = new Registry();
  readonly writes = new ResultTally("write_results_total", "Results given to writes over HTTP");
  readonly reads = new ResultTally("read_results_total", "Results given to reads");
  readonly requestSeconds = new Histogram({
    name: "sluice_http_request_duration_seconds",
    help: "Time from a request's headers to its answer",
    labelNames: ["route", "status"],
    buckets: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
    registers: [this.registry],
  });
  readonly #operationsPerCommit = new Histogram({
    name: "sluice_operations_per_commit",
    help: "Operations folded into one commit",
    labelNames: ["store"],
    buckets: [1, 2, 4, 8, 16, 64, 256, 1024, 4096],
    registers: [this.registry],
  });

  constructor() {
    this.add([this.writes, this.reads]);
  }

  add(metrics: readonly Sampled[]): void {
    for (const sampled of metrics) registerSampled(this.registry, sampled);
  }

  commitObserver(store: string): (operations: number) => void {
    const labels = { store };
    this.#operationsPerCommit.zero(labels);
    return (operations) => this.#operationsPerCommit.observe(labels, operations);
  }
}
