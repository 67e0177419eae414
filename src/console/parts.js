// Small pieces that every view uses. lit-html puts each value in as a text node or an attribute, never as markup.
import { html, nothing } from "lit-html";
import { linkTo } from "./place.js";
/** @import { Failure } from "../http/console/answers.js" */
/** @import { Reading } from "./reading.js" */

/** @typedef {"good" | "busy" | "warn" | "bad" | "quiet"} Tone */

/** @type {Record<string, Tone>} */
const TONES = {
  ready: "good",
  running: "good",
  resolved: "good",
  replaying: "busy",
  filling: "busy",
  pausing: "warn",
  done: "good",
  moving: "busy",
  held: "warn",
  batching: "busy",
  loading: "busy",
  folding: "busy",
  committing: "busy",
  publishing: "busy",
  starting: "warn",
  paused: "warn",
  suspended: "warn",
  draining: "warn",
  verifying: "warn",
  backoff: "warn",
  unready: "bad",
  unreachable: "bad",
  degraded: "bad",
  blocked: "bad",
  stuck: "bad",
  open: "bad",
  stopped: "bad",
  restarting: "bad",
  failed: "bad",
};

const WHOLE = new Intl.NumberFormat("en");

/** @param {number | null | undefined} value */
export function count(value) {
  return value == null ? "–" : WHOLE.format(value);
}

/** @param {number} rate */
export function perSecond(rate) {
  return `${WHOLE.format(Number(rate.toFixed(rate < 10 ? 1 : 0)))}/s`;
}

/** @param {number} amount @param {string} noun */
export function counted(amount, noun) {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${Math.round(ms / 1000)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

/** In the reader's time zone, with UTC in the tooltip. @param {string | number} when */
export function time(when) {
  const date = new Date(when);
  const today = date.toDateString() === new Date().toDateString();
  const clock = date.toLocaleTimeString("en-GB");
  const text = today ? clock : `${date.toLocaleDateString("sv")} ${clock}`;
  return html`<time title=${date.toISOString()}>${text}</time>`;
}

/** @param {string} state */
export function badge(state) {
  return html`<span class="badge ${TONES[state] ?? "quiet"}">${state}</span>`;
}

/** @param {string} uri @param {string} [key] Tells it from its card's other links, for the keyboard's focus. */
export function actorLink(uri, key = uri) {
  return html`<a class="uri" title=${uri} data-key=${key} href=${linkTo({ view: "actors", uri })}>${uri}</a>`;
}

/** @param {Failure | null | undefined} failure */
export function failureText(failure) {
  if (!failure) return nothing;
  return html`<div class="failure"><b>${failure.code}</b> <bdi>${failure.message}</bdi></div>`;
}

/** @param {Tone} tone @param {unknown} content */
export function notice(tone, content) {
  return html`<div class="notice ${tone}" role=${tone === "bad" ? "alert" : "status"}>${content}</div>`;
}

/** @param {string} label @param {unknown} content */
export function card(label, content) {
  return html`<section class="card" aria-label=${label}>${content}</section>`;
}

/**
 * A button that is really disabled would drop the keyboard's focus, so this one only says that it is.
 * @param {string} label @param {() => void} press @param {{ disabled?: boolean, primary?: boolean }} [options]
 */
export function button(label, press, { disabled = false, primary = false } = {}) {
  return html`<button
    type="button"
    class=${primary ? "primary" : ""}
    aria-disabled=${disabled}
    @click=${() => disabled || press()}
  >
    ${label}
  </button>`;
}

/**
 * Choosing submits its form.
 * @param {string} name @param {string} label @param {[value: string, text: string][]} options @param {string | undefined} chosen
 */
export function choice(name, label, options, chosen) {
  const submit = (/** @type {Event} */ { target }) =>
    /** @type {HTMLSelectElement} */ (target).form?.requestSubmit();
  return html`<select name=${name} aria-label=${label} @change=${submit}>
    ${options.map(([value, text]) => html`<option value=${value} .selected=${value === chosen}>${text}</option>`)}
  </select>`;
}

/** @param {string} title @param {unknown} [hint] */
export function empty(title, hint) {
  return html`<p class="empty"><b>${title}</b>${hint}</p>`;
}

/** @param {[term: string, value: unknown][]} entries Those without a value are left out. */
export function facts(entries) {
  const known = entries.filter(([, value]) => value != null);
  return html`<dl>
    ${known.map(
      ([term, value]) =>
        html`<div>
          <dt>${term}</dt>
          <dd>${value}</dd>
        </div>`,
    )}
  </dl>`;
}

/**
 * On a narrow screen each row becomes a block, in which every cell has its column's title.
 * @template Row
 * @param {readonly Row[]} rows
 * @param {[title: string, cell: (row: Row) => unknown, style?: "number" | "key" | "wide" | "clipped", heading?: unknown][]} columns
 * @param {(row: Row) => boolean} [isChosen]
 */
export function table(rows, columns, isChosen) {
  const headings = columns.map(
    ([title, , style = "", heading = title]) => html`<th class=${style}>${heading}</th>`,
  );
  const lines = rows.map((row) => {
    const cells = columns.map(
      ([title, cell, style = ""]) => html`<td class=${style} data-title=${title}>${cell(row)}</td>`,
    );
    return html`<tr class=${isChosen?.(row) ? "chosen" : ""}>
      ${cells}
    </tr>`;
  });
  return html`<div class="scrolls">
    <table>
      <thead>
        <tr>
          ${headings}
        </tr>
      </thead>
      <tbody>
        ${lines}
      </tbody>
    </table>
  </div>`;
}

/**
 * Shows a reading's answer, or why there is none. An answer that is out of date is dimmed, and says so.
 * @template Answer
 * @param {Reading<Answer>} reading
 * @param {(answer: Answer) => unknown} view
 */
export function whenRead({ value, refusal, atMs }, view) {
  if (value === undefined)
    return refusal ? notice("bad", refusal.message) : html`<p class="empty">Loading…</p>`;
  return html`${refusal && notice("warn", html`As of ${time(atMs)}. ${refusal.message}`)}
    <div class=${refusal ? "stale" : ""}>${view(value)}</div>`;
}

/** @param {(fields: Record<string, string>) => void} use */
export function onSubmit(use) {
  return (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const fields = [...new FormData(/** @type {HTMLFormElement} */ (event.target))];
    use(
      Object.fromEntries(
        fields.map(([name, value]) => [name, typeof value === "string" ? value.trim() : ""]),
      ),
    );
  };
}
