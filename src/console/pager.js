import { html, nothing } from "lit-html";
import { button } from "./parts.js";
import { currentPlace, goTo } from "./place.js";
/** @import { Place } from "./place.js" */

/** Turns the pages of a list whose cursor is in the page's address. Cursors only lead on, so it remembers the way back. */
export class Pager {
  /** @readonly */
  #name;
  /** The cursors of the pages before this one. After a reload there are none, and the way back is to the first. @type {string[]} */
  #trail = [];

  /** @param {keyof Place} name */
  constructor(name) {
    this.#name = name;
  }

  get cursor() {
    return currentPlace()[this.#name];
  }

  /** @param {string | null} next */
  view(next) {
    const { cursor } = this;
    if (!cursor && next === null) return nothing;
    const back = () => goTo({ [this.#name]: this.#trail.pop() ?? "" });
    const on = () => {
      this.#trail = cursor ? [...this.#trail, cursor] : [];
      goTo({ [this.#name]: next });
    };
    return html`${button("Previous", back, { disabled: !cursor })}
    ${button("Next", on, { disabled: next === null })}`;
  }
}
