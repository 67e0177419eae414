import type { Caller } from "../actors/ports/store-port.js";
import type { Encoding } from "../model/wire/request-context.js";

export const JSON_TYPE = "application/json; charset=utf-8";
export const BSON_TYPE = "application/bson";
export const TUNNEL_TYPE = "application/octet-stream";
export const MEDIA_TYPES = { json: JSON_TYPE, bson: BSON_TYPE };

export interface RouteRequest<Params = unknown, Query = unknown, Body = unknown> {
  readonly params: Params;
  readonly query: Query;
  readonly body: Body;
  /** The body as it was sent. Documents are parsed from here, since `JSON.parse` changes their values. */
  readonly bytes: Buffer;
  readonly encoding: Encoding;
  /** What `Accept` asks for, else the body's encoding. */
  readonly answerEncoding: Encoding;
  readonly method: string;
  /** Path and query, undecoded. */
  readonly url: string;
  readonly authorization: string | undefined;
  readonly idempotencyKey: string | undefined;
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
