import { html, nothing } from "lit-html";
import { actorLink, badge, count, duration, empty, failureText, table } from "./parts.js";
/** @import { Partition } from "../http/console/answers.js" */

/** A record that waits this long with no failure to show is worth a look as well. */
const LONG_WAIT_MS = 10_000;
const UNHELD = "No process that answered holds it.";

/** @type {Record<string, string>} */
const AWAITED = {
  store: "the Store",
  dead_letter: "a dead letter to be acknowledged",
  marker: "a flush marker to be forwarded",
  decoder: "the record's decoder",
  feed: "a feed's backlog to shrink",
  relay: "the relays to pass messages on",
  window: "room for more records in flight",
  commit: "the offset to be committed",
  start: "the partition to start",
};

/** @param {Partition} partition */
export function isStuck({ stopped, state, blocked_by: blocker }) {
  return (
    Boolean(stopped ?? blocker?.failure) || state === "failed" || (blocker?.waited_ms ?? 0) >= LONG_WAIT_MS
  );
}

/** Of a stuck partition, in a sentence. @param {Partition} partition */
export function causeOf({ stopped, state, blocked_by: blocker }) {
  if (stopped) return stopped.message;
  if (!blocker) return state === "elsewhere" ? UNHELD : `It is ${state}.`;
  const { failure, waited_ms: waitedMs, waits_for: awaited } = blocker;
  return failure?.message ?? `It has waited ${duration(waitedMs ?? 0)} for ${AWAITED[awaited] ?? awaited}.`;
}

/** @param {Partition[]} partitions @param {Partition[]} stuck They come first. */
export function partitionsView(partitions, stuck) {
  if (partitions.length === 0)
    return empty("No partition is known", "No Store has a Log, or none has been reached yet.");
  const marked = new Set(stuck);
  const ordered = partitions.toSorted(
    (a, b) =>
      Number(marked.has(b)) - Number(marked.has(a)) ||
      a.topic.localeCompare(b.topic) ||
      a.partition - b.partition,
  );
  return table(ordered, [
    [
      "Partition",
      ({ topic, partition, process }) => html`${topic}/${partition} <small>${process}</small>`,
      "key",
    ],
    [
      "State",
      (row) => badge(marked.has(row) && !row.stopped && row.state !== "failed" ? "stuck" : row.state),
    ],
    ["What holds it back", obstacle, "wide"],
    [
      "Read by",
      ({ store, source }) => (source ? html`source ${source} <small>of ${store}</small>` : `Store ${store}`),
      "key",
    ],
    ["Committed", (row) => count(row.committed_offset), "number"],
    ["End", (row) => count(row.end_offset), "number"],
    ["Lag", (row) => count(row.lag), "number"],
    ["In flight", (row) => count(row.in_flight), "number"],
  ]);
}

/** @param {Partition} partition */
function obstacle({ store, source, partition, state, stopped, blocked_by: blocker }) {
  if (stopped) {
    const command = `sluice partition resume ${store} --partition ${partition}${source ? ` --source ${source}` : ""}`;
    return html`<div class="failure"><b>${stopped.cause}</b> ${stopped.message}</div>
      <small>It waits for an operator: <code>${command}</code></small>`;
  }
  if (state === "elsewhere") return html`<small>${UNHELD}</small>`;
  if (state === "suspended") return html`<small>Its source is paused</small>`;
  if (!blocker) return html`<small>Nothing</small>`;
  const { waits_for: awaited, offset, uri, waited_ms: waitedMs, failure } = blocker;
  return html`${offset === null ? "Waits" : `Offset ${count(offset)} waits`} for
  ${AWAITED[awaited] ?? awaited}${waitedMs === null ? nothing : ` (${duration(waitedMs)})`}
  ${uri && actorLink(uri)} ${failureText(failure)}`;
}
