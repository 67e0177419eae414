import { Failure } from "../../model/failure.js";
import { parseJson } from "./json-spans.js";
import type { Reply, SearchEndpoint, SearchRequest } from "./search-endpoint.js";
import { classifyReply, garbled } from "./search-failures.js";
import { OWN_PREFIX, PROBE_ID } from "./search-names.js";
import type { SearchOptions } from "./search-options.js";

const PROBE_INTERVAL_MS = 1000;

/** Checks the credentials too, needs no cluster privilege, and works where `GET /` does not. */
const PING: SearchRequest = {
  method: "POST",
  path: "/_mget",
  body: JSON.stringify({ docs: [{ _index: OWN_PREFIX, _id: PROBE_ID }] }),
  repeatable: true,
};

interface Node {
  readonly endpoint: SearchEndpoint;
  down: boolean;
  /** Infinite while a probe is under way. */
  nextProbeAtMs: number;
}

/** Spreads requests over the endpoints, and goes on to the next only where that cannot apply a write twice. */
export class SearchCluster {
  readonly driver: SearchOptions["driver"];
  readonly requestTimeoutMs: number;
  readonly #nodes: readonly Node[];
  readonly #inFlight = new Set<AbortController>();
  #turn = 0;
  #closed = false;

  constructor(
    driver: SearchOptions["driver"],
    endpoints: readonly SearchEndpoint[],
    requestTimeoutMs: number,
  ) {
    this.driver = driver;
    this.requestTimeoutMs = requestTimeoutMs;
    this.#nodes = endpoints.map((endpoint) => ({ endpoint, down: false, nextProbeAtMs: 0 }));
  }

  async send(request: SearchRequest): Promise<Reply> {
    let reply: Reply = { kind: "unsent", cause: "the Store is closed" };
    for (const node of this.#candidates()) {
      if (this.#closed) break;
      reply = await this.#sendTo(node, request);
      // A node that keeps us waiting for a refresh is not at fault.
      const excused = reply.kind === "lost" && reply.timedOut && request.extraTimeMs !== undefined;
      if (!excused) node.down = blamesNode(reply);
      if (!blamesNode(reply) || !(request.repeatable || reply.kind === "unsent")) break;
    }
    return reply;
  }

  /** For a repeatable request whose reply holds no document. `missing` stands in for a 404. */
  async ask<T extends object>(request: Omit<SearchRequest, "repeatable">, missing?: T): Promise<T | Failure> {
    const reply = await this.send({ ...request, repeatable: true });
    if (reply.kind !== "answered") return classifyReply(reply).failure;
    if (reply.status === 404 && missing && reply.body.includes("index_not_found_exception")) return missing;
    if (reply.status !== 200) return classifyReply(reply).failure;
    const answer = parseJson(reply.body);
    return typeof answer === "object" && answer !== null ? (answer as T) : garbled();
  }

  async ping(): Promise<Failure | undefined> {
    const answer = await this.ask<{ docs?: unknown }>(PING);
    if (answer instanceof Failure) return answer;
    return Array.isArray(answer.docs) ? undefined : garbled();
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    for (const call of this.#inFlight) call.abort("the Store is closed");
    await Promise.all(this.#nodes.map((node) => node.endpoint.close()));
  }

  /** The nodes that are up, in rotation; then the others, as a last resort. */
  #candidates(): readonly Node[] {
    if (this.#nodes.length === 1) return this.#nodes;
    const up = this.#nodes.filter((node) => !node.down);
    const down = this.#nodes.filter((node) => node.down);
    if (up.length > 0) for (const node of down) void this.#probe(node);
    const first = this.#turn++ % Math.max(1, up.length);
    return [...up.slice(first), ...up.slice(0, first), ...down];
  }

  /** A node comes back by answering a ping, so that no write is risked on finding out. */
  async #probe(node: Node): Promise<void> {
    if (this.#closed || performance.now() < node.nextProbeAtMs) return;
    node.nextProbeAtMs = Infinity;
    node.down = blamesNode(await this.#sendTo(node, PING));
    node.nextProbeAtMs = performance.now() + PROBE_INTERVAL_MS;
  }

  async #sendTo(node: Node, request: SearchRequest): Promise<Reply> {
    const limitMs = this.requestTimeoutMs + (request.extraTimeMs ?? 0);
    const call = new AbortController();
    const timer = setTimeout(() => call.abort(`no answer within ${limitMs} ms`), limitMs);
    this.#inFlight.add(call);
    const reply = await node.endpoint.send(request, call.signal);
    this.#inFlight.delete(call);
    clearTimeout(timer);
    return reply;
  }
}

function blamesNode(reply: Reply): boolean {
  if (reply.kind === "answered") return reply.status >= 502 && reply.status <= 504;
  return reply.kind !== "oversized";
}
