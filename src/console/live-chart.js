import { html } from "lit-html";
import uPlot from "uplot";
import { MAX_GAP_MS } from "./rates.js";

const KEPT_SECONDS = 600;
const MIN_SHOWN_SECONDS = 60;
const HEIGHT = 124;
const FONT = "11px sans-serif";

const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const FINE = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** @param {string} name */
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
/** @param {number} seconds */
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");

/** The last minutes of a few series, under their latest values, or those at the pointer. */
export class LiveChart {
  /** @type {{ seconds: number, values: readonly (number | null)[] }[]} */
  #samples = [];
  /** @readonly */
  #title;
  /** @readonly */
  #series;
  /** @readonly */
  #holder = document.createElement("div");
  /** @readonly */
  #plot;

  /**
   * @param {string} title
   * @param {readonly { unit: string, hue: string }[]} series `hue` names a colour of the style sheet.
   * @param {() => void} onChange
   */
  constructor(title, series, onChange) {
    this.#title = title;
    this.#series = series;
    const plot = new uPlot(
      { ...optionsFor(series), hooks: { setLegend: [onChange] } },
      [[], ...series.map(() => [])],
      this.#holder,
    );
    this.#plot = plot;
    this.#holder.className = "plot";
    new ResizeObserver(() =>
      plot.setSize({ width: this.#holder.clientWidth || 300, height: HEIGHT }),
    ).observe(this.#holder);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw());
  }

  /** @param {readonly (number | null)[]} values Null or missing where nothing is known, which leaves a gap. */
  add(values) {
    const seconds = Date.now() / 1000;
    const last = this.#samples.at(-1)?.seconds ?? seconds;
    if (seconds - last > MAX_GAP_MS / 1000) this.#samples.push({ seconds: last + 1, values: [] });
    const samples = this.#samples.filter(
      (old) => old.seconds > seconds - KEPT_SECONDS && old.seconds < seconds,
    );
    samples.push({ seconds, values });
    this.#samples = samples;
    this.#plot.setData([
      samples.map((sample) => sample.seconds),
      ...this.#series.map((_, index) => samples.map((sample) => sample.values[index] ?? null)),
    ]);
  }

  view() {
    const pointed = this.#samples[this.#plot.cursor.idx ?? -1];
    const sample = pointed ?? this.#samples.at(-1);
    const figures = this.#series.map(({ unit, hue }, index) => {
      const value = sample?.values[index];
      const text = value == null ? "–" : FINE.format(value >= 100 ? Math.round(value) : value);
      return html`<span><b class=${hue}>${text}</b> ${unit}</span>`;
    });
    return html`<section class="card" aria-label=${this.#title}>
      <header>
        <h2>${this.#title}</h2>
        <small>${pointed && clock(pointed.seconds)}</small>
      </header>
      <p class="figures">${figures}</p>
      ${this.#holder}
    </section>`;
  }
}

/** @param {readonly { hue: string }[]} series @returns {uPlot.Options} */
function optionsFor(series) {
  const axis = { stroke: () => colour("muted"), font: FONT, ticks: { show: false } };
  return {
    width: 300,
    height: HEIGHT,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: {
      x: {
        range({ data: [times] }) {
          const end = times.at(-1) ?? Date.now() / 1000;
          return [Math.min(times[0] ?? end, end - MIN_SHOWN_SECONDS), end];
        },
      },
      y: { range: (_, _min, max) => [0, Math.max(1, max) * 1.15] },
    },
    axes: [
      { ...axis, size: 24, space: 80, grid: { show: false }, values: (_, ticks) => ticks.map(clock) },
      {
        ...axis,
        size: 40,
        space: 26,
        grid: { stroke: () => colour("line"), width: 1 },
        values: (_, ticks) => ticks.map((tick) => SHORT.format(tick)),
      },
    ],
    series: [
      {},
      ...series.map(({ hue }) => ({
        stroke: () => colour(hue),
        fill: () => `${colour(hue)}20`,
        width: 2,
        points: { show: false, size: 5, fill: () => colour(hue), filter: lonePoints },
      })),
    ],
  };
}

/**
 * A value between two gaps makes no line, and so gets a dot.
 * @param {uPlot} plot
 * @param {number} series
 */
function lonePoints({ data }, series) {
  const values = Array.from(data[series] ?? []);
  return [...values.keys()].filter(
    (at) => values[at] != null && values[at - 1] == null && values[at + 1] == null,
  );
}
