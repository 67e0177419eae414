import { Counter, Gauge, type Registry } from "prom-client";

export type Labels = Readonly<Record<string, string | number>>;

/** A metric that costs nothing until it is scraped: its values are read from what the actors count anyway. */
export interface Sampled {
  /** Without the `sluice_` prefix. A name that ends in `_total` is a counter, any other a gauge. */
  readonly name: string;
  readonly help: string;
  /** Only names that the configuration bounds. Never a path, key or message. */
  readonly labels?: readonly string[];
  sample(emit: (value: number, labels?: Labels) => void): void;
}

export function registerSampled(registry: Registry, sampled: Sampled): void {
  const Kind = sampled.name.endsWith("_total") ? Counter : Gauge;
  const metric: Counter | Gauge = new Kind({
    name: `sluice_${sampled.name}`,
    help: sampled.help,
    labelNames: sampled.labels ?? [],
    registers: [registry],
    collect() {
      metric.reset();
      sampled.sample((value, labels = {}) => metric.inc(labels, value));
    },
  });
}
