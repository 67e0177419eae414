import { html } from "lit-html";
import { LiveChart } from "./live-chart.js";
import { isStuck } from "./partitions-view.js";
import { counted, notice, time } from "./parts.js";
import { linkTo } from "./place.js";
import { ratesBetween } from "./rates.js";
import { Reading } from "./reading.js";
/** @import { Feed, Partition, Readiness, StoreActor, Surveyed } from "../http/console/answers.js" */

/** What is watched under every view: the charts, and all that needs attention. */
export class Overview {
  /** @readonly @type {Reading<Readiness>} */
  readiness;
  /** @readonly @type {Reading<{ actors: StoreActor[] } & Surveyed>} */
  stores;
  /** @readonly @type {Reading<{ partitions: Partition[] }>} */
  partitions;
  /** @readonly @type {Reading<{ feeds: Feed[] }>} */
  feeds;
  /** @readonly */
  #charts;
  /** @type {{ actors: StoreActor[], atMs: number }} */
  #before = { actors: [], atMs: 0 };

  /** @param {() => void} onChange */
  constructor(onChange) {
    const throughput = [
      { unit: "operations/s", hue: "teal" },
      { unit: "commits/s", hue: "blue" },
    ];
    this.#charts = {
      throughput: new LiveChart("Throughput", throughput, onChange),
      fold: new LiveChart("Fold ratio", [{ unit: "operations per commit", hue: "violet" }], onChange),
      lag: new LiveChart("Lag", [{ unit: "records behind", hue: "amber" }], onChange),
    };
    this.readiness = new Reading(onChange, { alsoStatus: 503 });
    this.feeds = new Reading(onChange);
    this.stores = new Reading(() => {
      this.#plotRates();
      onChange();
    });
    this.partitions = new Reading(() => {
      const lags = this.partitions.fresh?.partitions.flatMap(({ lag }) => lag ?? []) ?? [];
      this.#charts.lag.add(lags.length > 0 ? [lags.reduce((sum, lag) => sum + lag)] : []);
      onChange();
    });
  }

  refresh() {
    void this.readiness.refresh("readyz");
    void this.stores.refresh("v1/actors?kind=store&limit=10000");
    void this.partitions.refresh("v1/actors/partitions");
    void this.feeds.refresh("v1/actors/feeds");
  }

  #plotRates() {
    const now = { actors: this.stores.fresh?.actors ?? [], atMs: performance.now() };
    const rates = ratesBetween(this.#before.actors, now.actors, now.atMs - this.#before.atMs);
    this.#before = now;
    this.#charts.throughput.add(rates ? [rates.operations, rates.commits] : []);
    this.#charts.fold.add(rates?.commits ? [rates.operations / rates.commits] : []);
  }

  /** Those with a Log come first. */
  get storeNames() {
    const entries = [...(this.partitions.value?.partitions ?? []), ...(this.stores.value?.actors ?? [])];
    return [...new Set(entries.map(({ store }) => store))];
  }

  get stuckPartitions() {
    // Only a gateway asks every process, and so knows that none holds a partition.
    const unheld = this.readiness.value?.role === "gateway" ? "elsewhere" : undefined;
    return (
      this.partitions.value?.partitions.filter((row) => isStuck(row) || row.state === unheld).length ?? 0
    );
  }

  get blockedFeeds() {
    return new Set(this.feeds.value?.feeds.filter((feed) => feed.blocked_by).map(({ name }) => name)).size;
  }

  /** Worst first. */
  alarms() {
    const { refusal, value, atMs } = this.stores;
    if (refusal)
      return [
        notice(
          "bad",
          html`${refusal.message} ${value && html`What follows is as of ${time(atMs)}.`} The console keeps
          trying.`,
        ),
      ];
    const unready = Object.entries(this.readiness.fresh?.stores ?? {}).filter(([, state]) => state !== "ok");
    const degraded = new Map(
      value?.actors.filter(({ state }) => state === "degraded").map((actor) => [actor.store, actor]),
    );
    const { stuckPartitions, blockedFeeds } = this;
    const pointer = (/** @type {string} */ view, /** @type {string} */ text) =>
      notice("warn", html`${text} <a href=${linkTo({ view })}>See why</a>`);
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
      ...(stuckPartitions > 0
        ? [pointer("partitions", `${counted(stuckPartitions, "partition")} cannot move on.`)]
        : []),
      ...(blockedFeeds > 0 ? [pointer("feeds", `${counted(blockedFeeds, "feed")} cannot publish.`)] : []),
    ];
  }

  charts() {
    return html`<div class="charts">${Object.values(this.#charts).map((chart) => chart.view())}</div>`;
  }
}
