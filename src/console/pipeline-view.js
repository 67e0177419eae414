import { html, nothing } from "lit-html";
import { causeOf } from "./partitions-view.js";
import { badge, card, count, facts, notice, perSecond, time, whenRead } from "./parts.js";
import { isPaused, PipelineGraph } from "./pipeline-graph.js";
import { currentPlace, linkTo } from "./place.js";
import { nodeRates } from "./rates.js";
import { Reading } from "./reading.js";
/** @import { Pipeline, PipelineNode } from "../http/console/answers.js" */
/** @import { Controls } from "./controls.js" */
/** @import { Overview } from "./overview.js" */
/** @import { LiveNode } from "./pipeline-graph.js" */

/** A click also asks, and a rate over that moment would be noise. */
const MIN_SAMPLE_MS = 1000;

/** What a node of each kind counts. @type {Partial<Record<PipelineNode["kind"], string>>} */
const UNITS = {
  topic: "Records appended",
  store: "Operations taken",
  source: "Records resolved",
  collection: "Operations committed",
  view: "Operations committed",
  feed: "Events published",
  output: "Events published",
};

/** How records flow from topics to documents and out again, and the node that is chosen. */
export class PipelineView {
  /** @readonly @type {Reading<Pipeline>} */
  #pipeline;
  /** @readonly */
  #graph = new PipelineGraph();
  /** @type {{ pipeline: Pipeline | undefined, atMs: number }} */
  #before = { pipeline: undefined, atMs: 0 };
  /** @type {Map<string, number>} */
  #rates = new Map();
  /** @readonly */
  #overview;
  /** @readonly */
  #controls;

  /** @param {Overview} overview @param {Controls} controls @param {() => void} onChange */
  constructor(overview, controls, onChange) {
    this.#overview = overview;
    this.#controls = controls;
    this.#pipeline = new Reading(() => {
      const now = { pipeline: this.#pipeline.fresh, atMs: performance.now() };
      const elapsedMs = now.atMs - this.#before.atMs;
      if (elapsedMs >= MIN_SAMPLE_MS || !this.#before.pipeline) {
        this.#rates = nodeRates(this.#before.pipeline, now.pipeline, elapsedMs);
        this.#before = now;
      }
      onChange();
    });
  }

  refresh() {
    void this.#pipeline.refresh("v1/pipeline");
  }

  view() {
    const id = currentPlace().node;
    const nodes = this.#pipeline.value?.nodes.map((node) => this.#live(node)) ?? [];
    const chosen = nodes.find((node) => node.id === id);
    const stuck = nodes
      .filter(({ trouble }) => trouble)
      .map((node) =>
        notice(
          "bad",
          html`<a href=${linkTo({ node: node.id })}>${node.kind} ${node.name}</a> is stuck.
            <bdi>${node.trouble}</bdi>`,
        ),
      );
    const header = html`<header>
        <h2>Pipeline</h2>
        <small>Choose a node for its details</small>
        ${this.#controls.reloadButton()}
      </header>
      ${this.#controls.reloadOutcome()}`;
    const drawing = whenRead(
      this.#pipeline,
      ({ edges }) => html`${stuck}${this.#graph.view(nodes, edges, id)}`,
    );
    return html`${card("Pipeline", html`${header}${drawing}`)}
    ${chosen ? html`<section class="card" aria-label="Node" data-reveal=${id}>${this.#details(chosen)}</section>` : nothing}`;
  }

  /** The partitions show two troubles more: a long wait with no failure, and having no holder. @param {PipelineNode} node @returns {LiveNode} */
  #live(node) {
    const { id, kind, name } = node;
    const partition = this.#overview.stuckPartitions.find(({ store, source }) =>
      source === null ? kind === "store" && name === store : kind === "source" && name === source,
    );
    const trouble =
      node.trouble ?? (partition ? `${partition.topic}/${partition.partition}: ${causeOf(partition)}` : null);
    return { ...node, trouble, rate: this.#rates.get(id) };
  }

  /** @param {LiveNode} node */
  #details(node) {
    const { kind, name, store, path, state, rate, lag, pending, trouble, stream_time: streamTime } = node;
    const browse =
      path &&
      store &&
      !path.includes("{") &&
      linkTo({ view: "documents", in: store, paths_from: "", path, keys: "", keys_from: "" });
    const switched = kind === "source" || kind === "feed" ? kind : undefined;
    return html`<header>
        <h2>${name}</h2>
        <small>${kind}${path && ` at ${path}`}</small>
        ${browse ? html`<a href=${browse}>Browse its documents</a>` : nothing}
        ${switched && this.#controls.switchButton(switched, name, isPaused(node))}
      </header>
      ${switched && this.#controls.switchOutcome(switched, name)}
      ${trouble && notice("bad", html`<bdi>${trouble}</bdi>`)}
      ${facts([
        ["State", state && badge(state)],
        [UNITS[kind] ?? "", rate === undefined ? undefined : perSecond(rate)],
        [kind === "feed" ? "Backlog" : "Lag", lag === null ? undefined : count(lag)],
        ["Messages and events to relay", pending === null ? undefined : count(pending)],
        ["Stream time", streamTime && time(streamTime)],
        ["Its time is held because", node.time_held_by],
      ])}`;
  }
}
