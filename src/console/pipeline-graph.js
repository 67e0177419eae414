import { html, svg } from "lit-html";
import { count, perSecond, time } from "./parts.js";
import { layOut } from "./pipeline-layout.js";
import { linkTo } from "./place.js";
/** @import { Pipeline, PipelineNode } from "../http/console/answers.js" */
/** @import { Layout } from "./pipeline-layout.js" */

/** @typedef {PipelineNode & { rate: number | undefined }} LiveNode */

/** A graph that is a little too wide is shrunk to fit. Any further and its text could not be read, so it scrolls. */
const MIN_SCALE = 0.8;
const GUTTERS_PX = 76;
const NARROW_PX = 760;

/** The pipeline as a drawing. It is laid out again only when its shape changes, so that nodes hold still. */
export class PipelineGraph {
  /** @type {{ shape: string, layout: Layout } | undefined} */
  #last;

  /** @param {LiveNode[]} nodes @param {Pipeline["edges"]} edges @param {string} chosen */
  view(nodes, edges, chosen) {
    const room = Math.min(innerWidth, 1600) - GUTTERS_PX;
    const direction = innerWidth < NARROW_PX ? "TB" : "LR";
    const shape = JSON.stringify([direction, nodes.map(({ id }) => id), edges]);
    if (this.#last?.shape !== shape) this.#last = { shape, layout: layOut({ nodes, edges }, direction) };
    const { width, height, boxes, curves } = this.#last.layout;
    const scale = Math.max(MIN_SCALE, Math.min(1, room / width));
    const working = workingNodes(nodes, edges);
    const lines = curves.map(({ from, to, path }) => {
      const flows = working.has(from) && working.has(to);
      return svg`<path class=${flows ? "edge flowing" : "edge"} d=${path} marker-end="url(#arrow)"><title>${from} → ${to}</title></path>`;
    });
    const drawn = nodes.map((node) => {
      const { x = 0, y = 0, width = 0, height = 0 } = boxes.get(node.id) ?? {};
      return svg`<foreignObject x=${x - width / 2} y=${y - height / 2} width=${width} height=${height}>
        ${box(node, node.id === chosen)}
      </foreignObject>`;
    });
    return html`<div class="scrolls">
      <svg class="pipeline" viewBox="0 0 ${width} ${height}" width=${width * scale} height=${height * scale}>
        <marker
          id="arrow"
          viewBox="0 0 8 8"
          refX="7"
          refY="4"
          markerWidth="7"
          markerHeight="7"
          markerUnits="userSpaceOnUse"
          orient="auto"
        >
          <path d="M0 0L8 4L0 8z" />
        </marker>
        ${lines}${drawn}
      </svg>
    </div>`;
  }
}

/** Those with a rate, and those that count nothing and follow one. @param {LiveNode[]} nodes @param {Pipeline["edges"]} edges */
function workingNodes(nodes, edges) {
  const uncounted = new Set(nodes.filter(({ total }) => total === null).map(({ id }) => id));
  const working = new Set(nodes.filter(({ rate }) => rate).map(({ id }) => id));
  for (const id of working)
    for (const { from, to } of edges) if (from === id && uncounted.has(to)) working.add(to);
  return working;
}

/** @param {PipelineNode} node */
export function isPaused({ state }) {
  return state === "paused" || state === "pausing";
}

/** @param {LiveNode} node @param {boolean} isChosen */
function box(node, isChosen) {
  const { id, kind, name, state, rate, lag, trouble, stream_time: streamTime } = node;
  const mark = trouble ? "stuck" : isPaused(node) ? "paused" : "";
  const note = trouble ? "stuck" : isPaused(node) || state === "filling" ? state : node.path && node.store;
  const figures = [
    rate !== undefined && perSecond(rate),
    lag !== null && `${kind === "feed" ? "backlog" : "lag"} ${count(lag)}`,
  ];
  return html`<a
    class="node ${kind} ${mark}"
    href=${linkTo({ node: id })}
    data-key=${id}
    aria-current=${isChosen}
    title=${trouble ?? name}
  >
    <small class="kind">${kind}${note && ` · ${note}`}</small>
    <b>${name}</b>
    <small>${figures.filter(Boolean).join(" · ")}</small>
    ${streamTime && html`<small>time ${time(streamTime)}</small>`}
  </a>`;
}
