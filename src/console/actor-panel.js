import { html, nothing } from "lit-html";
import { query } from "./api.js";
import { DocumentView } from "./document-view.js";
import {
  actorLink,
  badge,
  count,
  empty,
  facts,
  failureText,
  onSubmit,
  table,
  time,
  whenRead,
} from "./parts.js";
import { currentPlace, goTo } from "./place.js";
import { Reading } from "./reading.js";
import { statechart } from "./statechart.js";
import { WhyView } from "./why-view.js";
/** @import { ChartOutline, InspectedActor } from "../http/console/answers.js" */

/** The chosen address: its actor, what it has yet to do, and its document. */
export class ActorPanel {
  /** @readonly @type {Reading<InspectedActor>} */
  #actor;
  /** @readonly @type {Reading<ChartOutline>} */
  #chart;
  /** @type {DocumentView | undefined} */
  #document;
  /** @readonly */
  #why;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#why = new WhyView(onChange);
    this.#chart = new Reading(onChange, { pace: "once" });
    this.#actor = new Reading(() => {
      const actor = this.#actor.fresh;
      if (actor && this.#document?.uri !== actor.uri) this.#document = new DocumentView(actor.uri, onChange);
      if (actor) this.#document?.follow(actor);
      onChange();
    });
  }

  refresh() {
    const { uri } = currentPlace();
    if (uri) void this.#actor.refresh(`v1/actors/address?${query({ uri })}`);
    void this.#chart.refresh("console/address-chart.json");
  }

  view() {
    const { uri } = currentPlace();
    const answered = this.#chart.value && (this.#actor.value ?? this.#actor.refusal);
    return html`<section class="card detail" aria-label="Actor" data-reveal=${answered ? uri : ""}>
      <form @submit=${onSubmit((fields) => goTo({ uri: fields["uri"] ?? "" }))}>
        <input
          class="uri"
          name="uri"
          aria-label="Address"
          placeholder="Address"
          spellcheck="false"
          .value=${uri}
        />
        <button>Inspect</button>
        ${uri ? this.#why.button(uri) : nothing}
      </form>
      ${this.#why.view(uri)}
      ${uri ? whenRead(this.#actor, (actor) => this.#details(actor)) : empty("No address is chosen", "Pick one from the list, or enter one. Looking does not wake its actor.")}
    </section>`;
  }

  /** @param {InspectedActor} actor */
  #details(actor) {
    const { state, revision, last_failure: failure } = actor;
    const others = actor.live_in?.filter((process) => process !== actor.process) ?? [];
    // An outage that the actor has got past is no longer news. The alarms say whether the Store still fails.
    const isPast = failure?.retryable && state === "idle";
    return html`${facts([
      ["State", badge(state)],
      ["Mailbox", count(actor.mailbox)],
      ["Operations", count(actor.operations)],
      ["Commits", count(actor.commits)],
      ["Conflicts", count(actor.conflicts)],
      ["Revision", revision && html`<code title=${revision}>${revision.slice(0, 8)}</code>`],
      ["Process", actor.process],
      ["Also live in", others.join(", ") || undefined],
    ])}
    ${whenRead(this.#chart, (chart) => statechart(chart, state))}
    ${state === "passive" ? html`<p class="hint">No actor is live for this address. The next write wakes one.</p>` : nothing}
    ${
      failure && !isPast
        ? html`<header><h3>Last failure</h3></header>
            ${failureText(failure)}`
        : nothing
    }
    ${timersView(actor)} ${undeliveredView(actor)} ${marksView(actor)} ${this.#document?.view()}`;
  }
}

/** @param {InspectedActor} actor */
function timersView({ timers }) {
  if (timers.length === 0) return nothing;
  return table(timers, [
    ["Timer", ({ name }) => (name === null ? html`<i>expiry</i>` : html`<bdi>${name}</bdi>`), "wide"],
    ["Runs", ({ program }) => program ?? "a Delete"],
    ["By the time of", ({ source }) => source ?? "the Log"],
    ["Due", ({ at }) => time(at), "number"],
  ]);
}

/** @param {InspectedActor} actor */
function undeliveredView({ undelivered, more_undelivered: more }) {
  if (undelivered.length === 0) return nothing;
  return html`${table(undelivered, [
    ["Undelivered", (item) => ("to" in item ? "message" : "event")],
    ["To", (item) => ("to" in item ? actorLink(item.to) : `output ${item.output}`), "clipped"],
  ])}
  ${more ? html`<p class="hint">Earlier ones wait as well.</p>` : nothing}`;
}

/** @param {InspectedActor} actor */
function marksView({ marks }) {
  if (marks.length === 0) return nothing;
  return table(marks, [
    ["Mark", ({ source }) => html`<span class="uri" title=${source}>${source}</span>`, "clipped"],
    ["Sequence", ({ sequence }) => sequence, "number"],
    ["Failed", ({ failed }) => count(Number(failed)), "number"],
    ["Set", ({ at }) => time(String(at)), "number"],
  ]);
}
