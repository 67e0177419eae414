import { html, nothing } from "lit-html";
import { actorLink, badge, count, duration, empty, failureText, table } from "./parts.js";
/** @import { Partition } from "../http/console/answers.js" */

/** A record that waits this long with no failure to show is worth a look as well. */
const LONG_WAIT_MS = 10_000;

/** @type {Record<string, string>} */
const AWAITED = {
  store: "the Store",
  dead_letter: "a dead letter to be acknowledged",
  marker: "a flush marker to be forwarded",
  decoder: "the record's decoder",
  feed: "a feed's backlog to shrink",
  window: "room for more records in flight",
  commit: "the offset to be committed",
  start: "the partition to start",
};

/** @param {Partition} partition */
export function isStuck({ stopped, blocked_by: blocker }) {
  return Boolean(stopped ?? blocker?.failure) || (blocker?.waited_ms ?? 0) >= LONG_WAIT_MS;
}

/** Stuck partitions come first. @param {{ partitions: Partition[] }} answer */
export function partitionsView({ partitions }) {
  if (partitions.length === 0)
    return empty("No partition is known", "No Store has a Log, or none has been reached yet.");
  const ordered = partitions.toSorted(
    (a, b) =>
      Number(isStuck(b)) - Number(isStuck(a)) || a.topic.localeCompare(b.topic) || a.partition - b.partition,
  );
  return table(ordered, [
    ["Store", ({ store, source }) => html`${store} <small>${source && `source ${source}`}</small>`],
    ["Partition", ({ topic, partition, process }) => html`${topic}/${partition} <small>${process}</small>`],
    ["State", ({ state }) => badge(state)],
    ["Committed", (row) => count(row.committed_offset), "number"],
    ["End", (row) => count(row.end_offset), "number"],
    ["Lag", (row) => count(row.lag), "number"],
    ["In flight", (row) => count(row.in_flight), "number"],
    ["What holds it back", obstacle, "wide"],
  ]);
}

/** @param {Partition} partition */
function obstacle({ store, source, partition, state, stopped, blocked_by: blocker }) {
  if (stopped) {
    const command = `sluice partition resume ${store} --partition ${partition}${source ? ` --source ${source}` : ""}`;
    return html`<div class="failure"><b>${stopped.cause}</b> ${stopped.message}</div>
      <small>It waits for an operator: <code>${command}</code></small>`;
  }
  if (state === "elsewhere") return html`<small>No process that answered holds it.</small>`;
  if (!blocker) return html`<small>Nothing</small>`;
  const { waits_for: awaited, offset, uri, waited_ms: waitedMs, failure } = blocker;
  return html`${offset === null ? "Waits" : `Offset ${count(offset)} waits`} for
  ${AWAITED[awaited] ?? awaited}${waitedMs === null ? nothing : ` (${duration(waitedMs)})`}
  ${uri && actorLink(uri)} ${failureText(failure)}`;
}
