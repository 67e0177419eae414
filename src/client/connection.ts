import * as http from "node:http";
import * as https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { Failure, FAILURE_CODES, type FailureCode } from "../model/failure.js";
import { IDEMPOTENCY_HEADER } from "../model/idempotency-key.js";
import { DEFAULT_REQUEST_LIMITS, type Encoding } from "../model/wire/request-context.js";
import { decodeAnswer } from "./answer-decoder.js";
import { SluiceError } from "./errors.js";
import type { SplitLimits } from "./request-split.js";

export interface RetryOptions {
  /** Tries in all; 1 turns retries off. Default 6. */
  readonly attempts?: number;
  /** The pause doubles from this, with jitter, and is never less than the server's Retry-After. Default 100. */
  readonly firstDelayMs?: number;
  /** Default 5,000. */
  readonly maxDelayMs?: number;
}

export interface ClientOptions {
  /** Default `http://127.0.0.1:8080`. */
  readonly url?: string;
  readonly token?: string | undefined;
  /** The PEM certificates to trust for an `https` URL, in place of the system's. */
  readonly ca?: string | Buffer | undefined;
  /** For each request, from its start to the end of its answer. Default 60,000. */
  readonly timeoutMs?: number;
  readonly retry?: RetryOptions;
  /** Where a call is split. Default 1,000. */
  readonly maxOperations?: number;
  /** Default 8 MiB. */
  readonly maxRequestBytes?: number;
}

export interface CallOptions {
  readonly signal?: AbortSignal | undefined;
}

interface Request extends CallOptions {
  readonly path: string;
  /** A GET has none. */
  readonly body?: Buffer;
  readonly encoding?: Encoding;
  readonly answerEncoding?: Encoding;
  readonly idempotencyKey?: string | undefined;
  /** It changes nothing, so its outcome is never in doubt. */
  readonly readOnly?: boolean;
  /** How long the server is asked to wait, on top of the timeout. */
  readonly waitsMs?: number;
}

export type Answer = Record<string, unknown>;

const MEDIA_TYPES = { json: "application/json", bson: "application/bson" };
/** Shorter than servers and balancers wait, so that a request is not sent into a connection as it closes. */
const IDLE_SOCKET_MS = 4000;
const MAX_RETRY_AFTER_MS = 60_000;
/** Waiting does not mend a certificate. */
const TLS_FAULT = /CERT|TLS|SSL|SELF_SIGNED|UNABLE_TO_|EPROTO/;

const retryAfterMs = new WeakMap<SluiceError, number>();

/** HTTP to one Sluice. It tells a request that cannot have arrived from one that may have. */
export class Connection {
  readonly limits: SplitLimits;
  readonly #origin: string;
  readonly #basePath: string;
  readonly #send: typeof http.request;
  readonly #agent: http.Agent;
  readonly #authorization: { authorization?: string };
  readonly #timeoutMs: number;
  readonly #retry: Required<RetryOptions>;

