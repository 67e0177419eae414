import type { Metrics } from "../../service/metrics/metrics.js";
import type { Gateway } from "./gateway.js";

export function sampleGateway(metrics: Metrics, gateway: Gateway): void {
  const peers = () => Array.from(gateway.peers, ([peer, { live, outcomes }]) => ({ peer, live, outcomes }));
  metrics
    .sample(peers, "peer")
    .as([["gateway_peer_up", "1 while an engine or worker answers and is not shutting down", (r) => r.live]]);
  const calls = () =>
    peers().flatMap(({ peer, outcomes }) =>
      Object.entries(outcomes).map(([outcome, count]) => ({ peer, outcome, count })),
    );
  metrics
    .sample(calls, "peer", "outcome")
    .as([["gateway_calls_total", "Calls to peers: answered, unsent, or lost on the way", (r) => r.count]]);
  const stores = () => Array.from(gateway.stores, ([store, { bytesInFlight }]) => ({ store, bytesInFlight }));
  metrics
    .sample(stores, "store")
    .as([["gateway_bytes_in_flight", "What waits for a Store's engines", (r) => r.bytesInFlight]]);
}
