import { html, nothing } from "lit-html";
import { query } from "./api.js";
import { documentPage } from "./document-page.js";
import { Pager } from "./pager.js";
import { card, choice, counted, empty, notice, onSubmit, table, time, whenRead } from "./parts.js";
import { currentPlace, goTo, linkTo } from "./place.js";
import { Reading } from "./reading.js";
/** @import { ActorPanel } from "./actor-panel.js" */
/** @import { DocumentPage } from "./document-page.js" */
/** @import { Overview } from "./overview.js" */

/** @typedef {{ paths: string[], next_cursor: string | null }} PathPage */

const PATHS_LISTED = 50;
const DOCUMENTS_LISTED = 25;

/** A Store's paths and a path's documents. Listing reads the Store, so it happens on request and not by the clock. */
export class DocumentsView {
  /** @readonly @type {Reading<PathPage>} */
  #paths;
  /** @readonly @type {Reading<DocumentPage>} */
  #documents;
  /** @readonly */
  #pathPager = new Pager("paths_from");
  /** @readonly */
  #documentPager = new Pager("keys_from");
  /** @readonly */
  #overview;
  /** @readonly */
  #panel;

  /** @param {Overview} overview @param {ActorPanel} panel @param {() => void} onChange */
  constructor(overview, panel, onChange) {
    this.#overview = overview;
    this.#panel = panel;
    this.#paths = new Reading(onChange, { pace: "once" });
    this.#documents = new Reading(onChange, { pace: "once", decode: documentPage });
  }

  get #store() {
    return currentPlace().in || this.#overview.storeNames[0];
  }

  open() {
    this.#paths.outdate();
    this.#documents.outdate();
  }

  refresh() {
    const { path, keys } = currentPlace();
    const search = query({ cursor: this.#pathPager.cursor, limit: String(PATHS_LISTED) });
    const scan = { path, prefix: keys, cursor: this.#documentPager.cursor, limit: DOCUMENTS_LISTED };
    if (this.#store) void this.#paths.refresh(`v1/stores/${encodeURIComponent(this.#store)}/paths?${search}`);
    if (path) void this.#documents.refresh("v1/scan", scan);
    this.#panel.refresh();
  }

  view() {
    const { path, keys } = currentPlace();
    const chooseStore = onSubmit(({ store = "" }) => this.#list({ in: store, paths_from: "", path: "" }));
    const paths = html`<form @submit=${chooseStore}>
        ${choice(
          "store",
          "Store",
          this.#overview.storeNames.map((name) => [name, name]),
          this.#store,
        )}
        <button>List paths</button>
      </form>
      ${whenRead(this.#paths, (page) => this.#pathList(page))}`;
    const documents = html`<form @submit=${onSubmit(({ keys = "" }) => this.#list({ keys, keys_from: "" }))}>
        <input
          class="uri"
          name="keys"
          aria-label="Key prefix"
          placeholder="Key prefix, without s:"
          spellcheck="false"
          .value=${keys}
        />
        <button>List</button>
      </form>
      ${whenRead(this.#documents, (page) => this.#documentList(page))}`;
    return html`<div class="split">
      <div class="stack">${card("Paths", paths)} ${path ? card("Documents", documents) : nothing}</div>
      ${this.#panel.view()}
    </div>`;
  }

  /** Lists anew, even if nothing changes. @param {Parameters<typeof goTo>[0]} changes */
  #list(changes) {
    goTo(changes);
    this.open();
    this.refresh();
  }

  /** @param {PathPage} page */
  #pathList({ paths, next_cursor: next }) {
    if (paths.length === 0) return empty("Nothing is stored here", "The first write to a path makes it.");
    const chosen = currentPlace().path;
    const links = paths.map(
      (path) =>
        html`<a
          class="uri"
          data-key=${path}
          aria-current=${path === chosen}
          href=${linkTo({ path, keys: "", keys_from: "" })}
          >${path.split("/").slice(3).join("/")}</a
        >`,
    );
    return html`<div class="paths">${links}</div>
      <footer>${this.#pathPager.view(next)}</footer>`;
  }

  /** @param {DocumentPage} page */
  #documentList({ documents, skipped, next_cursor: next }) {
    const { uri: chosen, path, keys } = currentPlace();
    const keyLink = (/** @type {string} */ uri) =>
      html`<a class="uri" title=${uri} data-key=${uri} href=${linkTo({ uri })}
        >${uri.slice(uri.lastIndexOf("/") + 1)}</a
      >`;
    const list = table(
      documents,
      [
        ["Key", ({ uri }) => keyLink(uri), "key"],
        ["Starts with", ({ preview }) => html`<bdi class="uri">${preview}</bdi>`, "clipped"],
      ],
      ({ uri }) => uri === chosen,
    );
    return html`${documents.length > 0 ? list : empty(keys ? "No key starts with that" : "No documents on this page")}
      ${skipped ? notice("warn", `${counted(skipped, "document")} here cannot be addressed or read.`) : nothing}
      <footer>
        ${this.#documentPager.view(next)}
        <small>${path}, as of ${time(this.#documents.atMs)}</small>
      </footer>`;
  }
}
