import { html, nothing } from "lit-html";
import { query } from "./api.js";
import { letterView, outcomeView } from "./letter-parts.js";
import { Order } from "./order.js";
import { Pager } from "./pager.js";
import {
  actorLink,
  badge,
  card,
  choice,
  counted,
  empty,
  failureText,
  notice,
  onSubmit,
  table,
  time,
  whenRead,
} from "./parts.js";
import { currentPlace, goTo, linkTo } from "./place.js";
import { Reading } from "./reading.js";
/** @import { Letter, LetterPage, WholeLetter } from "../http/console/answers.js" */
/** @import { Overview } from "./overview.js" */

const PAGE_SIZE = 25;
/** @type {[string, string][]} */
const STATUSES = [
  ["", "Any status"],
  ["open", "Open"],
  ["replaying", "Replaying"],
  ["resolved", "Resolved"],
  ["dismissed", "Dismissed"],
];
/** @type {[minutes: string, string][]} */
const PERIODS = [
  ["", "Any time"],
  ["15", "Last 15 minutes"],
  ["60", "Last hour"],
  ["1440", "Last day"],
];

/** A Store's dead letters, newest first. Listing them reads their whole topic, so it keeps a gentle pace. */
export class LettersView {
  /** The period ends here, so that the list and a replay of what matches take the same letters. */
  #listedAtMs = 0;
  /** @readonly @type {Reading<LetterPage>} */
  #page;
  /** @readonly @type {Reading<WholeLetter>} */
  #letter;
  /** @readonly */
  #pager = new Pager("letters_from");
  /** @readonly */
  #order;
  /** @readonly */
  #overview;

