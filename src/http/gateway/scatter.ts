import {
  type AnswerItem,
  joinAnswer,
  type RequestItem,
  splitAnswer,
  splitReadRequest,
  type SplitRequest,
  splitWriteRequest,
} from "./envelope-split.js";
import { Failure, FAILURE_CODES, unavailable, withUnknownOutcome } from "../../model/failure.js";
import { unknownStore } from "../../model/wire/operation-reader.js";
import { RequestProblem } from "../../model/wire/request-context.js";
import { OPAQUE_SPANS_STORES } from "../../service/by-store.js";
import { type Answer, Encoded, MEDIA_TYPES, type RouteRequest } from "../message.js";
import { type Gateway, noEngine, type StorePeers } from "./gateway.js";
import { jsonOf, type Peer } from "./peer.js";

export function writeAtGateway(request: RouteRequest, gateway: Gateway): Answer | Promise<Answer> {
  const split = splitWriteRequest(request.bytes, request.encoding, gateway.settings.limits);
  if (split instanceof RequestProblem) return split;
  // An opaque repeat restores the documents that it leaves out, so an engine must see all of it or none.
  const sharedKey = split.transaction?.mode === "opaque" ? split.transaction.source : undefined;
  return new Scatter(request, split, gateway, true, sharedKey).run();
}

export function readAtGateway(request: RouteRequest, gateway: Gateway): Answer | Promise<Answer> {
  const split = splitReadRequest(request.bytes, request.encoding, gateway.settings.limits);
  return split instanceof RequestProblem
    ? split
    : new Scatter(request, split, gateway, false, undefined).run();
}

/** An item of the request, on its way. */
interface Slot {
  readonly index: number;
  readonly item: RequestItem;
  readonly key: string;
}

/** One request, split by Store and by engine. Operations on one address stay together and in order. */
class Scatter {
  readonly #request: RouteRequest;
  readonly #split: SplitRequest;
  readonly #gateway: Gateway;
  readonly #writes: boolean;
  /** When set, every operation is placed by it and not by its address, so all go to one engine. */
  readonly #sharedKey: string | undefined;
  readonly #results: (AnswerItem | Failure)[];
  /** Stands for the whole request, if every part is refused before any work. */
  #refusal: Answer | undefined;
  #allRefused = true;

  constructor(
    request: RouteRequest,
    split: SplitRequest,
    gateway: Gateway,
    writes: boolean,
    sharedKey: string | undefined,
  ) {
    this.#request = request;
    this.#split = split;
    this.#gateway = gateway;
    this.#writes = writes;
    this.#sharedKey = sharedKey;
    this.#results = new Array<AnswerItem | Failure>(split.items.length);
  }

  async run(): Promise<Answer> {
    const byStore = new Map<StorePeers, Slot[]>();
    for (const [index, item] of this.#split.items.entries()) {
      const { address } = item;
      if (address instanceof Failure) {
        this.#results[index] = address;
        continue;
      }
      const store = this.#gateway.stores.get(address.store);
      // An idempotency key is bound to all of a request's operations on a Store, so they follow the first.
      const first = store && this.#request.idempotencyKey !== undefined ? byStore.get(store)?.[0] : undefined;
      if (store) append(byStore, store, { index, item, key: this.#sharedKey ?? first?.key ?? address.uri });
      else this.#results[index] = unknownStore(address.store);
    }
    if (byStore.size > 1 && this.#sharedKey !== undefined) return OPAQUE_SPANS_STORES;
    await Promise.all([...byStore].map(([store, slots]) => this.#admit(store, slots)));
    if (this.#allRefused && this.#refusal) return this.#refusal;
    const { answerEncoding } = this.#request;
    const body = joinAnswer(this.#results, answerEncoding, this.#gateway.settings.maxAnswerDocumentBytes);
    return new Encoded(body, MEDIA_TYPES[answerEncoding]);
  }

  async #admit(store: StorePeers, slots: readonly Slot[]): Promise<void> {
    const refusal = this.#gateway.refusal(store);
    if (refusal === undefined) return this.#spread(store, slots, [], undefined);
    this.#refuse(slots, refusal, refusal);
  }

  async #spread(
    store: StorePeers,
    slots: readonly Slot[],
    tried: readonly Peer[],
    last: Failure | undefined,
  ): Promise<void> {
    const candidates = this.#gateway.candidates(store, tried);
    const byEngine = new Map<Peer, Slot[]>();
    for (const slot of slots) {
      const engine = this.#gateway.engineFor(slot.key, candidates);
      if (engine === undefined) return this.#fail(slots, noEngine(store, last));
      append(byEngine, engine, slot);
    }
    await Promise.all([...byEngine].map(([engine, part]) => this.#send(store, engine, part, tried)));
  }

  async #send(
    store: StorePeers,
    engine: Peer,
    slots: readonly Slot[],
    tried: readonly Peer[],
  ): Promise<void> {
    const call = this.#gateway.callOf(this.#request, this.#split.bodyOf(slots.map(({ item }) => item)));
    const delivery = await this.#gateway.deliver(store, engine, call, this.#writes);
    if ("turnedAway" in delivery) return this.#spread(store, slots, [...tried, engine], delivery.turnedAway);
    if (delivery instanceof Failure) return this.#fail(slots, delivery);
    if (delivery.status !== 200) {
      const refusal = refusalIn(delivery);
      if (refusal) return this.#refuse(slots, refusal, delivery);
      return this.#failInDoubt(slots, `${engine.name} answered HTTP ${delivery.status}.`);
    }
    const results = splitAnswer(delivery.body, this.#request.answerEncoding);
    if (results instanceof Failure || results.length !== slots.length) {
      return this.#failInDoubt(slots, `The answer of ${engine.name} does not line up with the request.`);
    }
    this.#allRefused = false;
    for (const [at, { index }] of slots.entries()) this.#results[index] = results[at] as AnswerItem;
  }

  #refuse(slots: readonly Slot[], failure: Failure, whole: Answer): void {
    this.#refusal ??= whole;
    for (const { index } of slots) this.#results[index] = failure;
  }

  #fail(slots: readonly Slot[], failure: Failure): void {
    this.#allRefused = false;
    for (const { index } of slots) this.#results[index] = failure;
  }

  #failInDoubt(slots: readonly Slot[], message: string): void {
    this.#fail(slots, this.#writes ? withUnknownOutcome(unavailable(message)) : unavailable(message));
  }
}

/** An engine's own refusal, which comes before any work. A proxy's 503 proves nothing of the kind. */
export function refusalIn(answer: Encoded): Failure | undefined {
  const { detail, code, retryable, outcome_unknown } = jsonOf(answer);
  const beforeWork = answer.status < 500 || (answer.status === 503 && retryable === true);
  if (!beforeWork || outcome_unknown === true || typeof detail !== "string") return undefined;
  const known = FAILURE_CODES.find((candidate) => candidate === code);
  return known
    ? new Failure(known, detail, retryable === true)
    : unavailable(`The engine refused: ${detail}`);
}

function append<Key>(groups: Map<Key, Slot[]>, key: Key, slot: Slot): void {
  const group = groups.get(key);
  if (group) group.push(slot);
  else groups.set(key, [slot]);
}
