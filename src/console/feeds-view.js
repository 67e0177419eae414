import { html } from "lit-html";
import { actorLink, badge, count, duration, empty, failureText, table, time } from "./parts.js";
/** @import { Feed } from "../http/console/answers.js" */
/** @import { Controls } from "./controls.js" */

/** @param {Feed[]} feeds @param {Controls} controls */
export function feedsView(feeds, controls) {
  if (feeds.length === 0) {
    return empty(
      "No feeds",
      html`A feed reports a collection's changes to a topic or another Store. Add one under
        <code>feeds</code> in the configuration.`,
    );
  }
  return table(feeds, [
    [
      "Feed",
      ({ name, from, to, topic }) => html`${name}<br /><small>${from} → ${to ?? `topic ${topic}`}</small>`,
      "key",
    ],
    ["State", ({ state }) => badge(state)],
    [
      "What holds it back",
      (feed) => html`${obstacle(feed)}${controls.switchOutcome("feed", feed.name)}`,
      "wide",
    ],
    ["Delay", (feed) => duration(feed.delay_ms), "number"],
    [
      "Backlog",
      (feed) => html`${count(feed.backlog)} <small>of ${count(feed.max_outstanding)}</small>`,
      "number",
    ],
    ["Events", (feed) => count(feed.events), "number"],
    ["Dead letters", (feed) => count(feed.dead_letters), "number"],
    ["Last published", ({ last_published_at: at }) => (at === null ? "–" : time(at)), "number"],
    ["", ({ name, state }) => controls.switchButton("feed", name, state === "paused" || state === "pausing")],
  ]);
}

/** @param {Feed} feed */
function obstacle({ state, backlog, max_outstanding: limit, blocked_by: failure, last_refused: refused }) {
  const idle = state === "passive" ? "No process that answered publishes it." : "Nothing";
  return html`${failure ? failureText(failure) : backlog < limit ? html`<small>${idle}</small>` : undefined}
  ${backlog >= limit ? html`<div>The backlog is full, so writes to its path are held back.</div>` : undefined}
  ${refused && html`<div><small>Last refused:</small> ${actorLink(refused.uri)} ${failureText(refused.failure)}</div>`}`;
}
