import { html } from "lit-html";
import { badge, count, failureText, table } from "./parts.js";
/** @import { StoreActor } from "../http/console/answers.js" */

/** One row for each Store in each process. @param {{ actors: StoreActor[] }} answer */
export function storesView({ actors }) {
  const name = (/** @type {StoreActor} */ actor) => `${actor.store} ${actor.process}`;
  return table(
    actors.toSorted((a, b) => name(a).localeCompare(name(b))),
    [
      [
        "Store",
        ({ store, process, state, last_failure }) =>
          html`${store} <small>${process}</small>${failureText(state === "degraded" ? last_failure : null)}`,
        "wide",
      ],
      ["State", ({ state }) => badge(state)],
      ["Operations", ({ operations }) => count(operations), "number"],
      ["Commits", ({ commits }) => count(commits), "number"],
      ["Conflicts", ({ conflicts }) => count(conflicts), "number"],
      ["Queued", ({ mailbox }) => count(mailbox), "number"],
    ],
  );
}
