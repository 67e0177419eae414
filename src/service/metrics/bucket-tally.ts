import type { Metric, Registry } from "prom-client";
import type { Labels, Sampled } from "./sampled.js";

export interface BucketTallyOptions extends Required<Omit<Sampled, "sample">> {
  /** The upper bound of each bucket, rising. */
  readonly bounds: readonly number[];
}

interface Series {
  readonly labels: Labels;
  /** One for each bound, and one for what lies above them all. Not cumulative. */
  readonly counts: Float64Array;
  sum: number;
}

/**
 * A histogram whose series are looked up once. That of prom-client checks and hashes the labels of every observation,
 * which costs a few percent of a small request.
 */
export class BucketTally {
  readonly #name: string;
  readonly #bounds: readonly number[];
  readonly #series: Series[] = [];

  constructor(registry: Registry, { name: shortName, help, labels, bounds }: BucketTallyOptions) {
    const name = (this.#name = `sluice_${shortName}`);
    this.#bounds = bounds;
    const head = { name, help, type: "histogram", labelNames: labels };
    const get = (): object => ({ ...head, values: this.#series.flatMap(this.#samples) });
    registry.registerMetric({ ...head, get } as unknown as Metric);
  }

  /** Starts a series, and gives the function that adds to it. */
  series(labels: Labels): (value: number) => void {
    const bounds = this.#bounds;
    const series = { labels, counts: new Float64Array(bounds.length + 1), sum: 0 };
    this.#series.push(series);
    return (value) => {
      let bucket = 0;
      while (value > (bounds[bucket] ?? Infinity)) bucket++;
      (series.counts[bucket] as number)++;
      series.sum += value;
    };
  }

  readonly #samples = ({ labels, counts, sum }: Series): object[] => {
    let total = 0;
    const buckets = Array.from(counts, (count, bucket) => ({
      metricName: `${this.#name}_bucket`,
      labels: { le: this.#bounds[bucket] ?? "+Inf", ...labels },
      value: (total += count),
    }));
    return [
      ...buckets,
      { metricName: `${this.#name}_sum`, labels, value: sum },
      { metricName: `${this.#name}_count`, labels, value: total },
    ];
  };
}
