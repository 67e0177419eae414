import { Readable } from "node:stream";
import { Client, Transport } from "@elastic/elasticsearch";
import type { SearchAuth, SearchTls } from "./search-options.js";

export interface SearchRequest {
  readonly method: "GET" | "HEAD" | "OPTIONS" | "POST" | "PUT" | "DELETE";
  readonly path: string;
  readonly query?: string;
  readonly body?: Buffer | string;
  readonly ndjson?: boolean;
  /** By names in lower case. */
  readonly headers?: Readonly<Record<string, string>>;
  /** Sending it twice does no harm. */
  readonly repeatable: boolean;
  /** Added to the time limit. */
  readonly extraTimeMs?: number;
  /** A successful reply that is longer is cut off as it arrives. */
  readonly maxReplyBytes?: number;
}

type ReplyHeaders = Readonly<Record<string, string | string[] | undefined>>;

export type Reply =
  | {
      readonly kind: "answered";
      readonly status: number;
      readonly body: Buffer;
      readonly headers: ReplyHeaders;
    }
  /** Not one byte left this process. */
  | { readonly kind: "unsent"; readonly cause: string }
  /** The cluster may have acted on the request, or may yet. */
  | { readonly kind: "lost"; readonly cause: string; readonly timedOut: boolean }
  | { readonly kind: "oversized" };

/** Above the 100 MB that a cluster takes by default, so whatever could be stored can be read. */
export const MAX_REPLY_BYTES = 128 * 1024 * 1024;

const CONNECT_TIMEOUT_MS = 5000;
/** Shorter than load balancers keep an idle connection: a write to one that is just closing has an unknown outcome. */
const KEEP_ALIVE_MS = 15_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Speaks plain JSON and asks for no product header, so that OpenSearch answers too. */
export class NeutralTransport extends Transport {
  constructor(options: ConstructorParameters<typeof Transport>[0]) {
    super({ ...options, productCheck: undefined, vendoredHeaders: undefined });
  }
}

/** One node. It sends each request once, and hands back the reply's bytes. */
export class SearchEndpoint {
  /** Holds no credentials. */
  readonly label: string;
  readonly #client: Client;
  /** As it stands in the Authorization header. */
  readonly #credential: string | undefined;

  constructor(url: URL, auth: SearchAuth | undefined, tls: SearchTls | undefined, requestTimeoutMs: number) {
    this.label = url.origin;
    this.#credential = auth && credentialOf(auth);
    this.#client = new Client({
      node: url.origin + url.pathname,
      auth,
      tls: { ...tls, timeout: Math.min(CONNECT_TIMEOUT_MS, requestTimeoutMs) },
      // No cap on connections, so a call never queues behind one that waits for a refresh. Callers bound their calls.
      agent: { connections: 0, keepAliveTimeout: KEEP_ALIVE_MS, keepAliveMaxTimeout: KEEP_ALIVE_MS },
      Transport: NeutralTransport,
      maxRetries: 0,
      // The client's own limit does not cover the reply's body. The signal given to `send` does.
      requestTimeout: LONGEST_TIMER_MS,
      enableMetaHeader: false,
    });
  }

  /** The reason that `signal` aborts with is the cause to report. */
  async send(request: SearchRequest, signal: AbortSignal): Promise<Reply> {
    const { method, path, query, body } = request;
    const headers: Record<string, string> = { accept: "application/json", ...request.headers };
    if (body !== undefined) {
      headers["content-type"] = request.ndjson ? "application/x-ndjson" : "application/json";
      headers["content-length"] = String(Buffer.byteLength(body));
    }
    // The client's errors do not say how far a request got. But it reads a stream only once it has a connection.
    let started = request.repeatable || body === undefined;
    const payload = started
      ? body
      : new Readable({
          read(): void {
            started = true;
            this.push(body);
            this.push(null);
          },
        });
    try {
      const reply = await this.#client.transport.request<Readable>(
        { method, path, querystring: query, body: payload },
        { headers, signal, asStream: true, meta: true },
      );
      const maxBytes = reply.statusCode === 200 ? request.maxReplyBytes : undefined;
      return this.#redacted(await collect(reply, maxBytes ?? MAX_REPLY_BYTES));
    } catch (error) {
      const reason: unknown = signal.aborted ? signal.reason : error;
      const cause = `${this.label}: ${reason instanceof Error ? reason.message || "cannot connect" : String(reason)}`;
      return started ? { kind: "lost", cause, timedOut: signal.aborted } : { kind: "unsent", cause };
    }
  }

  close(): Promise<void> {
    return this.#client.close();
  }

  /** An error's text reaches callers and logs, and a proxy's may quote our headers. */
  #redacted(reply: Reply): Reply {
    if (reply.kind !== "answered" || reply.status === 200 || this.#credential === undefined) return reply;
    return { ...reply, body: Buffer.from(reply.body.toString().replaceAll(this.#credential, "…")) };
  }
}

function credentialOf(auth: SearchAuth): string {
  return "apiKey" in auth ? auth.apiKey : Buffer.from(`${auth.username}:${auth.password}`).toString("base64");
}

async function collect(
  {
    statusCode: status,
    headers,
    body: stream,
  }: { statusCode: number; headers: ReplyHeaders; body: AsyncIterable<Buffer> },
  maxBytes: number,
): Promise<Reply> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of stream) {
    bytes += chunk.length;
    if (bytes > maxBytes) return { kind: "oversized" };
    chunks.push(chunk);
  }
  return {
    kind: "answered",
    status,
    headers,
    body: chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks, bytes),
  };
}
