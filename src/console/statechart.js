import { html, svg } from "lit-html";
/** @import { ChartOutline } from "../http/console/answers.js" */

const PITCH = 100;
const BOX_WIDTH = 88;
const BOX_HEIGHT = 28;
/** How much higher an arc rises for each state that it passes. */
const RISE = 13;
/** How far apart the arcs meet a state, so that their arrowheads stay apart. */
const SPREAD = 7;
const MARGIN = 14;

/**
 * The states in a row, in the chart's own order. Steps forward arch above it and steps back below, and those that
 * leave the current state are drawn out and named.
 * @param {ChartOutline} chart
 * @param {string} current
 */
export function statechart({ initial, states, transitions }, current) {
  const centre = (/** @type {string} */ state) => MARGIN + BOX_WIDTH / 2 + states.indexOf(state) * PITCH;
  const arcs = transitions.map(({ from, event, to }) => {
    const span = states.indexOf(to) - states.indexOf(from);
    const direction = span > 0 ? 1 : -1;
    // Longer arcs land nearer the middle, and so nest over the shorter ones.
    const inset = direction * Math.max(2, BOX_WIDTH / 2 - 4 - Math.abs(span) * SPREAD);
    const [start, end] = [centre(from) + inset, centre(to) - inset];
    const edge = -direction * (BOX_HEIGHT / 2 + 1);
    const rise = -direction * (Math.abs(span) + 0.3) * RISE;
    const path = `M${start} ${edge}A${Math.abs(end - start) / 2} ${Math.abs(rise)} 0 0 1 ${end} ${edge}`;
    return { from, event, to, path, x: (start + end) / 2, y: edge + rise, open: from === current };
  });
  const top = Math.min(-BOX_HEIGHT, ...arcs.map(({ y }) => y)) - MARGIN;
  const bottom = Math.max(BOX_HEIGHT, ...arcs.map(({ y }) => y)) + MARGIN / 2;
  const width = (states.length - 1) * PITCH + BOX_WIDTH + 2 * MARGIN;
  const drawnArcs = arcs
    .toSorted((a, b) => Number(a.open) - Number(b.open))
    .map(
      ({ from, event, to, path, x, y, open }) => svg`<g class=${open ? "transition open" : "transition"}>
        <title>${from} → ${to} on ${event}</title>
        <path d=${path} marker-end=${open ? "url(#open-arrow)" : "url(#arrow)"} />
        <text x=${x} y=${y}>${event}</text>
      </g>`,
    );
  const boxes = states.map(
    (
      state,
    ) => svg`<g class=${state === current ? "state current" : "state"} transform="translate(${centre(state)})">
      <rect x=${-BOX_WIDTH / 2} y=${-BOX_HEIGHT / 2} width=${BOX_WIDTH} height=${BOX_HEIGHT} rx="8" />
      <text>${state}</text>
      ${state === initial ? svg`<circle cx=${-BOX_WIDTH / 2 - 8} r="3.5" />` : undefined}
    </g>`,
  );
  const arrows = ["arrow", "open-arrow"].map(
    (id) => svg`<marker id=${id} viewBox="0 0 8 8" refX="7" refY="4" markerWidth="7" markerHeight="7"
      markerUnits="userSpaceOnUse" orient="auto"><path d="M0 0L8 4L0 8z" /></marker>`,
  );
  return html`<svg
    class="statechart"
    role="img"
    aria-label="The actor's statechart. It is ${current}."
    viewBox="0 ${top} ${width} ${bottom - top}"
  >
    <defs>${arrows}</defs>
    ${drawnArcs}${boxes}
  </svg>`;
}
