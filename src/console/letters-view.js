import { html, nothing } from "lit-html";
import { ask, query, Refusal } from "./api.js";
import { longText } from "./document-view.js";
import { MAX_SHOWN_CHARS } from "./json-text.js";
import {
  actorLink,
  count,
  counted,
  empty,
  facts,
  failureText,
  notice,
  onSubmit,
  table,
  time,
  whenRead,
} from "./parts.js";
import { Reading } from "./reading.js";
/** @import { Letter, LetterPage, Replay, WholeLetter } from "../http/console/answers.js" */

const PAGE_SIZE = 25;
const PERIODS_MS = {
  "Any time": 0,
  "Last 15 minutes": 900_000,
  "Last hour": 3_600_000,
  "Last day": 86_400_000,
};

/** A Store's dead letters. Listing them reads a topic, so it happens on request and never by the clock. */
export class LettersView {
  #store = "";
  /** Of the list that is shown, so that a replay takes what was seen and not what has been typed since. @type {Record<string, string>} */
  #filter = {};
  /** Where each page after the first began. @type {string[]} */
  #cursors = [];
  #position = "";
  #replaying = false;
  /** @type {Replay | Refusal | undefined} */
  #outcome;
  /** @readonly @type {Reading<LetterPage>} */
  #page;
  /** @readonly @type {Reading<WholeLetter>} */
  #letter;
  /** @readonly */
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#page = new Reading(onChange);
    this.#letter = new Reading(onChange);
  }

  get #path() {
    return `v1/dead-letters/${this.#store}`;
  }

  /** @param {string} firstStore The one to show until another is chosen. */
  open(firstStore) {
    this.#store ||= firstStore;
    this.#turnTo(this.#cursors);
  }

  /** @param {string[]} cursors */
  #turnTo(cursors) {
    this.#cursors = cursors;
    const search = query({ ...this.#filter, cursor: cursors.at(-1), limit: String(PAGE_SIZE) });
    void this.#page.refresh(`${this.#path}?${search}`);
    this.#onChange();
  }

  /** @param {Record<string, string>} fields */
  #search({ store = "", prefix, period }) {
    const periodMs = Number(period);
    this.#store = store;
    this.#filter = {
      ...(prefix && { uri_prefix: prefix }),
      ...(periodMs > 0 && { since: new Date(Date.now() - periodMs).toISOString() }),
    };
    this.#position = "";
    this.#outcome = undefined;
    this.#turnTo([]);
  }

  /** @param {string} position */
  #show(position) {
    this.#position = position;
    void this.#letter.refresh(`${this.#path}/${position}`);
    this.#onChange();
  }

  /** @param {object} selection @param {string} what */
  async #replay(selection, what) {
    if (
      !confirm(
        `Replay ${what} of Store ${this.#store}? Each lands after the writes made since it failed, and applies at most once.`,
      )
    )
      return;
    this.#replaying = true;
    this.#outcome = undefined;
    this.#onChange();
    /** @type {Replay | Refusal} */
    const outcome = await ask(`${this.#path}/replay`, { body: selection });
    this.#outcome = outcome;
    this.#replaying = false;
    this.#onChange();
  }

  /** @param {readonly string[]} stores */
  view(stores) {
    const submitForm = (/** @type {Event} */ { target }) =>
      /** @type {HTMLSelectElement} */ (target).form?.requestSubmit();
    return html`<div class="split">
      <section class="card" aria-label="Dead letters">
        <form @submit=${onSubmit((fields) => this.#search(fields))}>
          <select name="store" aria-label="Store" @change=${submitForm}>
            ${stores.map((store) => html`<option ?selected=${store === this.#store}>${store}</option>`)}
          </select>
          <input
            class="uri"
            name="prefix"
            aria-label="Address prefix"
            placeholder="Address prefix"
            spellcheck="false"
          />
          <select name="period" aria-label="First failed" @change=${submitForm}>
            ${Object.entries(PERIODS_MS).map(([name, ms]) => html`<option value=${ms}>${name}</option>`)}
          </select>
          <button>List</button>
        </form>
        ${this.#replaying ? notice("quiet", "Replaying…") : this.#outcome && outcomeView(this.#outcome)}
        ${whenRead(this.#page, (page) => this.#list(page))}
      </section>
      <section class="card" aria-label="Dead letter">
        ${this.#position ? whenRead(this.#letter, (letter) => this.#details(letter)) : empty("No letter is chosen", "Pick a position to see its record, and to replay it.")}
      </section>
    </div>`;
  }

  /** @param {LetterPage} page */
  #list({ dead_letters: letters, unreadable, next_cursor: next }) {
    const cursors = this.#cursors;
    const filtered = Object.keys(this.#filter).length > 0;
    const all = filtered ? "all that match" : "all";
    const replayAll = () =>
      this.#replay(
        filtered ? { filter: this.#filter } : { all: true },
        `${filtered ? "every matching" : "every"} dead letter`,
      );
    const single = next === null && cursors.length === 0;
    const none = single
      ? empty(
          filtered ? "No dead letter matches" : "No dead letters",
          "A logged record that fails for a cause of its own shows here.",
        )
      : empty("None on this page");
    /** @type {Parameters<typeof table<Letter>>[1]} */
    const columns = [
      [
        "Position",
        ({ position }) =>
          html`<button class="link" @click=${() => this.#show(position)}>${position}</button>`,
      ],
      ["Failed", (letter) => time(letter.last_failed_at)],
      [
        "Address and cause",
        ({ uri, failure }) => html`${uri && actorLink(uri)}${failureText(failure)}`,
        "clipped",
      ],
    ];
    return html`${letters.length === 0 ? none : table(letters, columns, ({ position }) => position === this.#position)}
      ${unreadable > 0 ? notice("warn", `${counted(unreadable, "record")} here cannot be read as dead letters.`) : nothing}
      <footer>
        <button
          ?hidden=${single}
          ?disabled=${cursors.length === 0}
          @click=${() => this.#turnTo(cursors.slice(0, -1))}
        >
          Previous
        </button>
        <button
          ?hidden=${single}
          ?disabled=${next === null}
          @click=${() => this.#turnTo([...cursors, next ?? ""])}
        >
          Next
        </button>
        <small>Page ${cursors.length + 1}, listed at ${time(this.#page.atMs)}</small>
        <button ?disabled=${this.#replaying || (single && letters.length === 0)} @click=${replayAll}>
          Replay ${all}
        </button>
      </footer>`;
  }

  /** @param {WholeLetter} letter */
  #details(letter) {
    const { position, record } = letter;
    const replay = () => this.#replay({ positions: [position] }, `dead letter ${position}`);
    const headers = Object.entries(record?.headers ?? {});
    return html`<header>
        <h2>Dead letter ${position}</h2>
        <button class="primary" ?disabled=${this.#replaying} @click=${replay}>Replay</button>
      </header>
      ${failureText(letter.failure)}
      ${facts([
        ["From", `${letter.origin} ${letter.name}`],
        ["Partition", `${letter.topic}/${letter.partition}`],
        ["Offset", count(letter.offset)],
        ["First failed", time(letter.failed_at)],
        ["Copies", count(letter.copies)],
      ])}
      ${failureText(letter.record_failure)}
      ${record && [bytesView("Key", record.key), bytesView("Value", record.value), headers.map(([name, bytes]) => bytesView(`Header ${name}`, bytes))]}`;
  }
}

/** Exactly as they are: a dead letter's value may be broken in ways that laying it out would hide. @param {string} label @param {NonNullable<WholeLetter["record"]>["key"]} bytes */
function bytesView(label, bytes) {
  const note = bytes === null ? "None" : bytes.encoding === "base64" ? "Not text, so in base64" : "";
  return html`<header>
      <h3>${label}</h3>
      <small>${note}</small>
    </header>
    ${bytes && longText(label, { text: bytes.data.slice(0, MAX_SHOWN_CHARS), cut: bytes.data.length > MAX_SHOWN_CHARS })}`;
}

/** @param {Replay | Refusal} outcome */
function outcomeView(outcome) {
  if (outcome instanceof Refusal) {
    return notice(
      "bad",
      `${outcome.message}${outcome.status === 0 ? " The replay may have begun. Asking again is safe." : ""}`,
    );
  }
  const { replayed, refused, refusals } = outcome;
  const reasons = refusals.map(({ position, failure }) =>
    failureText({ ...failure, message: `${position}: ${failure.message}` }),
  );
  return html`${replayed > 0 || refused === 0 ? notice("good", `Put ${counted(replayed, "letter")} on the Log. A replayed letter stays listed; one that fails again gets a new time.`) : nothing}
  ${refused > 0 ? notice("warn", html`Refused ${counted(refused, "letter")}.${reasons}`) : nothing}`;
}
