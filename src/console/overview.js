import { html } from "lit-html";
import { LiveChart } from "./live-chart.js";
import { isStuck } from "./partitions-view.js";
import { ratesBetween } from "./rates.js";
import { Reading } from "./reading.js";
/** @import { Feed, LetterCounts, Partition, Readiness, StoreActor, Surveyed } from "../http/console/answers.js" */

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
  /** By Store with a Log. @readonly @type {Map<string, Reading<LetterCounts>>} */
  #letterCounts = new Map();
  /** @readonly */
  #charts;
  /** @readonly */
  #onChange;
  /** @type {{ actors: StoreActor[], atMs: number }} */
  #before = { actors: [], atMs: 0 };

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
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
    for (const store of new Set(this.partitions.fresh?.partitions.map(({ store }) => store))) {
      const reading = this.#letterCounts.get(store) ?? new Reading(this.#onChange);
      this.#letterCounts.set(store, reading);
      void reading.refresh(`v1/dead-letters/${store}/counts`);
    }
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
    const lists = [this.partitions.value?.partitions ?? [], this.stores.value?.actors ?? []];
    return [...new Set(lists.flatMap((entries) => entries.map(({ store }) => store).sort()))];
  }

  get stuckPartitions() {
    // Only a gateway asks every process, and so knows that none holds a partition.
    const unheld = this.readiness.value?.role === "gateway" ? "elsewhere" : undefined;
    return this.partitions.value?.partitions.filter((row) => isStuck(row) || row.state === unheld) ?? [];
  }

  get blockedFeeds() {
    return this.feeds.value?.feeds.filter((feed) => feed.blocked_by) ?? [];
  }

  /** Of each Store that has any. */
  get openLetters() {
    return [...this.#letterCounts]
      .map(([store, { value }]) => ({ store, open: value?.counts?.open ?? 0 }))
      .filter(({ open }) => open > 0);
  }

  charts() {
    return html`<div class="charts">${Object.values(this.#charts).map((chart) => chart.view())}</div>`;
  }
}
