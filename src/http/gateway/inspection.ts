import { parseAddress } from "../../model/address.js";
import { Failure, unavailable } from "../../model/failure.js";
import { type ActorEntry, type ActorQuery, batchSizes, busiestFirst } from "../../service/actor-list.js";
import type { RelaysJson } from "../../service/effects.js";
import type { FeedJson } from "../../service/feeds.js";
import type { StatementJson } from "../../service/sql.js";
import type { PartitionJson } from "../../service/partitions.js";
import { type Answer, Encoded, type RouteRequest } from "../message.js";
import { joinActors, moreTelling } from "./actor-copies.js";
import type { Gateway } from "./gateway.js";
import { jsonOf, type Peer } from "./peer.js";

// Actors live in many processes, so a gateway asks them all. An answer names each entry's `process`, and lists
// under `unreachable` those that it lacks. A peer with several cores has done the same for its parts, which are then
// named as `URL/part-1`.

interface Reply {
  readonly peer: Peer;
  readonly answer: Encoded;
  readonly json: Readonly<Record<string, unknown>>;
}

interface Survey {
  readonly replies: readonly [Reply, ...Reply[]];
  readonly unreachable: readonly { readonly process: string; readonly reason: string }[];
}

/** A frozen process must not hold up the view of the others. */
const INSPECTION_TIMEOUT_MS = 5000;

export async function actorsAtGateway(request: RouteRequest<unknown, ActorQuery>, gateway: Gateway) {
  const { query } = request;
  const found = await survey(request, gateway, query.store);
  if (!("replies" in found)) return found;
  const entries = found.replies.flatMap((reply) => entriesOf(reply, "actors")) as ActorEntry[];
  const offered = entries.filter((entry) => gateway.stores.has(String(entry["store"])));
  return {
    actors: busiestFirst(query.join ? joinActors(offered) : offered, query),
    unreachable: found.unreachable,
  };
}

export async function addressAtGateway(request: RouteRequest<unknown, { uri: string }>, gateway: Gateway) {
  const address = parseAddress(request.query.uri);
  if (address instanceof Failure) return address;
  const store = gateway.storeOf(address.store);
  if (store instanceof Failure) return store;
  const found = await survey(request, gateway, store.name);
  if (!("replies" in found)) return found;
  const owner = gateway.engineFor(address.uri, gateway.candidates(store, []));
  const first = found.replies.find(({ peer }) => peer === owner) ?? found.replies[0];
  const best = found.replies.reduce((a, b) => (moreTelling(b.json, a.json) ? b : a), first);
  const added = JSON.stringify({
    process: nameIn(best.peer, best.json["process"]),
    live_in: found.replies
      .filter(({ json }) => json["state"] !== "passive")
      .flatMap(({ peer, json }) => listIn(json["live_in"], [undefined]).map((part) => nameIn(peer, part))),
    unreachable: found.unreachable,
  });
  // As text, since it may hold a document.
  const text = best.answer.body.toString();
  const ownEnd = "process" in best.json ? text.lastIndexOf(',"process":') : -1;
  return new Encoded(`${text.slice(0, ownEnd)},${added.slice(1)}`);
}

export async function storeAtGateway(request: RouteRequest<{ store: string }>, gateway: Gateway) {
  const found = await survey(request, gateway, request.params.store);
  if (!("replies" in found)) return found;
  const sum = (member: string): Record<string, number> => {
    const totals = new Map<string, number>();
    for (const { json } of found.replies) {
      for (const [name, value] of Object.entries(json[member] ?? {})) {
        totals.set(name, (totals.get(name) ?? 0) + Number(value));
      }
    }
    return Object.fromEntries(totals);
  };
  const counters = sum("counters");
  const shown = found.replies.find(({ json }) => json["last_failure"]) ?? found.replies[0];
  return {
    ...shown.json,
    queue: sum("queue"),
    window: sum("window"),
    actors: sum("actors"),
    batches: batchSizes(counters),
    counters,
    processes: found.replies.flatMap(({ peer, json }) =>
      listIn(json["processes"], [json]).map((entry) => named(peer, entry)),
    ),
    unreachable: found.unreachable,
  };
}

/** Every process lists every partition, and the one that holds it knows the most. */
export async function partitionsAtGateway(request: RouteRequest, gateway: Gateway, name?: string) {
  const joined = await joinAnswers(request, gateway, name);
  if (!("partitions" in joined)) return joined;
  const best = new Map<string, PartitionJson & { process?: undefined }>();
  for (const entry of joined.partitions as PartitionJson[]) {
    const key = JSON.stringify([entry.store, entry.source, entry.partition]);
    if (entry.state !== "elsewhere") best.set(key, entry);
    else if (!best.has(key)) best.set(key, { ...entry, process: undefined });
  }
  return { ...joined, partitions: [...best.values()].filter(({ store }) => gateway.stores.has(store)) };
}

/** One entry for each feed, with each process's own under `processes`. */
export async function feedsAtGateway(request: RouteRequest, gateway: Gateway): Promise<Answer> {
  const joined = await joinAnswers(request, gateway);
  if (!("feeds" in joined)) return joined;
  const entries = (joined.feeds as FeedJson[]).filter(({ store }) => gateway.stores.has(store));
  const feeds = [...new Set(entries.map(({ name }) => name))].map((name) => {
    const processes = entries.filter((entry) => entry.name === name);
    return { ...processes.reduce(together), process: undefined, processes };
  });
  return { ...joined, feeds };
}

