import { setMaxListeners } from "node:events";
import { type Environment, sleep } from "../../model/environment.js";
import { Failure, overloaded, unavailable, withUnknownOutcome } from "../../model/failure.js";
import type { RequestLimits } from "../../model/wire/request-context.js";
import { noSuchStore } from "../../service/services.js";
import { type Encoded, MEDIA_TYPES, type RouteRequest } from "../message.js";
import { jsonOf, Peer, type PeerCall, type PeerOutcome, type PeerSettings } from "./peer.js";
import type { Placement } from "./placement.js";
import { rendezvous } from "./rendezvous.js";

export interface GatewaySettings extends PeerSettings {
  readonly stores: ReadonlyMap<
    string,
    { readonly engines: readonly string[]; readonly workers: readonly string[] }
  >;
  readonly limits: RequestLimits;
  readonly maxAnswerDocumentBytes: number;
  readonly requestTimeoutMs: number;
  readonly probeIntervalMs: number;
  /** For each Store, so that one that stalls leaves the others their room. */
  readonly maxBytesInFlight: number;
}

export interface StorePeers {
  readonly name: string;
  readonly engines: readonly Peer[];
  /** Engines and workers. */
  readonly all: readonly Peer[];
  bytesInFlight: number;
}

/** What a front has in place of configured engines. Each of them serves every Store. */
export interface Parts {
  readonly peers: readonly Peer[];
  readonly placement: Placement<Peer>;
}

/** What became of a call: an answer, a failure, or the certainty that another engine may be tried. */
export type Delivery = Encoded<Buffer> | Failure | { readonly turnedAway: Failure };

/** What a call costs in sockets and objects, whatever its body. */
const CALL_BYTES = 16 * 1024;

/** Knows which processes serve each Store and which of them answer. It keeps nothing else. */
export class Gateway {
  settings: GatewaySettings;
  readonly stores = new Map<string, StorePeers>();
  readonly peers = new Map<string, Peer>();
  readonly parts: Parts | undefined;
  readonly #environment: Environment;
  readonly #stopped = new AbortController();

  constructor(settings: GatewaySettings, environment: Environment, parts?: Parts) {
    this.settings = settings;
    this.parts = parts;
    for (const peer of parts?.peers ?? []) this.peers.set(peer.name, peer);
    this.#environment = environment;
    const peersAt = (urls: readonly string[]): Peer[] =>
      [...new Set(urls.map((url) => new URL(url).origin))].map((url) => {
        const peer = this.peers.get(url) ?? new Peer(url, settings, environment);
        peer.moveTo(url);
        this.peers.set(url, peer);
        return peer;
      });
    for (const [name, { engines, workers }] of settings.stores) {
      this.stores.set(name, {
        name,
        engines: parts?.peers ?? peersAt(engines),
        all: parts?.peers ?? peersAt([...engines, ...workers]),
        bytesInFlight: 0,
      });
    }
  }

