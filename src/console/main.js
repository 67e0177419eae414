import { html, nothing, render } from "lit-html";
import { ActorsView } from "./actors-view.js";
import { hasToken, setToken } from "./api.js";
import { feedsView } from "./feeds-view.js";
import { LettersView } from "./letters-view.js";
import { Overview } from "./overview.js";
import { partitionsView } from "./partitions-view.js";
import { badge, whenRead } from "./parts.js";
import { currentPlace, linkTo } from "./place.js";
import { storesView } from "./stores-view.js";
import { tokenForm } from "./token-form.js";

const POLL_MS = 2000;
const VIEWS = { actors: "Actors", partitions: "Partitions", letters: "Dead letters", feeds: "Feeds" };

let paused = false;
let drawDue = false;
let lettersOpen = false;
const overview = new Overview(redraw);
const actors = new ActorsView(redraw);
const letters = new LettersView(redraw);

function currentView() {
  const { view } = currentPlace();
  return Object.hasOwn(VIEWS, view) ? view : "actors";
}

/** Set while Sluice wants another token. */
function denial() {
  const { refusal } = overview.stores;
  return refusal?.status === 401 || refusal?.status === 403 ? refusal : undefined;
}

function poll() {
  if (paused || document.hidden || denial()) return;
  overview.refresh();
  if (currentView() === "actors") actors.refresh();
}

function navigate() {
  if (currentView() === "actors") actors.refresh();
  redraw();
}

/** Dead letters are listed each time their view opens, as soon as the Stores are known. */
function openLetters() {
  const [firstStore] = overview.storeNames;
  const due =
    currentView() === "letters" &&
    firstStore !== undefined &&
    (overview.partitions.value ?? overview.partitions.refusal) !== undefined;
  if (due && !lettersOpen) letters.open(firstStore);
  lettersOpen = due;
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
  paused = lettersOpen = false;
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
    openLetters();
    const denied = denial();
    render(
      html`${topBar()}
        <main>${denied ? tokenForm(denied, signIn) : dashboard()}</main>`,
      document.body,
    );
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
  /** @type {Record<string, number>} */
  const troubles = { partitions: overview.stuckPartitions, feeds: overview.blockedFeeds };
  const tabs = Object.entries(VIEWS).map(
    ([name, title]) =>
      html`<a href=${linkTo({ view: name })} aria-current=${name === view}
        >${title} ${troubles[name] ? html`<span class="badge bad">${troubles[name]}</span>` : nothing}</a
      >`,
  );
  // The dead letters' form stays on the page while hidden, so that it goes on showing the filter in force.
  return html`${overview.alarms()} ${overview.charts()}
    <nav>${tabs}</nav>
    ${view === "actors" ? actors.view(card("Stores", whenRead(overview.stores, storesView))) : nothing}
    ${view === "partitions" ? card("Partitions", whenRead(overview.partitions, partitionsView)) : nothing}
    ${view === "feeds" ? card("Feeds", whenRead(overview.feeds, feedsView)) : nothing}
    <div ?hidden=${view !== "letters"}>${letters.view(overview.storeNames)}</div>`;
}

/** @param {string} label @param {unknown} content */
function card(label, content) {
  return html`<section class="card" aria-label=${label}>${content}</section>`;
}

document.getElementById("starting")?.remove();
addEventListener("hashchange", navigate);
setInterval(poll, POLL_MS);
poll();
redraw();