/** One entry for each statement: that of the process which fills it, or else of one that runs it. */
export async function statementsAtGateway(request: RouteRequest, gateway: Gateway): Promise<Answer> {
  const joined = await joinAnswers(request, gateway);
  if (!("statements" in joined)) return joined;
  const best = new Map<string, StatementJson>();
  for (const entry of joined.statements as StatementJson[])
    if (entry.waits_for || (best.get(entry.name)?.state ?? "left") === "left") best.set(entry.name, entry);
  return { ...joined, statements: [...best.values()] };
}

/** Every process reads the same of a Store, so one that could is enough. */
export async function relaysAtGateway(
  request: RouteRequest,
  gateway: Gateway,
  name?: string,
): Promise<Answer> {
  const joined = await joinAnswers(request, gateway, name);
  if (!("stores" in joined)) return joined;
  const best = new Map<string, RelaysJson["stores"][number]>();
  for (const entry of joined.stores as RelaysJson["stores"])
    if (gateway.stores.has(entry.store) && (best.get(entry.store)?.failure ?? !best.has(entry.store)))
      best.set(entry.store, entry);
  return { ...joined, stores: [...best.values()] };
}

/** Of several processes' states, the feed's is the last in this list. */
const FEED_STATES = [
  "stopped",
  "passive",
  "waiting",
  "publishing",
  "blocked",
  "paused",
  "restarting",
  "failed",
];

function together(a: FeedJson, b: FeedJson): FeedJson {
  return {
    ...a,
    state: FEED_STATES.indexOf(b.state) > FEED_STATES.indexOf(a.state) ? b.state : a.state,
    partitions: [...a.partitions, ...b.partitions].sort((x, y) => x - y),
    paused_at: a.paused_at ?? b.paused_at,
    backlog: Math.max(a.backlog, b.backlog),
    events: a.events + b.events,
    dead_letters: a.dead_letters + b.dead_letters,
    stale_events: a.stale_events + b.stale_events,
    last_published_at: ((b.last_published_at ?? "") > (a.last_published_at ?? "") ? b : a).last_published_at,
    blocked_by: a.blocked_by ?? b.blocked_by,
    last_refused: a.last_refused ?? b.last_refused,
  };
}

/** Asks every process of the Stores, and joins the lists in their answers. Other members are the first one's. */
export async function joinAnswers(request: RouteRequest, gateway: Gateway, name?: string): Promise<Answer> {
  const found = await survey(request, gateway, name);
  if (!("replies" in found)) return found;
  const members = Object.entries(found.replies[0].json).map(([name, value]): [string, unknown] => [
    name,
    Array.isArray(value) ? found.replies.flatMap((reply) => entriesOf(reply, name)) : value,
  ]);
  return { ...Object.fromEntries(members), unreachable: found.unreachable };
}

export function entriesOf({ peer, json }: Pick<Reply, "peer" | "json">, member: string): unknown[] {
  // A front has joined each feed's entries already, and kept its parts' own under `processes`.
  return listIn(json[member], [])
    .flatMap((entry) => listIn((entry as { processes?: unknown } | null)?.processes, [entry]))
    .map((entry) => (typeof entry === "object" ? named(peer, entry) : entry));
}

function listIn(value: unknown, otherwise: readonly unknown[]): readonly unknown[] {
  return Array.isArray(value) ? value : otherwise;
}

function named<Entry>(peer: Peer, entry: Entry): Entry & { process: string } {
  return { ...entry, process: nameIn(peer, (entry as { process?: unknown } | null)?.process) };
}

function nameIn(peer: Peer, part: unknown): string {
  return typeof part === "string" ? `${peer.name}/${part}` : peer.name;
}

/** The successful replies. Where there is none, the refusal that says the most. */
async function survey(
  request: RouteRequest,
  gateway: Gateway,
  name?: string,
): Promise<Survey | Encoded | Failure> {
  const stores = gateway.storesOf(name);
  if (stores instanceof Failure) return stores;
  const call = gateway.callOf(request);
  const timed = { ...call, timeoutMs: Math.min(call.timeoutMs, INSPECTION_TIMEOUT_MS) };
  const peers = [...new Set(stores.flatMap((store) => store.all))];
  const calls = await Promise.all(peers.map(async (peer) => ({ peer, outcome: await peer.call(timed) })));
  const replies: Reply[] = [];
  const refusals: Encoded[] = [];
  const unreachable: Survey["unreachable"][number][] = [];
  for (const { peer, outcome } of calls) {
    if (outcome.kind !== "answered") {
      unreachable.push({ process: peer.name, reason: outcome.reason });
      continue;
    }
    const { answer } = outcome;
    const json = jsonOf(answer);
    if (answer.status === 200) replies.push({ peer, answer, json });
    else refusals.push(answer);
    for (const part of listIn(json["unreachable"], []) as Survey["unreachable"])
      unreachable.push(named(peer, part));
    if (answer.status !== 200 && answer.status !== 404) {
      unreachable.push({ process: peer.name, reason: `HTTP ${answer.status}: ${String(json["detail"])}` });
    }
  }
  const [first, ...rest] = replies;
  if (first) return { replies: [first, ...rest], unreachable };
  const reasons = unreachable.map(({ process, reason }) => `${process}: ${reason}`).join("; ");
  const failure = unavailable(`No process gave an answer. ${reasons}.`);
  const notFound = unreachable.length === 0 ? refusals[0] : undefined;
  return refusals.find(({ status }) => status !== 404) ?? notFound ?? failure;
}
