import type { Sampled } from "../../service/metrics/sampled.js";
import type { Gateway } from "./gateway.js";

export function gatewayMetrics({ peers, stores }: Gateway): Sampled[] {
  return [
    {
      name: "gateway_peer_up",
      help: "1 while an engine or worker answers and is not shutting down",
      labels: ["peer"],
      sample: (emit) => peers.forEach((peer) => emit(Number(peer.live), { peer: peer.url })),
    },
    {
      name: "gateway_calls_total",
      help: "Calls to peers: answered, unsent, or lost on the way",
      labels: ["peer", "outcome"],
      sample(emit) {
        for (const { url, outcomes } of peers.values()) {
          for (const [outcome, count] of Object.entries(outcomes)) emit(count, { peer: url, outcome });
        }
      },
    },
    {
      name: "gateway_bytes_in_flight",
      help: "What waits for a Store's engines",
      labels: ["store"],
      sample: (emit) => stores.forEach((store) => emit(store.bytesInFlight, { store: store.name })),
    },
  ];
}
