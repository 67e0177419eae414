import { ask, Refusal } from "./api.js";

/**
 * The latest answer of one route. A failed request keeps the answer before it, which is often what explains the failure.
 * @template Answer
 */
export class Reading {
  /** @type {Answer | undefined} */
  value;
  /** @type {Refusal | undefined} */
  refusal;
  /** When `value` came. */
  atMs = 0;
  #path = "";
  /** Stands for the request under way. An answer to any other is out of date. @type {object | undefined} */
  #asking;
  /** @readonly */
  #onChange;
  /** @readonly */
  #options;

  /** @param {() => void} onChange @param {Parameters<typeof ask>[1]} [options] */
  constructor(onChange, options) {
    this.#onChange = onChange;
    this.#options = options;
  }

  /** Sends nothing while the same path is being asked for, so a slow server gets no pile of requests. @param {string} path */
  async refresh(path) {
    if (path !== this.#path) this.clear();
    if (this.#asking) return;
    const asking = (this.#asking = {});
    this.#path = path;
    /** @type {Answer | Refusal} */
    const answer = await ask(path, this.#options);
    if (this.#asking !== asking) return;
    this.#asking = undefined;
    if (answer instanceof Refusal) {
      this.refusal = answer;
    } else {
      this.refusal = undefined;
      this.value = answer;
      this.atMs = Date.now();
    }
    this.#onChange();
  }

  clear() {
    this.value = this.refusal = this.#asking = undefined;
  }

  /** Undefined while the route fails. */
  get fresh() {
    return this.refusal ? undefined : this.value;
  }
}
