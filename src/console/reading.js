import { askText, parse, Refusal } from "./api.js";

/** A route that is paced is at work for the page at most one part in this many of the time. */
const RESTS_PER_READ = 25;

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
  #question = "";
  #restsUntilMs = 0;
  /** Stands for the request under way. An answer to any other is out of date. @type {object | undefined} */
  #asking;
  /** @readonly */
  #onChange;
  /** @readonly */
  #options;

  /**
   * @param {() => void} onChange
   * @param {{ alsoStatus?: number, decode?: (text: string) => Answer, pace?: "gentle" | "once" }} [options]
   *   An answer that is dear to make has a `pace`: a `gentle` one is asked for the less often the longer it takes.
   */
  constructor(onChange, options = {}) {
    this.#onChange = onChange;
    this.#options = options;
  }

  /**
   * Sends nothing while the same is being asked for, so a slow server gets no pile of requests.
   * @param {string} path
   * @param {object} [body]
   */
  async refresh(path, body) {
    const { alsoStatus = 200, decode = parse, pace } = this.#options;
    const question = JSON.stringify([path, body]);
    const beganMs = performance.now();
    if (question !== this.#question) this.clear();
    if (this.#asking || beganMs < this.#restsUntilMs) return;
    const asking = (this.#asking = {});
    this.#question = question;
    const answer = await askText(path, { alsoStatus, body });
    if (this.#asking !== asking) return;
    this.#asking = undefined;
    if (answer instanceof Refusal) {
      this.refusal = answer;
    } else {
      this.refusal = undefined;
      this.value = /** @type {Answer} */ (decode(answer));
      this.atMs = Date.now();
      if (pace === "once") this.#restsUntilMs = Infinity;
      if (pace === "gentle") this.#restsUntilMs = beganMs + (performance.now() - beganMs) * RESTS_PER_READ;
    }
    this.#onChange();
  }

  /** Has the next `refresh` ask, whatever the pace. */
  hurry() {
    this.#restsUntilMs = 0;
  }

  /** The same, and the request under way counts for nothing. The answer that is shown stays until the next. */
  outdate() {
    this.#asking = undefined;
    this.hurry();
  }

  clear() {
    this.outdate();
    this.value = this.refusal = undefined;
  }

  /** Undefined while the route fails. */
  get fresh() {
    return this.refusal ? undefined : this.value;
  }
}
