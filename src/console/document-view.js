import { html } from "lit-html";
import { askText, query, Refusal } from "./api.js";
import { indentJson, MAX_SHOWN_CHARS } from "./json-text.js";
import { count, notice, time } from "./parts.js";

/** A larger document is fetched only on request, so that watching it costs the server little. */
const MAX_FOLLOWED_CHARS = 64 * 1024;
/** Cannot stand inside a JSON string, where its quotes would be escaped. */
const DOCUMENT_MEMBER = ',"document":';

/** One address's document: the actor's copy, which is there even while the Store is down, or else the stored one. */
export class DocumentView {
  /** @type {{ text: string, cut: boolean, stored: boolean, atMs: number } | Refusal | undefined} */
  #shown;
  /** @type {string | null | undefined} */
  #revision;
  #loading = false;
  #follows = true;
  /** @readonly */
  #onChange;

  /** @param {string} uri Canonical. @param {() => void} onChange */
  constructor(uri, onChange) {
    /** @readonly */
    this.uri = uri;
    this.#onChange = onChange;
  }

  /** @param {string | null} revision The actor's. */
  follow(revision) {
    if (!this.#follows || this.#loading || revision === this.#revision) return;
    this.#revision = revision;
    void this.#load(false);
  }

  /** @param {boolean} fromStore */
  async #load(fromStore) {
    this.#loading = true;
    const held = fromStore ? undefined : await this.#actorsCopy();
    const text = held ?? (await askText(`v1/documents/${this.uri.slice("sink://".length)}`));
    this.#loading = false;
    if (text instanceof Refusal) {
      this.#shown = text;
      if (text.status === 0 || text.status === 401) this.#revision = undefined;
    } else {
      this.#shown = { ...indentJson(text), stored: held === undefined, atMs: Date.now() };
      this.#follows = text.length <= MAX_FOLLOWED_CHARS;
    }
    this.#onChange();
  }

  async #actorsCopy() {
    const answer = await askText(`v1/actors/address?${query({ uri: this.uri, document: "true" })}`);
    if (answer instanceof Refusal) return answer;
    const rest = answer.slice(answer.indexOf(DOCUMENT_MEMBER) + DOCUMENT_MEMBER.length);
    return rest.startsWith("null") ? undefined : rest;
  }

  view() {
    const shown = this.#shown;
    const found = shown instanceof Refusal ? undefined : shown;
    const origin = found?.stored ? "Read from the Store" : "The actor's copy";
    const read = () => {
      void this.#load(true);
      this.#onChange();
    };
    return html`<header>
        <h3>Document</h3>
        <small
          >${found && html`${origin} at ${time(found.atMs)}${this.#follows ? "" : "; too large to follow"}`}</small
        >
        <button ?disabled=${this.#loading} @click=${read}>Read from the Store</button>
      </header>
      ${shown instanceof Refusal ? notice(shown.status === 404 ? "quiet" : "bad", shown.message) : undefined}
      ${found && longText("Document", found)}`;
  }
}

/** @param {string} label @param {{ text: string, cut: boolean }} shown */
export function longText(label, { text, cut }) {
  return html`<pre aria-label=${label} tabindex="0">${text}</pre>
    ${cut ? notice("quiet", `Only the first ${count(MAX_SHOWN_CHARS)} characters are shown.`) : undefined}`;
}