  /** Resolves when every peer has been probed once. */
  async start(): Promise<void> {
    const peers = [...this.peers.values()];
    setMaxListeners(peers.length + 1, this.#stopped.signal);
    await Promise.all(peers.map((peer) => peer.probe()));
    for (const peer of peers) void this.#keepProbing(peer);
  }

  /** Only the token and the certificates may differ. */
  renew(settings: GatewaySettings): void {
    this.settings = settings;
    for (const peer of this.peers.values()) peer.renew(settings);
  }

  stop(): void {
    this.#stopped.abort();
    for (const peer of this.peers.values()) peer.close();
  }

  storeOf(name: string): StorePeers | Failure {
    return this.stores.get(name) ?? noSuchStore(name, this.stores.keys());
  }

  /** The named Store, or all of them. */
  storesOf(name: string | undefined): StorePeers[] | Failure {
    if (name === undefined) return [...this.stores.values()];
    const store = this.storeOf(name);
    return store instanceof Failure ? store : [store];
  }

  /** The best engines that have not been tried. One that looks down is still tried last: it may be back. */
  candidates({ name, engines }: StorePeers, tried: readonly Peer[]): Peer[] {
    const left = engines.filter((engine) => !tried.includes(engine) && (engine.has(name) || !engine.live));
    const healthy = left.filter((engine) => engine.isHealthyFor(name));
    const live = healthy.length > 0 ? healthy : left.filter((engine) => engine.live);
    return live.length > 0 ? live : left;
  }

  /** The one of `candidates` to which all that has this key goes. */
  engineFor(key: string, candidates: readonly Peer[]): Peer | undefined {
    const placed = this.parts?.placement.partOf(key);
    return placed && candidates.includes(placed) ? placed : rendezvous(key, candidates);
  }

  /** Why nothing more may be sent to the Store's engines now. */
  refusal(store: StorePeers): Failure | undefined {
    if (store.bytesInFlight < this.settings.maxBytesInFlight) return undefined;
    return overloaded(
      `Too much waits for the engines of Store "${store.name}" (gateway.max_bytes_in_flight).`,
    );
  }

  /** The request as it came, or with another body. */
  callOf(request: RouteRequest, body = request.bytes): PeerCall {
    return {
      method: request.method,
      url: request.url,
      authorization: request.authorization,
      idempotencyKey: request.idempotencyKey,
      contentType: MEDIA_TYPES[request.encoding],
      accept: MEDIA_TYPES[request.answerEncoding],
      body: body.length > 0 ? body : undefined,
      timeoutMs: this.settings.requestTimeoutMs,
    };
  }

  /** Sends once. `writes` says whether a call that is lost on the way may have changed something. */
  async deliver(store: StorePeers, engine: Peer, call: PeerCall, writes: boolean): Promise<Delivery> {
    const bytes = CALL_BYTES + (call.body?.length ?? 0);
    store.bytesInFlight += bytes;
    const outcome = await engine.call(call);
    store.bytesInFlight -= bytes;
    if (outcome.kind === "answered") {
      const { answer } = outcome;
      const reason = answer.status === 200 ? undefined : this.#reasonToMoveOn(engine, answer);
      return reason === undefined ? answer : { turnedAway: unavailable(`${engine.name} ${reason}.`) };
    }
    const failure = failureOfCall(engine, outcome);
    if (outcome.kind === "unsent" || (!writes && !outcome.timedOut)) return { turnedAway: failure };
    return writes ? withUnknownOutcome(failure) : failure;
  }

  /** Sends a whole request to the engine for `key`, or to the next while it is certain not to have landed. */
  async toEngine(store: StorePeers, key: string, call: PeerCall): Promise<Encoded<Buffer> | Failure> {
    const refusal = this.refusal(store);
    if (refusal) return refusal;
    const tried: Peer[] = [];
    let last: Failure | undefined;
    for (;;) {
      const engine = this.engineFor(key, this.candidates(store, tried));
      if (engine === undefined) return noEngine(store, last);
      const delivery = await this.deliver(store, engine, call, call.method !== "GET");
      if (!("turnedAway" in delivery)) return delivery;
      tried.push(engine);
      last = delivery.turnedAway;
    }
  }

  /** Passes a request on unchanged. With no Store named, each is asked until one answers other than 404. */
  async forward(request: RouteRequest, name: string | undefined, waitsMs = 0): Promise<Encoded | Failure> {
    const stores = this.storesOf(name);
    if (stores instanceof Failure) return stores;
    const call = this.callOf(request);
    const timed = { ...call, timeoutMs: call.timeoutMs + waitsMs };
    let answer: Encoded | Failure | undefined;
    for (const store of stores) {
      const next = await this.toEngine(store, request.url, timed);
      if (next instanceof Failure ? next.outcomeUnknown : next.status !== 404) return next;
      // While one Store cannot be asked, the others' 404 proves nothing.
      if (!(answer instanceof Failure)) answer = next;
    }
    return answer ?? noSuchStore("", []);
  }

  /** Refusals that are about this engine and not about the request. */
  #reasonToMoveOn(engine: Peer, answer: Encoded): string | undefined {
    const { status } = answer;
    if (status === 421) return "is a worker, but is listed under `engines`";
    if ((status === 401 || status === 403) && this.settings.token !== undefined) {
      const detail = String(jsonOf(answer)["detail"]).replace(/\.$/, "");
      return `refused the gateway's own token (gateway.token): ${detail}`;
    }
    if (status !== 503 || jsonOf(answer)["draining"] !== true) return undefined;
    engine.markDown("it is shutting down");
    return "is shutting down";
  }

  async #keepProbing(peer: Peer): Promise<void> {
    const { signal } = this.#stopped;
    for (;;) {
      await sleep(this.#environment.clock, this.settings.probeIntervalMs, signal);
      if (signal.aborted) return;
      await peer.probe();
    }
  }
}

export function noEngine(store: StorePeers, last: Failure | undefined): Failure {
  const reason = last?.message ?? "None of its `engines` serves it.";
  return unavailable(`No engine of Store "${store.name}" is available. ${reason}`);
}

function failureOfCall(peer: Peer, outcome: Exclude<PeerOutcome, { kind: "answered" }>): Failure {
  if (outcome.kind === "unsent") return unavailable(`${peer.name} cannot be reached: ${outcome.reason}.`);
  const code = outcome.timedOut ? "DEADLINE_EXCEEDED" : "UNAVAILABLE";
  return new Failure(code, `The call to ${peer.name} was lost: ${outcome.reason}.`, true);
}
