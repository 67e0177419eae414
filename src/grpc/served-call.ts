import { type Metadata, type ServerInterceptingCallInterface, status } from "@grpc/grpc-js";
import type { Histogram } from "prom-client";
import type { Caller } from "../actors/ports/store-port.js";
import type { Scope } from "../config/access.js";
import { Failure, invalid, overloaded } from "../model/failure.js";
import { IDEMPOTENCY_HEADER } from "../model/idempotency-key.js";
import type { Lease } from "../model/memory-budget.js";
import type { Work } from "../service/admission.js";
import { bugFailure } from "../service/refusal.js";
import type { Services } from "../service/services.js";
import { encoded, type Ending, type Frame } from "./call.js";
import type { Connection, Connections, Transfer } from "./connections.js";
import type { GatewayCall } from "./gateway.js";
import { OK, type Status, statusOf } from "./status.js";

export interface Method extends Work {
  readonly name: string;
  readonly seconds: Histogram<"method" | "status">;
  answer(call: GatewayCall): Promise<Ending>;
}

/** Frames are encoded and handed to HTTP/2 only while less than this waits there for the reader. */
const WINDOW_BYTES = 256 * 1024;
/** What a call usually takes on its socket beside its request. Left out, it would add up to look like a stalled one. */
const HEADER_BYTES = 256;
/** An answer of less takes no more than its stream does, and those are limited in number. */
const UNCOUNTED_BYTES = 1024;
const NO_BYTES = Buffer.alloc(0);

const NO_ROOM = overloaded(
  "Too many large messages are in transit (http.max_transfer_bytes). Nothing was written; try again.",
);
const TOO_SLOW = new Failure(
  "DEADLINE_EXCEEDED",
  "The request did not arrive in time (http.transfer_timeout).",
);
const NOT_ONE = invalid("The call takes exactly one request message.");

export function tokenRefusal(
  { tokens }: Services,
  authorization: string | undefined,
  scope: Scope | "public",
): Status | undefined {
  if (scope === "public" || !tokens.required) return undefined;
  const scopes = tokens.scopesOf(authorization);
  if (scopes === undefined) {
    const details = "This call needs a valid token, sent as the metadata `authorization: Bearer TOKEN`.";
    return { code: status.UNAUTHENTICATED, details };
  }
  if (scopes.includes(scope)) return undefined;
  return { code: status.PERMISSION_DENIED, details: `The token lacks the scope "${scope}".` };
}

/** Several values are joined as HTTP's are, and so are no valid token or key. */
export function textOf(metadata: Metadata, name: string): string | undefined {
  const values = metadata.get(name);
  return values.length === 0 ? undefined : values.join(", ");
}

/**
 * One call on the gRPC port, from its metadata to its status. It drives the library's call itself, as an interceptor
 * may. A handler would start only when the request has been received, too late to refuse it unread, and its stream would
 * wait for the socket after every frame.
 */
export class ServedCall implements GatewayCall, Caller, Transfer {
  bytes: Buffer = NO_BYTES;
  left = false;
  memory: Lease | undefined;
  authorization: string | undefined;
  idempotencyKey: string | undefined;
  unsentBytes: number | undefined;
  readonly #method: Method;
  readonly #wire: ServerInterceptingCallInterface;
  readonly #services: Services;
  readonly #connections: Connections;
  readonly #connection: Connection | undefined;
  readonly #startedMs: number;
  #received = false;
  #aborter: AbortController | undefined;
  #frames: (Frame | undefined)[] = [];
  #next = 0;
  #queuedBytes = 0;
  #windowBytes = 0;
  #heldBytes = 0;
  /** Set when the last frame has been queued. */
  #status: Status | undefined;

  constructor(
    method: Method,
    wire: ServerInterceptingCallInterface,
    services: Services,
    connections: Connections,
  ) {
    this.#method = method;
    this.#wire = wire;
    this.#services = services;
    this.#connections = connections;
    const { remoteAddress, remotePort } = wire.getConnectionInfo();
    this.#connection = connections.of(`${remoteAddress}:${remotePort}`);
    this.#startedMs = services.environment.clock.elapsedMs();
  }

  get caller(): Caller {
    return this;
  }

  get signal(): AbortSignal {
    this.#aborter ??= new AbortController();
    if (this.left) this.#aborter.abort();
    return this.#aborter.signal;
  }

