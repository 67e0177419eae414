import type { NodeJson, PipelineJson } from "../../service/pipeline.js";
import type { Answer, RouteRequest } from "../message.js";
import type { Gateway } from "./gateway.js";
import { joinAnswers } from "./inspection.js";

/** Of several processes' states, a node's is the last in this list. Any other comes before them all. */
const STATES = ["waiting", "publishing", "blocked", "restarting", "failed", "stopped", "pausing", "paused"];

/** Every part that any process has, once. */
export async function pipelineAtGateway(request: RouteRequest, gateway: Gateway): Promise<Answer> {
  const joined = await joinAnswers(request, gateway);
  if (!("nodes" in joined && "edges" in joined)) return joined;
  const nodes = new Map<string, NodeJson & { process: undefined }>();
  for (const node of joined.nodes as NodeJson[]) {
    const other = nodes.get(node.id);
    if (node.store === null || gateway.stores.has(node.store))
      nodes.set(node.id, { ...(other ? together(other, node) : node), process: undefined });
  }
  const edges = (joined.edges as PipelineJson["edges"])
    .filter(({ from, to }) => nodes.has(from) && nodes.has(to))
    .map(({ from, to }) => [`${from} ${to}`, { from, to }] as const);
  return { ...joined, nodes: [...nodes.values()], edges: [...new Map(edges).values()] };
}

/** Each process counts its own work. What they read from a topic or a Store is the same for all, or a moment older. */
function together(a: NodeJson, b: NodeJson): NodeJson {
  const greater = <Value extends number | string>(x: Value | null, y: Value | null): Value | null =>
    x === null || (y !== null && y > x) ? y : x;
  return {
    ...a,
    state: STATES.indexOf(b.state ?? "") > STATES.indexOf(a.state ?? "") ? b.state : (a.state ?? b.state),
    total: a.kind === "topic" || a.total === null ? greater(a.total, b.total) : a.total + (b.total ?? 0),
    lag: greater(a.lag, b.lag),
    pending: greater(a.pending, b.pending),
    stream_time: greater(a.stream_time, b.stream_time),
    time_held_by: a.time_held_by ?? b.time_held_by,
    trouble: a.trouble ?? b.trouble,
  };
}
