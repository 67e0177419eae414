import { html } from "lit-html";
import { query } from "./api.js";
import { firstWrite } from "./first-write.js";
import { actorLink, badge, card, count, empty, perSecond, table, whenRead } from "./parts.js";
import { currentPlace, linkTo } from "./place.js";
import { Reading } from "./reading.js";
import { storesView } from "./stores-view.js";
/** @import { Actor } from "../http/console/answers.js" */
/** @import { ActorPanel } from "./actor-panel.js" */
/** @import { Overview } from "./overview.js" */

const LISTED = 10;
const ORDERS = /** @type {const} */ (["rate", "operations", "commits", "conflicts", "mailbox"]);

/** The busiest address actors, beside the one that is chosen. */
export class ActorsView {
  /** @readonly @type {Reading<{ actors: Actor[] }>} */
  #busiest;
  /** @readonly */
  #overview;
  /** @readonly */
  #panel;

  /** @param {Overview} overview @param {ActorPanel} panel @param {() => void} onChange */
  constructor(overview, panel, onChange) {
    this.#overview = overview;
    this.#panel = panel;
    this.#busiest = new Reading(onChange);
  }

  refresh() {
    void this.#busiest.refresh(`v1/actors?${query({ sort: order(), limit: String(LISTED), join: "true" })}`);
    this.#panel.refresh();
  }

  view() {
    const busiest = html`<header>
        <h2>Busiest actors</h2>
        <small>Operations a second of late, and totals since each one woke</small>
      </header>
      ${whenRead(this.#busiest, ({ actors }) => (actors.length > 0 ? actorTable(actors) : this.#none()))}`;
    return html`<div class="split">
      <div class="stack">
        ${card("Busiest actors", busiest)} ${card("Stores", whenRead(this.#overview.stores, storesView))}
      </div>
      ${this.#panel.view()}
    </div>`;
  }

  #none() {
    const { stores, readiness } = this.#overview;
    const store = stores.value?.actors[0];
    return store && readiness.value?.role !== "worker"
      ? firstWrite(store)
      : empty("No actor is live", "A record wakes its document's actor, and an idle one retires.");
  }
}

function order() {
  const { sort } = currentPlace();
  return ORDERS.find((name) => name === sort) ?? ORDERS[0];
}

/** @param {Actor[]} actors */
function actorTable(actors) {
  const chosen = currentPlace().uri;
  /** @type {Parameters<typeof table<Actor>>[1]} */
  const counters = ORDERS.map((sort) => [
    sort,
    (actor) => (sort === "rate" ? perSecond(actor.rate) : count(actor[sort])),
    "number",
    html`<a href=${linkTo({ sort })} data-key=${sort} aria-current=${sort === order()}>${sort}</a>`,
  ]);
  return table(
    actors,
    [
      ["Address", ({ uri }) => actorLink(uri), "clipped"],
      ["State", ({ state }) => badge(state)],
      ...counters,
    ],
    ({ uri }) => uri === chosen,
  );
}