  /** @param {Overview} overview @param {() => void} onChange */
  constructor(overview, onChange) {
    this.#overview = overview;
    this.#page = new Reading(onChange, { pace: "gentle" });
    this.#letter = new Reading(() => {
      const { position, status, copies } = this.#letter.value ?? {};
      const listed = this.#page.value?.dead_letters.find((letter) => letter.position === position);
      if (listed && (listed.status !== status || listed.copies !== copies)) this.#page.hurry();
      onChange();
    });
    this.#order = new Order(onChange, () => this.#askAgain());
  }

  get #store() {
    const { storeNames, partitions } = this.#overview;
    return currentPlace().store || ((partitions.value ?? partitions.refusal) && storeNames[0]) || "";
  }

  get #path() {
    return `v1/dead-letters/${encodeURIComponent(this.#store)}`;
  }

  /** From the page's address, and not what has been typed since. */
  get #filter() {
    const { status, prefix, period } = currentPlace();
    const isPeriod = period && PERIODS.some(([minutes]) => minutes === period);
    return {
      ...(status && { status }),
      ...(prefix && { uri_prefix: prefix }),
      ...(isPeriod && { since: new Date(this.#listedAtMs - Number(period) * 60_000).toISOString() }),
    };
  }

  open() {
    this.#listedAtMs = Date.now();
    this.#page.outdate();
  }

  refresh() {
    if (!this.#store) return;
    const { letter } = currentPlace();
    const page = { order: "newest", cursor: this.#pager.cursor, limit: String(PAGE_SIZE) };
    void this.#page.refresh(`${this.#path}?${query({ ...this.#filter, ...page })}`);
    if (letter) void this.#letter.refresh(`${this.#path}/${encodeURIComponent(letter)}`);
  }

  #askAgain() {
    this.#page.outdate();
    this.#letter.outdate();
    this.refresh();
  }

  view() {
    const { status, prefix, period, letter } = currentPlace();
    const search = onSubmit((fields) => {
      goTo({ ...fields, letters_from: "", letter: "" });
      this.open();
      this.refresh();
    });
    const list = html`<form @submit=${search}>
        ${choice(
          "store",
          "Store",
          this.#overview.storeNames.map((name) => [name, name]),
          this.#store,
        )}
        ${choice("status", "Status", STATUSES, status)} ${choice("period", "Last failed", PERIODS, period)}
        <input
          class="uri"
          name="prefix"
          aria-label="Address prefix"
          placeholder="Address prefix"
          spellcheck="false"
          .value=${prefix}
        />
        <button>List</button>
      </form>
      ${whenRead(this.#page, (page) => this.#list(page))}`;
    const answered = (this.#page.value ?? this.#page.refusal) && (this.#letter.value ?? this.#letter.refusal);
    return html`<div class="split">
      ${card("Dead letters", list)}
      <section class="card detail" aria-label="Dead letter" data-reveal=${answered ? letter : ""}>
        ${letter ? whenRead(this.#letter, (whole) => this.#details(whole)) : empty("No letter is chosen", "Pick a position to see its record, and to replay or dismiss it.")}
      </section>
    </div>`;
  }

  /** @param {LetterPage} page */
  #list({ dead_letters: letters, total = 0, unreadable, next_cursor: next }) {
    const filter = this.#filter;
    const chosen = currentPlace().letter;
    const filtered = Object.keys(filter).length > 0;
    const none = empty(
      total > 0 ? "None on this page" : filtered ? "No dead letter matches" : "No dead letters",
      "A logged record that fails for a cause of its own shows here.",
    );
    /** @type {Parameters<typeof table<Letter>>[1]} */
    const columns = [
      [
        "Position",
        ({ position }) =>
          html`<a class="position" data-key=${position} href=${linkTo({ letter: position })}>${position}</a>`,
      ],
      [
        "Status",
        ({ status, copies }) =>
          html`${badge(status)} ${copies > 1 ? html`<small>failed ${copies}×</small>` : nothing}`,
      ],
      ["Failed", (letter) => time(letter.last_failed_at)],
      [
        "Address and cause",
        ({ uri, position, failure }) =>
          html`${uri && actorLink(uri, `${position} ${uri}`)}${failureText(failure)}`,
        "clipped",
      ],
    ];
    const subject = `${this.#path}?${query(filter)}`;
    const all = {
      subject,
      suffix: filtered ? " all that match" : " all",
      what: `${filtered ? "every matching" : "every"} dead letter`,
      body: filtered ? { filter } : { all: true },
      disabled: total === 0,
    };
    return html`<header>
        <h2>${counted(total, "letter")}</h2>
        <small>Newest first, as of ${time(this.#page.atMs)}</small>
        ${this.#buttons(all)}
      </header>
      ${this.#order.outcome(subject)}
      ${letters.length === 0 ? none : table(letters, columns, ({ position }) => position === chosen)}
      ${unreadable > 0 ? notice("warn", `${counted(unreadable, "record")} here cannot be read as dead letters.`) : nothing}
      <footer>${this.#pager.view(next)}</footer>`;
  }

  /** @param {WholeLetter} letter */
  #details(letter) {
    const { position, status } = letter;
    const subject = `${this.#path}/${position}`;
    const one = { subject, suffix: "", what: `dead letter ${position}`, body: { positions: [position] } };
    return html`<header>
        <h2>Dead letter ${position}</h2>
        ${this.#buttons({ ...one, disabled: status === "resolved" })}
      </header>
      ${this.#order.outcome(subject)} ${letterView(letter)}`;
  }

  /** @param {{ subject: string, suffix: string, what: string, body: object, disabled: boolean }} selection */
  #buttons({ suffix, what, ...order }) {
    const which = `${what} of Store ${this.#store}`;
    return html`${this.#order.button({
      ...order,
      label: `Replay${suffix}`,
      primary: suffix === "",
      question: `Replay ${which}? Each lands after the writes made since it failed, and applies at most once.`,
      path: `${this.#path}/replay`,
      describe: outcomeView,
    })}
    ${this.#order.button({
      ...order,
      label: `Dismiss${suffix}`,
      question: `Dismiss ${which}? It will not count as open.`,
      path: `${this.#path}/dismiss`,
      describe: outcomeView,
    })}`;
  }
}
