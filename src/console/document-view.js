import { html } from "lit-html";
import { askText, query, Refusal } from "./api.js";
import { indentJson, MAX_SHOWN_CHARS } from "./json-text.js";
import { button, count, notice, time } from "./parts.js";
/** @import { Actor } from "../http/console/answers.js" */

/** A larger document is fetched only on request, so that watching it costs the server little. */
const MAX_FOLLOWED_CHARS = 64 * 1024;
/** No actor tells of an outside writer. A read makes the backlog give way for a second, so it is rare. */
const RECHECK_MS = 20_000;
/** Cannot stand inside a JSON string, where its quotes would be escaped. */
const DOCUMENT_MEMBER = ',"document":';

/** One address's document: the actor's copy, which is there even while the Store is down, or else the stored one. */
export class DocumentView {
  /** @type {{ text: string, cut: boolean, stored: boolean } | Refusal | undefined} */
  #shown;
  #atMs = 0;
  /** How the actor stood when the document was fetched. */
  #stamp = "";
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

  /** An actor has no revision after a Put or a Delete, so any run that it ends counts as a change. @param {Actor} actor */
  follow({ process, active_at: activeAt, commits, revision, state }) {
    if (!this.#follows || this.#loading) return;
    const stamp = JSON.stringify([process, activeAt, commits, revision]);
    const failed = this.#shown instanceof Refusal && this.#shown.status !== 404;
    const resting = state === "idle" || state === "passive";
    if (stamp !== this.#stamp || failed) void this.#load(false);
    else if (resting && Date.now() - this.#atMs >= RECHECK_MS) void this.#load(true);
    this.#stamp = stamp;
  }

  /** @param {boolean} fromStore */
  async #load(fromStore) {
    this.#loading = true;
    const held = fromStore ? undefined : await this.#actorsCopy();
    const text = held ?? (await askText(`v1/documents/${this.uri.slice("sink://".length)}`));
    this.#loading = false;
    this.#atMs = Date.now();
    this.#shown = text instanceof Refusal ? text : { ...indentJson(text), stored: held === undefined };
    this.#follows = text instanceof Refusal || text.length <= MAX_FOLLOWED_CHARS;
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
          >${found && html`${origin} at ${time(this.#atMs)}${this.#follows ? "" : "; too large to follow"}`}</small
        >
        ${button("Read from the Store", read, { disabled: this.#loading })}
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
