import { html, nothing } from "lit-html";
import { query } from "./api.js";
import { badge, button, table, time, whenRead } from "./parts.js";
import { Reading } from "./reading.js";
/** @import { Why } from "../http/console/answers.js" */

/** Where an address's writes are, and what holds them. That reads topics, so it is asked only on request. */
export class WhyView {
  #uri = "";
  /** @readonly @type {Reading<Why>} */
  #why;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#why = new Reading(onChange);
  }

  /** @param {string} uri */
  button(uri) {
    return button("Why?", () => {
      this.#uri = uri;
      void this.#why.refresh(`v1/why?${query({ about: uri })}`);
    });
  }

  /** @param {string} uri */
  view(uri) {
    if (!uri || uri !== this.#uri) return nothing;
    return whenRead(this.#why, ({ findings }) =>
      table(findings, [
        ["Status", ({ status }) => badge(status)],
        [
          "Finding",
          ({ what, advice }) => html`<bdi>${what}</bdi> <small>${advice}</small>`,
          "wide",
          html`As of ${time(this.#why.atMs)}`,
        ],
      ]),
    );
  }
}
