import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { ResultTally } from "./result-tally.js";

/** The name lacks its `sluice_` prefix. One that ends in `_total` is a counter, any other a gauge. */
type Row<Subject> = [name: string, help: string, value: (subject: Subject) => number | boolean | undefined];

export const LATENCY_BUCKETS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];

/** One process's metrics. Those that follow events are here; the rest are sampled. */
export class Metrics {
  readonly registry = new Registry();
  readonly writes = new ResultTally();
  readonly reads = new ResultTally();
  readonly requestSeconds = new Histogram({
    name: "sluice_http_request_duration_seconds",
    help: "Time from a request's headers to its answer",
    labelNames: ["route", "status"],
    buckets: LATENCY_BUCKETS,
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
    const tally = (results: ResultTally, name: string, help: string): void =>
      this.sample(() => results.cells(), "store", "status", "code").as([[name, help, (cell) => cell.count]]);
    tally(this.writes, "write_results_total", "Results given to writes");
    tally(this.reads, "read_results_total", "Results given to reads");
  }

  /**
   * Metrics that cost nothing until they are scraped: each is read from what its subjects count anyway. A label is a
   * field of the subject whose values the configuration bounds, and never a path, key or message.
   */
  sample<Subject>(subjects: () => Iterable<Subject>, ...labelNames: (keyof Subject & string)[]) {
    const register = ([name, help, valueOf]: Row<Subject>): void => {
      const metric: Counter | Gauge = new (name.endsWith("_total") ? Counter : Gauge)({
        name: `sluice_${name}`,
        help,
        labelNames,
        registers: [this.registry],
        collect() {
          metric.reset();
          for (const subject of subjects()) {
            const value = valueOf(subject);
            const labels = Object.fromEntries(labelNames.map((label) => [label, String(subject[label])]));
            if (value !== undefined) metric.inc(labels, Number(value));
          }
        },
      });
    };
    return { as: (rows: readonly Row<Subject>[]) => rows.forEach(register) };
  }

  /** What a scrape gets. */
  text(): Promise<string> {
    return this.registry.metrics();
  }

  commitObserver(store: string): (operations: number) => void {
    const labels = { store };
    this.#operationsPerCommit.zero(labels);
    return (operations) => this.#operationsPerCommit.observe(labels, operations);
  }
}
