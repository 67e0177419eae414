import { html, nothing, render } from "lit-html";
import { ActorPanel } from "./actor-panel.js";
import { ActorsView } from "./actors-view.js";
import { alarms } from "./alarms.js";
import { hasToken, setToken } from "./api.js";
import { keepingFocus, revealNews } from "./attention.js";
import { Controls } from "./controls.js";
import { DocumentsView } from "./documents-view.js";
import { feedsView } from "./feeds-view.js";
import { LettersView } from "./letters-view.js";
import { Overview } from "./overview.js";
import { partitionsView } from "./partitions-view.js";
import { badge, card, count, whenRead } from "./parts.js";
import { PipelineView } from "./pipeline-view.js";
import { currentPlace, linkTo } from "./place.js";
import { tokenForm } from "./token-form.js";

/**
 * @typedef {object} View
 * @property {() => unknown} view
 * @property {() => void} [refresh] Called at each poll while it is shown, and when the page's address changes.
 * @property {() => void} [open] Called when its tab is opened.
 */

const POLL_MS = 2000;

let paused = false;
let drawDue = false;
/** @type {View | undefined} */
let opened;
let knownStores = "";
const overview = new Overview(onOverview);
const controls = new Controls(redraw, refreshAll);
const panel = new ActorPanel(redraw);
const actors = new ActorsView(overview, panel, redraw);

/** @type {{ name: string, title: string, content: View, troubles?: () => number }[]} */
const TABS = [
  { name: "actors", title: "Actors", content: actors },
  { name: "pipeline", title: "Pipeline", content: new PipelineView(overview, controls, redraw) },
  { name: "documents", title: "Documents", content: new DocumentsView(overview, panel, redraw) },
  {
    name: "partitions",
    title: "Partitions",
    content: {
      view: () =>
        card(
          "Partitions",
          whenRead(overview.partitions, ({ partitions }) =>
            partitionsView(partitions, overview.stuckPartitions),
          ),
        ),
    },
    troubles: () => overview.stuckPartitions.length,
  },
  {
    name: "letters",
    title: "Dead letters",
    content: new LettersView(overview, redraw),
    troubles: () => overview.openLetters.reduce((sum, { open }) => sum + open, 0),
  },
  {
    name: "feeds",
    title: "Feeds",
    content: {
      view: () =>
        card(
          "Feeds",
          whenRead(overview.feeds, ({ feeds }) => feedsView(feeds, controls)),
        ),
    },
    troubles: () => overview.blockedFeeds.length,
  },
];

/** @returns {View} */
function currentView() {
  const { view } = currentPlace();
  return TABS.find(({ name }) => name === view)?.content ?? actors;
}

/** Set while Sluice wants another token. */
function denial() {
  const { refusal } = overview.stores;
  return refusal?.status === 401 || refusal?.status === 403 ? refusal : undefined;
}

function poll() {
  if (!paused && !document.hidden && !denial()) refreshAll();
}

function refreshAll() {
  overview.refresh();
  navigate();
}

function navigate() {
  const view = currentView();
  if (view !== opened) view.open?.();
  opened = view;
  view.refresh?.();
  redraw();
}

/** A view that starts at the first Store need not wait for the next poll to learn which that is. */
function onOverview() {
  const stores = JSON.stringify([overview.storeNames, overview.partitions.value !== undefined]);
  if (stores !== knownStores && !paused) navigate();
  knownStores = stores;
  redraw();
}

/** Starting afresh leaves nothing on the page that the token before was allowed to see. */
function signOut() {
  setToken("");
  location.reload();
}

/** @param {string} token */
function signIn(token) {
  setToken(token);
  for (const reading of [overview.stores, overview.partitions, overview.feeds]) reading.clear();
  paused = false;
  poll();
  redraw();
}

function togglePause() {
  paused = !paused;
  poll();
  redraw();
}

function redraw() {
  if (drawDue) return;
  drawDue = true;
  requestAnimationFrame(() => {
    drawDue = false;
    const denied = denial();
    const page = html`${topBar()}
      <main>${denied ? tokenForm(denied, signIn) : dashboard()}</main>`;
    keepingFocus(() => render(page, document.body));
    revealNews();
  });
}

function topBar() {
  const { value, refusal } = overview.readiness;
  const status = refusal ? "unreachable" : value?.status;
  return html`<header class="top">
    <img src="console/icon.svg" alt="" width="24" height="24" />
    <h1>Sluice</h1>
    ${status && badge(status)}
    <small>${location.host}${value && `, role ${value.role}`}</small>
    ${denial() ? nothing : html`<button class=${paused ? "primary" : ""} @click=${togglePause}>${paused ? "Resume updates" : "Pause updates"}</button>`}
    ${hasToken() && !denial() ? html`<button @click=${signOut}>Sign out</button>` : nothing}
  </header>`;
}

function dashboard() {
  const view = currentView();
  const tabs = TABS.map(({ name, title, content, troubles }) => {
    const found = troubles?.();
    return html`<a href=${linkTo({ view: name })} aria-current=${content === view}
      >${title} ${found ? html`<span class="badge bad">${count(found)}</span>` : nothing}</a
    >`;
  });
  return html`${alarms(overview)} ${overview.charts()}
    <nav data-reveal=${currentPlace().view}>${tabs}</nav>
    ${view.view()}`;
}

document.getElementById("starting")?.remove();
addEventListener("hashchange", navigate);
addEventListener("resize", redraw);
document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MS);
poll();
redraw();
