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
import { currentPlace, linkTo } from "./place.js";
import { Reading } from "./reading.js";
import { statechart } from "./statechart.js";
/** @import { Actor, ChartOutline } from "../http/console/answers.js" */

const LISTED = 10;
const ORDERS = /** @type {const} */ (["operations", "commits", "conflicts", "mailbox"]);

/** The busiest address actors, beside the one that is chosen. */
export class ActorsView {
  /** @readonly @type {Reading<{ actors: Actor[] }>} */
  #busiest;
  /** @readonly @type {Reading<Actor>} */
  #chosen;
  /** @readonly @type {Reading<ChartOutline>} */
  #chart;
  /** @type {DocumentView | undefined} */
  #document;
  /** @readonly */
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#busiest = new Reading(onChange);
    this.#chart = new Reading(onChange);
    this.#chosen = new Reading(() => {
      this.#followDocument();
      onChange();
    });
  }

  refresh() {
    const { uri } = currentPlace();
    void this.#busiest.refresh(`v1/actors?${query({ sort: order(), limit: String(LISTED) })}`);
    if (uri) void this.#chosen.refresh(`v1/actors/address?${query({ uri })}`);
    if (!this.#chart.value) void this.#chart.refresh("console/address-chart.json");
  }

  #followDocument() {
    const actor = this.#chosen.fresh;
    if (!actor) return;
    if (this.#document?.uri !== actor.uri) this.#document = new DocumentView(actor.uri, this.#onChange);
    this.#document.follow(actor.revision);
  }

  /** @param {unknown} stores Goes under the list. */
  view(stores) {
    const { uri } = currentPlace();
    const inspect = onSubmit((fields) => (location.hash = linkTo({ uri: fields["uri"] ?? "" })));
    return html`<div class="split">
      <div class="stack">
        <section class="card" aria-label="Busiest actors">
          <header>
            <h2>Busiest actors</h2>
            <small>Counted since each one woke</small>
          </header>
          ${whenRead(this.#busiest, ({ actors }) => actorTable(actors, uri))}
        </section>
        ${stores}
      </div>
      <section class="card" aria-label="Actor">
        <form @submit=${inspect}>
          <input
            class="uri"
            name="uri"
            aria-label="Address"
            placeholder="sink://store/path/s:key"
            spellcheck="false"
            .value=${uri}
          />
          <button>Inspect</button>
        </form>
        ${uri ? whenRead(this.#chosen, (actor) => this.#actor(actor)) : empty("No actor is chosen", "Pick one from the list, or enter an address. Looking does not wake it.")}
      </section>
    </div>`;
  }

  /** @param {Actor} actor */
  #actor(actor) {
    const { state, marks } = actor;
    return html`${facts([
      ["State", badge(state)],
      ["Mailbox", count(actor.mailbox)],
      ["Operations", count(actor.operations)],
      ["Commits", count(actor.commits)],
      ["Conflicts", count(actor.conflicts)],
      [
        "Revision",
        actor.revision && html`<code title=${actor.revision}>${actor.revision.slice(0, 8)}</code>`,
      ],
      ["Process", actor.process],
    ])}
    ${whenRead(this.#chart, (chart) => statechart(chart, state))}
    ${state === "passive" ? html`<p class="hint">No actor is live for this address. The next write wakes one.</p>` : nothing}
    ${
      actor.last_failure &&
      html`<header><h3>Last failure</h3></header>
        ${failureText(actor.last_failure)}`
    }
    ${
      marks.length > 0
        ? table(marks, [
            ["Mark", ({ source }) => html`<span class="uri" title=${source}>${source}</span>`, "clipped"],
            ["Sequence", ({ sequence }) => sequence, "number"],
            ["Failed", ({ failed }) => count(Number(failed)), "number"],
            ["Set", ({ at }) => time(String(at)), "number"],
          ])
        : state === "passive"
          ? nothing
          : html`<p class="hint">The actor holds no marks.</p>`
    }
    ${this.#document?.view()}`;
  }
}

function order() {
  const { sort } = currentPlace();
  return ORDERS.find((name) => name === sort) ?? ORDERS[0];
}

/** @param {Actor[]} actors @param {string} chosenUri */
function actorTable(actors, chosenUri) {
  if (actors.length === 0)
    return empty("No actor is live", "A write wakes its document's actor, and an idle one retires.");
  /** @type {Parameters<typeof table<Actor>>[1]} */
  const counters = ORDERS.map((sort) => [
    html`<a href=${linkTo({ sort })} aria-current=${sort === order()}>${sort}</a>`,
    (actor) => count(actor[sort]),
    "number",
  ]);
  return table(
    actors,
    [
      ["Address", ({ uri }) => actorLink(uri), "clipped"],
      ["State", ({ state }) => badge(state)],
      ...counters,
    ],
    ({ uri }) => uri === chosenUri,
  );
}
