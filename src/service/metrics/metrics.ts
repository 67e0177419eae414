import { Registry } from "prom-client";
import { BucketTally } from "./bucket-tally.js";
import { ResultTally } from "./result-tally.js";
import { registerSampled, type Sampled } from "./sampled.js";

/** One process's metrics. Those that follow events are here; the rest are `Sampled`. */
export class Metrics {
  readonly registry = new Registry();
  readonly writes = new ResultTally("write_results_total", "Results given to writes over HTTP");
  readonly reads = new ResultTally("read_results_total", "Results given to reads");
  readonly #requestSeconds = new BucketTally(this.registry, {
    name: "http_request_duration_seconds",
    help: "Time from a request's headers to its answer",
    labels: ["route", "status"],
    bounds: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
  });
  readonly #operationsPerCommit = new BucketTally(this.registry, {
    name: "operations_per_commit",
    help: "Operations folded into one commit",
    labels: ["store"],
    bounds: [1, 2, 4, 8, 16, 64, 256, 1024, 4096],
  });

  constructor() {
    this.add([this.writes, this.reads]);
  }

  add(metrics: readonly Sampled[]): void {
    for (const sampled of metrics) registerSampled(this.registry, sampled);
  }

  requestObserver(route: string): (status: number, elapsedMs: number) => void {
    const byStatus = new Map<number, (seconds: number) => void>();
    return (status, elapsedMs) => {
      let observe = byStatus.get(status);
      if (!observe) byStatus.set(status, (observe = this.#requestSeconds.series({ route, status })));
      observe(elapsedMs / 1000);
    };
  }

  commitObserver(store: string): (operations: number) => void {
    return this.#operationsPerCommit.series({ store });
  }
}
