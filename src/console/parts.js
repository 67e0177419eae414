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
  batching: "busy",
  loading: "busy",
  folding: "busy",
  committing: "busy",
  publishing: "busy",
  starting: "warn",
  paused: "warn",
  draining: "warn",
  verifying: "warn",
  backoff: "warn",
  unready: "bad",
  unreachable: "bad",
  degraded: "bad",
  blocked: "bad",
  stopped: "bad",
  restarting: "bad",
  failed: "bad",
};

const WHOLE = new Intl.NumberFormat("en");

/** @param {number | null | undefined} value */
export function count(value) {
  return value == null ? "–" : WHOLE.format(value);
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

/** @param {string} uri */
export function actorLink(uri) {
  return html`<a class="uri" title=${uri} href=${linkTo({ view: "actors", uri })}>${uri}</a>`;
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
 * @template Row
 * @param {readonly Row[]} rows
 * @param {[heading: unknown, cell: (row: Row) => unknown, style?: "number" | "wide" | "clipped"][]} columns
 * @param {(row: Row) => boolean} [isChosen]
 */
export function table(rows, columns, isChosen) {
  const headings = columns.map(([heading, , style = ""]) => html`<th class=${style}>${heading}</th>`);
  const lines = rows.map((row) => {
    const cells = columns.map(([, cell, style = ""]) => html`<td class=${style}>${cell(row)}</td>`);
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
