import { Encoded, type Answer, type RouteRequest } from "../message.js";
import type { Gateway } from "./gateway.js";

const NOT_STOPPED = 409;

/** Any process can resume a partition that has stopped, but only its holder one that has failed. The others say 409. */
export async function resumeAtGateway(
  request: RouteRequest<unknown, unknown, { store: string }>,
  gateway: Gateway,
): Promise<Answer> {
  const first = await gateway.forward(request, request.body.store);
  if (!(first instanceof Encoded) || first.status !== NOT_STOPPED) return first;
  for (const peer of gateway.stores.get(request.body.store)?.all.filter(({ live }) => live) ?? []) {
    const outcome = await peer.call(gateway.callOf(request));
    if (outcome.kind === "answered" && outcome.answer.status === 200) return outcome.answer;
  }
  return first;
}
