import { Graph, layout } from "@dagrejs/dagre";
/** @import { Pipeline, PipelineNode } from "../http/console/answers.js" */

const HEIGHT = 78;
/** A node is as wide as its name needs, within these. One with a lag needs room for two figures. */
const WIDTHS = { least: 92, withLag: 168, most: 220 };
const CHARACTER_PX = 8.5;
const PADDING_PX = 32;

/**
 * @typedef {{ x: number, y: number }} Point
 * @typedef {Point & { width: number, height: number }} Box Its point is its centre.
 * @typedef {{ width: number, height: number, boxes: Map<string, Box>, curves: { from: string, to: string, path: string }[] }} Layout
 */

/** @param {Pipeline} pipeline @param {"LR" | "TB"} direction @returns {Layout} */
export function layOut({ nodes, edges }, direction) {
  /** @type {Graph<{ width?: number, height?: number } & Record<string, unknown>, Box, { points?: Point[] }>} */
  const graph = new Graph();
  graph.setGraph({ rankdir: direction, nodesep: 8, ranksep: 30, edgesep: 12, marginx: 2, marginy: 2 });
  for (const node of nodes) graph.setNode(node.id, { x: 0, y: 0, width: widthOf(node), height: HEIGHT });
  for (const { from, to } of edges) graph.setEdge(from, to, {});
  layout(graph);
  const { width = 0, height = 0 } = graph.graph();
  const along = direction === "LR" ? "x" : "y";
  const reach = (/** @type {Box} */ box) => (direction === "LR" ? box.width : box.height) / 2 - 2;
  const curves = edges.map(({ from, to }) => {
    const [start, end] = [{ ...graph.node(from) }, { ...graph.node(to) }];
    const way = Math.sign(end[along] - start[along]);
    // An edge leaves and meets its nodes in the middle of a side, and keeps the layout's way past those between.
    const between = graph.edge(from, to).points?.slice(2, -2) ?? [];
    start[along] += way * reach(start);
    end[along] -= way * reach(end);
    return { from, to, path: curveThrough([start, ...between, end], along) };
  });
  return { width, height, boxes: new Map(nodes.map(({ id }) => [id, graph.node(id)])), curves };
}

/** @param {PipelineNode} node */
function widthOf({ kind, name, path, store }) {
  const characters = Math.max(
    name.length,
    (path ? `${kind} · ${store}` : kind === "output" ? "output · stuck" : kind).length * 0.8,
  );
  const least = kind === "store" || kind === "source" || kind === "feed" ? WIDTHS.withLag : WIDTHS.least;
  return Math.min(WIDTHS.most, Math.max(least, characters * CHARACTER_PX + PADDING_PX));
}

/** It passes each point in the direction of the flow. @param {Point[]} points @param {"x" | "y"} along */
function curveThrough(points, along) {
  const text = (/** @type {Point} */ { x, y }) => `${x} ${y}`;
  const steps = points.map((point, index) => {
    const before = points[index - 1];
    if (!before) return `M${text(point)}`;
    const half = { [along]: (before[along] + point[along]) / 2 };
    return `C${text({ ...before, ...half })} ${text({ ...point, ...half })} ${text(point)}`;
  });
  return steps.join("");
}
