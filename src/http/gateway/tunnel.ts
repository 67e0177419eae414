import { z } from "zod";
import { Failure, unavailable, withUnknownOutcome } from "../../model/failure.js";
import { unknownStore } from "../../model/wire/operation-reader.js";
import type { Tunnel, TunnelCall, TunnelledMethod } from "../../service/tunnel.js";
import { Encoded, TUNNEL_TYPE } from "../message.js";
import { Problem } from "../problem.js";
import { defineRoute, type Route } from "../route.js";
import { type Gateway, noEngine, type StorePeers } from "./gateway.js";
import type { Peer } from "./peer.js";
import { refusalIn } from "./scatter.js";

const pathOf = (method: string): string => `/relay/1/${method}`;

/** Only a gateway calls these, so the API's description leaves them out. A front passes them on to its parts. */
export function tunnelRoutes(methods: readonly TunnelledMethod[], gateway?: Gateway): Route[] {
  const onward = gateway?.parts && tunnelThrough(gateway);
  return methods.map((method) =>
    defineRoute({
      method: "POST",
      path: pathOf(method.name),
      summary: `A gateway's ${method.name} call`,
      scope: method.scope,
      bringsWork: true,
      rawBody: z.unknown(),
      tunnelled: true,
      handle: async (request, services) =>
        new Encoded(await method.answer(request, services, onward), TUNNEL_TYPE),
      ...(!onward && {
        handleAtGateway: () => new Problem(421, "This process is a gateway, and only an engine takes this."),
      }),
    }),
  );
}

export function tunnelThrough(gateway: Gateway): Tunnel {
  async function spread<Item>(
    store: StorePeers,
    items: readonly Item[],
    call: TunnelCall<Item>,
    tried: readonly Peer[],
    last?: Failure,
  ): Promise<void> {
    const candidates = gateway.candidates(store, tried);
    const byEngine = new Map<Peer, Item[]>();
    for (const item of items) {
      const engine = gateway.engineFor(call.keyOf(item), candidates);
      if (engine === undefined) return call.settle(items, { kind: "failed", failure: noEngine(store, last) });
      if (byEngine.get(engine)?.push(item) === undefined) byEngine.set(engine, [item]);
    }
    await Promise.all([...byEngine].map(([engine, part]) => deliver(store, engine, part, call, tried)));
  }

  async function deliver<Item>(
    store: StorePeers,
    engine: Peer,
    items: readonly Item[],
    call: TunnelCall<Item>,
    tried: readonly Peer[],
  ): Promise<void> {
    const { writes, authorization, idempotencyKey, signal } = call;
    if (signal.aborted)
      return call.settle(items, { kind: "refused", failure: unavailable("The caller left.") });
    const sent = {
      method: "POST",
      url: pathOf(call.method),
      authorization,
      idempotencyKey,
      signal,
      contentType: TUNNEL_TYPE,
      body: call.bodyOf(items),
      timeoutMs: gateway.settings.requestTimeoutMs,
    };
    const delivery = await gateway.deliver(store, engine, sent, writes);
    if ("turnedAway" in delivery) return spread(store, items, call, [...tried, engine], delivery.turnedAway);
    if (delivery instanceof Failure) return call.settle(items, { kind: "failed", failure: delivery });
    if (delivery.status === 200) return call.settle(items, { kind: "answered", bytes: delivery.body });
    const refusal = refusalIn(delivery);
    if (refusal) return call.settle(items, { kind: "refused", failure: refusal });
    const failure = unavailable(`${engine.name} answered HTTP ${delivery.status}.`);
    call.settle(items, { kind: "failed", failure: writes ? withUnknownOutcome(failure) : failure });
  }

  return {
    async send(name, items, call) {
      const store = gateway.stores.get(name);
      if (store === undefined) return call.settle(items, { kind: "failed", failure: unknownStore(name) });
      const refusal = gateway.refusal(store);
      if (refusal) return call.settle(items, { kind: "refused", failure: refusal });
      await spread(store, items, call, []);
    },
  };
}