  constructor({ url = "http://127.0.0.1:8080", token, ca, retry = {}, ...options }: ClientOptions) {
    const parsed = URL.canParse(url) ? new URL(url) : undefined;
    if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.username || parsed.password) {
      throw new TypeError("The URL must look like http://127.0.0.1:8080, with no user name or password.");
    }
    if (token !== undefined && !/^[!-~]+$/.test(token))
      throw new TypeError("The token must be printable ASCII, without spaces.");
    const secure = parsed.protocol === "https:";
    const pooling = { keepAlive: true, timeout: IDLE_SOCKET_MS };
    this.#origin = parsed.origin;
    this.#basePath = parsed.pathname.replace(/\/+$/, "");
    this.#send = secure ? https.request : http.request;
    this.#agent = secure ? new https.Agent({ ...pooling, ca }) : new http.Agent(pooling);
    this.#authorization = token === undefined ? {} : { authorization: `Bearer ${token}` };
    this.#timeoutMs = positive("timeoutMs", options.timeoutMs ?? 60_000);
    this.#retry = {
      attempts: positive("retry.attempts", retry.attempts ?? 6),
      firstDelayMs: positive("retry.firstDelayMs", retry.firstDelayMs ?? 100),
      maxDelayMs: positive("retry.maxDelayMs", retry.maxDelayMs ?? 5000),
    };
    this.limits = {
      maxOperations: positive("maxOperations", options.maxOperations ?? DEFAULT_REQUEST_LIMITS.maxOperations),
      maxRequestBytes: positive("maxRequestBytes", options.maxRequestBytes ?? 8 * 1024 * 1024),
    };
  }

  /** Sends once. */
  send(request: Request): Promise<Answer | SluiceError> {
    const { path, body, signal, encoding = "json", answerEncoding = encoding } = request;
    if (signal?.aborted) return Promise.resolve(aborted(signal, false));
    return new Promise((resolve) => {
      const outgoing = this.#send(this.#origin, {
        method: body ? "POST" : "GET",
        path: this.#basePath + path,
        agent: this.#agent,
        headers: {
          ...this.#authorization,
          ...(request.idempotencyKey !== undefined && { [IDEMPOTENCY_HEADER]: request.idempotencyKey }),
          accept: MEDIA_TYPES[answerEncoding],
          ...(body && { "content-type": MEDIA_TYPES[encoding], "content-length": body.length }),
        },
      });
      let connected = false;
      const inDoubt = (): boolean => connected && request.readOnly !== true;
      const finish = (outcome: Answer | SluiceError): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", onAbort);
        resolve(outcome);
      };
      const giveUp = (error: SluiceError): void => {
        finish(error);
        outgoing.destroy();
      };
      const lost = (code: FailureCode, reason: string, cause?: NodeJS.ErrnoException): void => {
        const retryable = !inDoubt() && !TLS_FAULT.test(cause?.code ?? "");
        giveUp(
          new SluiceError(
            new Failure(code, `No answer from ${this.#origin}: ${reason}`, retryable, inDoubt()),
            { cause },
          ),
        );
      };
      const onError = (error: NodeJS.ErrnoException): void =>
        lost("UNAVAILABLE", error.message || String(error.code), error);
      const onAbort = (): void => signal && giveUp(aborted(signal, inDoubt()));
      const limitMs = this.#timeoutMs + (request.waitsMs ?? 0);
      const timer = setTimeout(
        () => lost("DEADLINE_EXCEEDED", `${limitMs} ms have passed`),
        Math.min(limitMs, 2 ** 31 - 1),
      );
      signal?.addEventListener("abort", onAbort);
      outgoing.on("error", onError).on("socket", (socket) => {
        if (outgoing.reusedSocket) connected = true;
        else socket.once("encrypted" in socket ? "secureConnect" : "connect", () => (connected = true));
      });
      outgoing.on("response", (incoming) => {
        const chunks: Buffer[] = [];
        incoming.on("error", onError).on("data", (chunk: Buffer) => chunks.push(chunk));
        incoming.on("end", () =>
          finish(interpret(incoming, Buffer.concat(chunks), request.readOnly === true)),
        );
      });
      outgoing.end(body);
    });
  }

  /** For a request that is safe to repeat. Once a try may have landed, the final error says so. */
  async sendUntilAnswered(
    request: Request,
    isFinal?: (error: SluiceError) => boolean,
  ): Promise<Answer | SluiceError> {
    let doubt: SluiceError | undefined;
    for (let attempt = 1; ; attempt++) {
      const outcome = await this.send(request);
      if (!(outcome instanceof SluiceError)) return outcome;
      const again = (outcome.retryable || outcome.outcomeUnknown) && isFinal?.(outcome) !== true;
      if (!again || !(await this.pause(attempt, request.signal, outcome))) {
        if (doubt === undefined || outcome.outcomeUnknown) return outcome;
        const message = `${outcome.message} An earlier try may have landed: ${doubt.message}`;
        return new SluiceError(new Failure(outcome.code, message, false, true), outcome);
      }
      if (outcome.outcomeUnknown) doubt = outcome;
    }
  }

  /** Waits before another try, or returns false when there is to be none. An abort ends the wait early. */
  async pause(attempt: number, signal: AbortSignal | undefined, error?: SluiceError): Promise<boolean> {
    const { attempts, firstDelayMs, maxDelayMs } = this.#retry;
    if (attempt >= attempts || signal?.aborted) return false;
    const backoffMs = Math.min(maxDelayMs, firstDelayMs * 2 ** (attempt - 1)) * (0.5 + Math.random() / 2);
    await sleep(backoffMs + ((error && retryAfterMs.get(error)) ?? 0), undefined, { signal }).catch(
      () => undefined,
    );
    return true;
  }

  close(): void {
    this.#agent.destroy();
  }
}

export function jsonBody(fields: object): Buffer {
  return Buffer.from(JSON.stringify(fields));
}

export function answerOrThrow(outcome: Answer | SluiceError): Answer {
  if (outcome instanceof SluiceError) throw outcome;
  return outcome;
}

/** Something answered with success, but not as Sluice would. */
export function unreadableAnswer(readOnly: boolean): SluiceError {
  return new SluiceError(
    new Failure("INTERNAL", "The answer is not one of Sluice's. Is the URL right?", false, !readOnly),
  );
}

export function positive(name: string, value: number): number {
  if (!(value > 0)) throw new RangeError(`${name} must be a number above 0.`);
  return value;
}

function aborted(signal: AbortSignal, outcomeUnknown: boolean): SluiceError {
  return new SluiceError(new Failure("DEADLINE_EXCEEDED", "The call was aborted.", false, outcomeUnknown), {
    cause: signal.reason,
  });
}

function interpret(
  { statusCode: status = 0, headers }: http.IncomingMessage,
  body: Buffer,
  readOnly: boolean,
): Answer | SluiceError {
  const type = headers["content-type"] ?? "";
  if (status === 200)
    return (
      decodeAnswer(body, type.startsWith(MEDIA_TYPES.bson) ? "bson" : "json") ?? unreadableAnswer(readOnly)
    );
  const problem = type.startsWith("application/problem+json") ? decodeAnswer(body, "json") : undefined;
  const { detail, code: givenCode, retryable: givenRetryable, outcome_unknown } = problem ?? {};
  const code = FAILURE_CODES.find((known) => known === givenCode);
  // A 5xx without one of Sluice's codes may be a proxy's, sent after it had passed the request on.
  const unsure = outcome_unknown === true || status === 500 || (status > 500 && code === undefined);
  const retryable = unsure
    ? readOnly
    : givenRetryable === true || (givenRetryable === undefined && status === 429);
  const message =
    typeof detail === "string" ? detail : `HTTP ${status} ${http.STATUS_CODES[status] ?? ""}`.trim();
  const error = new SluiceError(
    new Failure(code ?? codeOf(status), message, retryable, unsure && !readOnly),
    { status, problem },
  );
  const seconds = Number(headers["retry-after"]);
  if (seconds > 0) retryAfterMs.set(error, Math.min(seconds * 1000, MAX_RETRY_AFTER_MS));
  return error;
}

function codeOf(status: number): FailureCode {
  if (status === 413 || status === 429) return "RESOURCE_EXHAUSTED";
  if (status === 404 || status === 410) return "NOT_FOUND";
  return status < 500 ? "INVALID_ARGUMENT" : "UNAVAILABLE";
}