  onReceiveMetadata(metadata: Metadata): void {
    const method = this.#method;
    const { admission } = this.#services;
    this.authorization = textOf(metadata, "authorization");
    this.idempotencyKey = textOf(metadata, IDEMPOTENCY_HEADER);
    const refusal =
      tokenRefusal(this.#services, this.authorization, method.scope) ?? admission.refusal(method);
    if (refusal) return this.#end(refusal);
    if (method.bringsWork && this.#connections.isFull) return this.refuse("room");
    if (this.#connection) this.#connections.begin(this, this.#connection);
    this.#wire.startRead();
  }

  onReceiveMessage(bytes: Buffer): void {
    if (this.#received) return this.#end(NOT_ONE);
    this.#received = true;
    this.bytes = bytes;
    this.#wire.startRead();
  }

  onReceiveHalfClose(): void {
    if (this.#status) return;
    const method = this.#method;
    const { admission } = this.#services;
    const { length } = this.bytes;
    this.#connections.end(this);
    if (this.#connection) this.#connection.takenBytes += length + HEADER_BYTES;
    const refusal = this.#received ? admission.refusal(method, length) : NOT_ONE;
    const memory = refusal ?? (method.bringsWork && admission.reserve(length));
    if (memory instanceof Failure) return this.#end(memory);
    this.memory = memory;
    const awaited = admission.enter(method);
    const finish = (ending: Ending): void => {
      memory?.release();
      this.#end(ending ?? OK);
      if (awaited) admission.leave();
    };
    method.answer(this).then(finish, (error: unknown) => finish(this.#bug(error)));
  }

  /** The caller has cancelled, its deadline has passed, its connection is gone, or the status has been sent. */
  onCancel(): void {
    this.left = true;
    this.#frames = [];
    this.#connections.end(this);
    if (this.#status) return;
    this.#aborter?.abort();
    // The library looks at its own clock.
    const late = Number(this.#wire.getDeadline()) <= this.#services.environment.clock.nowMs() + 1;
    this.#conclude({ code: late ? status.DEADLINE_EXCEEDED : status.CANCELLED, details: "" });
  }

  refuse(cause: "time" | "room"): void {
    if (cause === "room") this.#services.admission.refused.transfers++;
    this.#end(cause === "room" ? NO_ROOM : TOO_SLOW);
  }

  send(frame: Frame): void {
    if (this.#status) return;
    // An actor gives results in the middle of its work, so whatever takes time or may throw waits for a turn of its own.
    if (this.#frames.push(frame) === this.#next + 1) queueMicrotask(() => this.#pump());
    this.#queuedBytes += weightOf(frame);
  }

  #end(ending: Status | Failure): void {
    if (this.#status) return;
    this.#connections.end(this);
    this.#conclude(ending instanceof Failure ? statusOf(ending, this.#method.name) : ending);
    this.#pump();
    // The call lives until its reader has taken the status. Only frames that are still to be encoded need the request.
    if (this.#next < this.#frames.length) this.#heldBytes = this.bytes.length;
    this.bytes = NO_BYTES;
    const unsent = this.#unsent();
    if (!this.#connection || unsent < UNCOUNTED_BYTES) return;
    this.unsentBytes = unsent;
    this.#connections.begin(this, this.#connection);
  }

  #unsent(): number {
    return this.#queuedBytes + this.#windowBytes + this.#heldBytes;
  }

  #conclude(ending: Status): void {
    const { environment } = this.#services;
    this.#status = ending;
    const seconds = (environment.clock.elapsedMs() - this.#startedMs) / 1000;
    this.#method.seconds.observe({ method: this.#method.name, status: status[ending.code] }, seconds);
  }

  #pump(): void {
    const frames = this.#frames;
    try {
      while (this.#next < frames.length && this.#windowBytes < WINDOW_BYTES) {
        const frame = frames[this.#next] as Frame;
        frames[this.#next++] = undefined;
        this.#queuedBytes -= weightOf(frame);
        this.#write(encoded(frame));
      }
    } catch (error) {
      this.#status = statusOf(this.#bug(error), this.#method.name);
      this.#next = frames.length;
    }
    if (this.unsentBytes !== undefined) this.unsentBytes = this.#unsent();
    if (this.left || !this.#status || this.#next < frames.length) return;
    // The status follows the frames that HTTP/2 still holds.
    this.left = true;
    this.#wire.sendStatus(this.#status);
  }

  #write(message: Buffer): void {
    const { length } = message;
    this.#windowBytes += length;
    this.#wire.sendMessage(message, () => {
      this.#windowBytes -= length;
      if (this.#next < this.#frames.length) this.#pump();
    });
  }

  #bug(error: unknown): Failure {
    const { name, scope } = this.#method;
    this.#services.environment.logger.error({ err: error, method: name }, "A call failed on a bug");
    return bugFailure(scope === "write" || scope === "admin");
  }
}

function weightOf(frame: Frame): number {
  return Buffer.isBuffer(frame) ? frame.length : frame.bytes;
}
