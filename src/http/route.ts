import type { Scope } from "../config/access.js";
import type { z } from "zod";
import type { Caller } from "../actors/ports/store-port.js";
import type { Encoding } from "../model/wire/request-context.js";
import type { Gateway } from "./gateway/gateway.js";
import type { Services } from "../service/services.js";

export const JSON_TYPE = "application/json; charset=utf-8";

export interface RouteRequest<Params = unknown, Query = unknown, Body = unknown> {
  readonly params: Params;
  readonly query: Query;
  readonly body: Body;
  /** The body as it was sent. Documents are parsed from here, since `JSON.parse` changes their values. */
  readonly bytes: Buffer;
  readonly encoding: Encoding;
  /** What `Accept` asks for, else the body's encoding. */
  readonly answerEncoding: Encoding;
  /** Path and query, undecoded. */
  readonly url: string;
  readonly authorization: string | undefined;
  readonly caller: Caller;
}

/** An answer that is already encoded. */
export class Encoded<Body extends Buffer | string = Buffer | string> {
  constructor(
    readonly body: Body,
    readonly contentType = JSON_TYPE,
    readonly status = 200,
    readonly headers?: Readonly<Record<string, string>>,
  ) {}
}

/** A `Problem`, `RequestProblem` or `Failure` becomes a problem document, an `Encoded` goes as it is, and any other object as JSON. */
export type Answer = object;

export interface Route<Params = unknown, Query = unknown, Body = unknown> {
  readonly method: "GET" | "POST" | "PUT" | "DELETE";
  /** With `:name` for a parameter. */
  readonly path: string;
  readonly summary: string;
  /** What a token needs, where tokens are configured. A `public` route needs no token. */
  readonly scope: Scope | "public";
  /** It brings new work, so it is refused while memory is short or the process drains, and by a worker if it writes. */
  readonly bringsWork?: true;
  readonly params?: z.ZodType<Params>;
  /** Values arrive as text: use `z.coerce`. */
  readonly query?: z.ZodType<Query>;
  /** A small JSON body, checked before `handle`. */
  readonly body?: z.ZodType<Body>;
  /** Describes a body that holds documents. `handle` parses it from `bytes`. */
  readonly rawBody?: z.ZodType;
  readonly answer?: z.ZodType;
  /**
   * Has a gateway pass the request on unchanged, to an engine of the Store. Where `store` cannot tell, each
   * Store is asked until one answers other than 404.
   */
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
  ): Answer | Promise<Answer>;
}

/** Gives `handle` and `forward` the types that the schemas describe. */
export function defineRoute<Params, Query, Body>(route: Route<Params, Query, Body>): Route {
  return route;
}
