import { z } from "zod";
import { SCHEME } from "../model/address.js";
import { Failure } from "../model/failure.js";
import { type Blueprint, idOf, NODE_KINDS } from "./blueprint.js";
import { listRelays, type RelaysJson } from "./effects.js";
import { listFeeds } from "./feeds.js";
import { troubleOf } from "./partition-trouble.js";
import { listPartitions, type PartitionJson } from "./partitions.js";
import type { ServedStore, Services } from "./services.js";
import { listSources } from "./sources.js";
import { listStatements } from "./sql.js";

/** Of the collections that no source, program or feed names, a Store shows this many. */
const MAX_OTHER_COLLECTIONS = 12;

const nodeShape = z.object({
  id: z.string(),
  kind: z.enum(NODE_KINDS),
  name: z.string(),
  store: z.string().nullable(),
  path: z.string().nullable().describe("Of a collection or a view"),
  state: z.string().nullable(),
  total: z.int().nullable().describe("Records, operations or events so far. Two answers give a rate"),
  lag: z.int().nullable().describe("The records or changes that it has yet to take"),
  pending: z.int().nullable().describe("Of a Store: messages and events that wait for a relay"),
  stream_time: z.string().nullable(),
  time_held_by: z.string().nullable(),
  trouble: z.string().nullable().describe("Why it is stuck"),
});

export const pipelineShape = z.object({
  nodes: z.array(nodeShape),
  edges: z.array(z.object({ from: z.string(), to: z.string() })),
});

export type NodeJson = z.output<typeof nodeShape>;
export type PipelineJson = z.output<typeof pipelineShape>;

const NO_FIGURES = {
  state: null,
  total: null,
  lag: null,
  pending: null,
  stream_time: null,
  time_held_by: null,
  trouble: null,
};

type Figures = Partial<Pick<NodeJson, keyof typeof NO_FIGURES>>;
type NodeFigures = readonly [id: string, figures: Figures];

/** The blueprint, with how each part of it stands in this process. */
export async function describePipeline(services: Services): Promise<PipelineJson | Failure> {
  const [listed, relays, { sources }] = await Promise.all([
    listPartitions(services, undefined),
    listRelays(services, undefined),
    listSources(services),
  ]);
  if (listed instanceof Failure) return listed;
  if (relays instanceof Failure) return relays;
  const blueprint = services.blueprint();
  const stores = [...services.stores.values()];
  const { statements } = listStatements(services);
  for (const store of stores) addOtherCollections(blueprint, store);
  const { nodes, edges } = blueprint;

  const ofReader = (id: string, store: string, source: string | null, own: Figures): NodeFigures[] => {
    const partitions = listed.partitions.filter((each) => each.store === store && each.source === source);
    const clock = relays.stores
      .find((each) => each.store === store)
      ?.stream_times.find((each) => each.source === source);
    const topic = edges.find(({ to }) => to === id)?.from;
    const figures = {
      ...own,
      lag: sum(partitions.map(({ lag }) => lag)),
      stream_time: clock?.time ?? null,
      time_held_by: clock?.held_by ?? null,
      trouble: own.trouble ?? partitions.map(troubleOf).find(Boolean) ?? null,
    };
    const ends = sum(partitions.map((each) => each.end_offset));
    return topic === undefined
      ? [[id, figures]]
      : [
          [id, figures],
          [topic, { total: ends }],
        ];
  };
  const figures = new Map<string, Figures>([
    ...stores.flatMap((served) => {
      const { name } = served.actor;
      return ofReader(idOf("store", name), name, null, storeFigures(served, relays));
    }),
    ...sources.flatMap(({ name, store, state, trouble }) => {
      const total = resolvedHere(listed.partitions.filter(({ source }) => source === name));
      return ofReader(idOf("source", name), store, name, { state, total, trouble });
    }),
    ...listFeeds(services).feeds.map(({ name, state, events, backlog, blocked_by: failure }): NodeFigures => [
      idOf("feed", name),
      { state, total: events, lag: backlog, trouble: failure?.message ?? null },
    ]),
    ...statements.flatMap(({ collection, state }): NodeFigures[] =>
      collection === null ? [] : [[idOf("collection", collection), { state }]],
    ),
    ...[...services.outputs].map(([name, { events, failure }]): NodeFigures => [
      idOf("output", name),
      { total: events, trouble: failure?.message ?? null },
    ]),
  ]);
  return {
    nodes: nodes.map((node) => ({
      ...node,
      ...NO_FIGURES,
      total: node.path === null ? null : committedUnder(services, node.path),
      ...figures.get(node.id),
    })),
    edges,
  };
}

/** Callers may write anywhere, so those collections hang on the Store itself. */
function addOtherCollections(blueprint: Blueprint, { actor }: ServedStore): void {
  const paths = [...actor.committedByPath.keys()].map((path) => `${SCHEME}${actor.name}/${path}`);
  const others = paths.filter((path) => !blueprint.has(idOf("collection", path)));
  for (const path of others.slice(0, MAX_OTHER_COLLECTIONS)) blueprint.addPath(path);
  const fed = new Set(blueprint.edges.map(({ to }) => to));
  for (const { id, kind, store } of blueprint.nodes)
    if (kind === "collection" && store === actor.name && !fed.has(id))
      blueprint.connect(idOf("store", store), id);
}

function storeFigures({ actor, log }: ServedStore, { stores, relays, timers }: RelaysJson): Figures {
  const { store, state, counters, lastFailure } = actor.report();
  const blocked = [...relays, ...timers].find((each) => each.store === store && each.blocked_by);
  const troubles = [
    state === "degraded" && lastFailure?.message,
    log?.ownFailure && `The Log is unavailable: ${log.ownFailure.message}`,
    blocked &&
      `${"relay" in blocked ? "A relay is" : "The timers are"} blocked: ${blocked.blocked_by?.message}`,
  ];
  return {
    total: counters.operations,
    pending: stores.find((each) => each.store === store)?.pending ?? null,
    trouble: troubles.find(Boolean) || null,
  };
}

/** Null for a path with a placeholder, and for one of a Store that is not served here. */
function committedUnder({ stores }: Services, path: string): number | null {
  const [, , store = "", ...segments] = path.split("/");
  const counts = stores.get(store)?.actor.committedByPath;
  return counts && !path.includes("{") ? (counts.get(segments.join("/")) ?? 0) : null;
}

/** Each partition has one holder, so the sum over all processes is the source's. */
function resolvedHere(partitions: readonly PartitionJson[]): number | null {
  return sum(
    partitions.map((each) =>
      each.state === "elsewhere" ? 0 : (each.resolved_offset ?? each.committed_offset),
    ),
  );
}

/** Null when none is known. */
function sum(values: readonly (number | null)[]): number | null {
  return values.reduce((total, value) => (value === null ? total : (total ?? 0) + value), null);
}
