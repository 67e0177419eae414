import { Agent, type IncomingMessage, request as plainRequest } from "node:http";
import { Agent as TlsAgent, request as tlsRequest } from "node:https";
import { urlToHttpOptions } from "node:url";
import type { Environment } from "../../model/environment.js";
import { IDEMPOTENCY_HEADER } from "../../model/idempotency-key.js";
import { Encoded } from "../message.js";
import { hashOf } from "./rendezvous.js";

export interface PeerSettings {
  /** Sent in place of the caller's own. */
  readonly token: string | undefined;
  /** PEM text. */
  readonly tls: { readonly ca?: string; readonly cert?: string; readonly key?: string } | undefined;
  readonly connectTimeoutMs: number;
  readonly maxAnswerBytes: number;
}

export interface PeerCall {
  readonly method: string;
  readonly url: string;
  readonly authorization?: string | undefined;
  readonly idempotencyKey?: string | undefined;
  readonly contentType?: string | undefined;
  readonly accept?: string | undefined;
  readonly body?: Buffer | undefined;
  readonly timeoutMs: number;
  /** Hangs up, which tells the peer that its caller has left. */
  readonly signal?: AbortSignal;
}

export type PeerOutcome =
  | { readonly kind: "answered"; readonly answer: Encoded<Buffer> }
  /** No byte of the request left this process. */
  | { readonly kind: "unsent"; readonly reason: string }
  /** The peer may have acted on it. */
  | { readonly kind: "lost"; readonly reason: string; readonly timedOut: boolean };

/** Node shortens it to just under the peer's own keep-alive time, so that no call meets a closing connection. */
const IDLE_CONNECTION_MS = 30_000;
const PROBE_TIMEOUT_MS = 3000;

/** Another Sluice process, as a gateway sees it. It never sends a call twice. */
export class Peer {
  /** Its URL, or the name of a part. */
  readonly name: string;
  readonly seed: number;
  readonly outcomes = { answered: 0, unsent: 0, lost: 0 };
  #settings: PeerSettings;
  readonly #environment: Environment;
  #agent: Agent;
  readonly #secure: boolean;
  #target: ReturnType<typeof urlToHttpOptions> | undefined;
  #live = true;
  /** From its last answer to a probe. */
  #stores: Readonly<Record<string, unknown>> | undefined;

  /** It cannot be reached until `moveTo` says where it is. */
  constructor(name: string, settings: PeerSettings, environment: Environment) {
    this.name = name;
    this.seed = hashOf(name);
    this.#settings = settings;
    this.#environment = environment;
    this.#secure = name.startsWith("https:");
    this.#agent = this.#newAgent();
  }

