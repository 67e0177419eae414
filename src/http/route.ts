import type { z } from "zod";
import type { Work } from "../service/admission.js";
import type { Services } from "../service/services.js";
import type { Gateway } from "./gateway/gateway.js";
import type { Answer, RouteRequest } from "./message.js";

export interface Route<Params = unknown, Query = unknown, Body = unknown> extends Work {
  readonly method: "GET" | "POST" | "PUT" | "DELETE";
  /** With `:name` for a parameter. */
  readonly path: string;
  readonly summary: string;
  readonly params?: z.ZodType<Params>;
  /** Values arrive as text: use `z.coerce`. */
  readonly query?: z.ZodType<Query>;
  /** A small JSON body, checked before `handle`. */
  readonly body?: z.ZodType<Body>;
  /** Describes a body that holds documents. `handle` parses it from `bytes`. */
  readonly rawBody?: z.ZodType;
  /** It honours the `Idempotency-Key` header. */
  readonly takesKey?: true;
  /** Its body is another transport's message, which a gateway tunnels. */
  readonly tunnelled?: true;
  readonly answer?: z.ZodType;
  /** Has a gateway pass the request on unchanged, to an engine of the Store. */
  readonly forward?: {
    store(request: NoInfer<RouteRequest<Params, Query, Body>>): string | undefined;
    /** How long the request asks to wait, on top of the gateway's own time limit. */
    waitsMs?(request: RouteRequest<Params, Query, Body>): number;
  };
  handle(request: RouteRequest<Params, Query, Body>, services: Services): Answer | Promise<Answer>;
  /** Takes the place of `handle` in a gateway, for a request that `forward` cannot pass on whole. */
  handleAtGateway?(
    request: NoInfer<RouteRequest<Params, Query, Body>>,
    gateway: Gateway,
    services: Services,
  ): Answer | Promise<Answer>;
}

/** Gives `handle` and `forward` the types that the schemas describe. */
export function defineRoute<Params, Query, Body>(route: Route<Params, Query, Body>): Route {
  return route;
}
