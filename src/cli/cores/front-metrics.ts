import { AggregatorRegistry } from "prom-client";
import type { Placement } from "../../http/gateway/placement.js";
import type { Peer } from "../../http/gateway/peer.js";
import { Metrics } from "../../service/metrics/metrics.js";
import type { MetricJson } from "./messages.js";
import type { PartKeeper } from "./part-keeper.js";

/** The front has counted every request as its caller saw it, so the parts' figures would count it twice. */
const FRONT_ONLY = ["sluice_http_request_duration_seconds", "sluice_http_requests_in_flight"];

/**
 * The metrics of the front and of every part that answers, each series with its `part`. They are not summed: a sum of
 * counters would fall when one part restarts, which Prometheus reads as a restart of them all.
 */
export class FrontMetrics extends Metrics {
  readonly #keepers: readonly PartKeeper[];

  constructor(keepers: readonly PartKeeper[], placement: Placement<Peer>) {
    super();
    this.#keepers = keepers;
    const parts = () => keepers.map(({ peer, restarts }) => ({ part: peer.name, restarts }));
    this.sample(parts, "part").as([["part_restarts_total", "Restarts of a part", (r) => r.restarts]]);
    const moves = () => Object.entries(placement.moves).map(([reason, count]) => ({ reason, count }));
    this.sample(moves, "reason").as([
      ["address_moves_total", "Hot addresses moved to another part", (r) => r.count],
    ]);
  }

  override async text(): Promise<string> {
    const parts = await Promise.all(
      this.#keepers.map(async (keeper) => {
        const metrics = (await keeper.ask("metrics")) ?? [];
        return labelled(
          metrics.filter(({ name }) => !FRONT_ONLY.includes(name)),
          keeper.peer.name,
        );
      }),
    );
    const front = labelled(await this.registry.getMetricsAsJSON(), "front");
    return AggregatorRegistry.aggregate([front, ...parts]).metrics();
  }
}

function labelled(metrics: readonly MetricJson[], part: string): MetricJson[] {
  return metrics.map((metric) => ({
    ...metric,
    values: metric.values.map((value) => ({ ...value, labels: { part, ...value.labels } })),
  }));
}