  /** Takes another token and certificates. Calls under way finish on their connections, which then idle out. */
  renew(settings: PeerSettings): void {
    this.#settings = settings;
    if (this.#secure) this.#agent = this.#newAgent();
  }

  /** A part has another port in each life, and none in between. */
  moveTo(url: string | undefined): void {
    const parsed = url === undefined ? undefined : urlToHttpOptions(new URL(url));
    this.#target = parsed && { hostname: parsed.hostname, port: parsed.port };
    if (parsed === undefined) this.#live = false;
  }

  /** It answers, and is not shutting down. */
  get live(): boolean {
    return this.#live;
  }

  /** Whether it last said that it has the Store, or has not said yet. */
  has(store: string): boolean {
    return this.#stores === undefined || Object.hasOwn(this.#stores, store);
  }

  /** What its readiness last said of the Store. */
  stateOf(store: string): string | undefined {
    const state = this.#stores?.[store];
    return typeof state === "string" ? state : undefined;
  }

  isHealthyFor(store: string): boolean {
    return this.#live && (this.#stores === undefined || this.#stores[store] === "ok");
  }

  markDown(reason: string): void {
    if (this.#live) this.#environment.logger.warn({ peer: this.name, reason }, "A peer is down");
    this.#live = false;
  }

  async probe(): Promise<void> {
    const outcome = await this.#send({ method: "GET", url: "/readyz", timeoutMs: PROBE_TIMEOUT_MS });
    if (outcome.kind !== "answered") return this.markDown(outcome.reason);
    const { status, stores } = jsonOf(outcome.answer);
    if (status === "draining") return this.markDown("it is shutting down");
    if (typeof stores !== "object" || stores === null) {
      return this.markDown(`/readyz answered HTTP ${outcome.answer.status}, and not as Sluice does`);
    }
    if (!this.#live) this.#environment.logger.info({ peer: this.name }, "A peer is back");
    this.#live = true;
    this.#stores = stores as Record<string, unknown>;
  }

  async call(call: PeerCall): Promise<PeerOutcome> {
    const outcome = await this.#send(call);
    this.outcomes[outcome.kind]++;
    if (outcome.kind === "unsent") this.markDown(outcome.reason);
    return outcome;
  }

  close(): void {
    this.#live = false;
    this.#agent.destroy();
  }

  #newAgent(): Agent {
    const options = { keepAlive: true, maxFreeSockets: 1024, timeout: IDLE_CONNECTION_MS, noDelay: true };
    return this.#secure ? new TlsAgent({ ...options, ...this.#settings.tls }) : new Agent(options);
  }

  #send(call: PeerCall): Promise<PeerOutcome> {
    if (this.#target === undefined) return Promise.resolve({ kind: "unsent", reason: "it is not running" });
    const { token, connectTimeoutMs, maxAnswerBytes } = this.#settings;
    const { clock } = this.#environment;
    const authorization = token === undefined ? call.authorization : `Bearer ${token}`;
    const headers = {
      ...(authorization !== undefined && { authorization }),
      ...(call.idempotencyKey !== undefined && { [IDEMPOTENCY_HEADER]: call.idempotencyKey }),
      ...(call.accept !== undefined && { accept: call.accept }),
      ...(call.body && { "content-type": call.contentType, "content-length": call.body.length }),
    };
    return new Promise((resolve) => {
      const options = { ...this.#target, agent: this.#agent, method: call.method, path: call.url, headers };
      const request = this.#secure ? tlsRequest(options) : plainRequest(options);
      let sent = false;
      const fail = (reason: string, timedOut = false): void => {
        cancelTimer();
        request.destroy();
        resolve(sent ? { kind: "lost", reason, timedOut } : { kind: "unsent", reason });
      };
      const onError = (error: NodeJS.ErrnoException): void =>
        fail(error.message || (error.code ?? "no connection"));
      let cancelTimer = clock.after(connectTimeoutMs, () =>
        fail(`no connection within ${connectTimeoutMs} ms`),
      );
      // Nothing is written before the connection stands, so a failure until then is certain to have sent nothing.
      const write = (): void => {
        sent = true;
        cancelTimer();
        cancelTimer = clock.after(call.timeoutMs, () => fail(`no answer within ${call.timeoutMs} ms`, true));
        request.end(call.body);
      };
      // A call that has not been sent goes on, or the peer would pass for one that cannot be reached.
      const hangUp = (): void => void (sent && fail("its caller left"));
      call.signal?.addEventListener("abort", hangUp);
      request.once("close", () => call.signal?.removeEventListener("abort", hangUp));
      request.on("error", onError);
      request.once("socket", (socket) => {
        if (request.reusedSocket) write();
        else socket.once(this.#secure ? "secureConnect" : "connect", write);
      });
      request.once("response", (response) => {
        const chunks: Buffer[] = [];
        let bytes = 0;
        response.on("error", onError);
        response.on("data", (chunk: Buffer) => {
          chunks.push(chunk);
          if ((bytes += chunk.length) > maxAnswerBytes) fail(`its answer is over ${maxAnswerBytes} bytes`);
        });
        response.on("end", () => {
          cancelTimer();
          resolve({ kind: "answered", answer: answerOf(response, Buffer.concat(chunks, bytes)) });
        });
      });
    });
  }
}

function answerOf({ statusCode, headers }: IncomingMessage, body: Buffer): Encoded<Buffer> {
  const { "retry-after": retryAfter, "www-authenticate": challenge } = headers;
  const passed = {
    ...(retryAfter && { "retry-after": retryAfter }),
    ...(challenge && { "www-authenticate": challenge }),
  };
  return new Encoded(body, headers["content-type"], statusCode, passed);
}

/** The members of an answer that holds no documents. None, when it is not a JSON object. */
export function jsonOf(answer: Encoded): Readonly<Record<string, unknown>> {
  try {
    const value: unknown = JSON.parse(answer.body.toString());
    return typeof value === "object" && value !== null ? (value as Record<string, unknown>) : {};
  } catch {
    return {};
  }
}
