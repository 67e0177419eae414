import { html } from "lit-html";
import { causeOf } from "./partitions-view.js";
import { counted, notice, time } from "./parts.js";
import { linkTo } from "./place.js";
/** @import { Overview } from "./overview.js" */

/** All that needs attention, worst first. @param {Overview} overview */
export function alarms(overview) {
  const { refusal, value, atMs } = overview.stores;
  if (refusal) {
    const asOf = value && html`What follows is as of ${time(atMs)}.`;
    return [notice("bad", html`${refusal.message} ${asOf} The console keeps trying.`)];
  }
  const unready = Object.entries(overview.readiness.fresh?.stores ?? {}).filter(
    ([, state]) => state !== "ok",
  );
  const degraded = new Map(
    value?.actors.filter(({ state }) => state === "degraded").map((actor) => [actor.store, actor]),
  );
  const { stuckPartitions, blockedFeeds, openLetters } = overview;
  const everyLetter = { view: "letters", prefix: "", period: "", letters_from: "", letter: "" };
  return [
    ...unready
      .filter(([store]) => !degraded.has(store))
      .map(([store, state]) => notice("bad", `Store ${store}: ${state}.`)),
    ...[...degraded].map(([store, actor]) =>
      notice("bad", `Store ${store} is failing: ${actor.last_failure?.message}`),
    ),
    ...(value?.unreachable ?? []).map(({ process, reason }) =>
      notice("warn", `The figures leave out ${process}: ${reason}`),
    ),
    ...stuckPartitions
      .slice(0, 1)
      .map((first) =>
        pointer(
          `${counted(stuckPartitions.length, "partition")} cannot move on. ${first.topic}/${first.partition}: ${causeOf(first)}`,
          { view: "partitions" },
        ),
      ),
    ...blockedFeeds.slice(0, 1).map(({ name, blocked_by: failure }) =>
      pointer(`${counted(blockedFeeds.length, "feed")} cannot publish. ${name}: ${failure?.message}`, {
        view: "feeds",
      }),
    ),
    ...openLetters.map(({ store, open }) =>
      pointer(`Store ${store} has ${counted(open, "open dead letter")}.`, {
        ...everyLetter,
        store,
        status: "open",
      }),
    ),
  ];
}

/** @param {string} text @param {Parameters<typeof linkTo>[0]} place */
function pointer(text, place) {
  return notice("warn", html`<bdi>${text}</bdi> <a href=${linkTo(place)}>See why</a>`);
}
