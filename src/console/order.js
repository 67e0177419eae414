import { html, nothing } from "lit-html";
import { ask, Refusal } from "./api.js";
import { button, notice } from "./parts.js";

/** Sends what an operator asks for, one thing at a time, and shows what came of the last. */
export class Order {
  #sent = 0;
  /** @type {{ subject: string, outcome: unknown } | undefined} */
  #last;
  #underWay = false;
  /** @readonly */
  #onChange;
  /** @readonly */
  #onDone;

  /** @param {() => void} onChange @param {() => void} onDone */
  constructor(onChange, onDone) {
    this.#onChange = onChange;
    this.#onDone = onDone;
  }

  /**
   * @template Answer
   * @param {object} order
   * @param {string} order.label
   * @param {string} order.subject What it is about. Its outcome shows where `outcome` is asked for that.
   * @param {string} order.question It is sent only when this is confirmed.
   * @param {string} order.path
   * @param {object} [order.body]
   * @param {(answer: Answer) => unknown} order.describe
   * @param {boolean} [order.disabled]
   * @param {boolean} [order.primary]
   */
  button({ label, subject, question, path, body = {}, describe, disabled = false, primary = false }) {
    const send = async () => {
      if (!confirm(question)) return;
      this.#underWay = true;
      this.#show(subject, notice("quiet", `${label}…`));
      /** @type {Answer | Refusal} */
      const answer = await ask(path, { body, patient: true });
      this.#underWay = false;
      this.#show(subject, answer instanceof Refusal ? refused(answer) : describe(answer));
      this.#onDone();
    };
    return button(label, () => void send(), { disabled: disabled || this.#underWay, primary });
  }

  /** @param {string} subject */
  outcome(subject) {
    const last = this.#last;
    return last?.subject === subject ? html`<div data-reveal=${this.#sent}>${last.outcome}</div>` : nothing;
  }

  /** @param {string} subject @param {unknown} outcome */
  #show(subject, outcome) {
    this.#sent++;
    this.#last = { subject, outcome };
    this.#onChange();
  }
}

/** @param {Refusal} refusal */
function refused({ status, message }) {
  return notice("bad", `${message}${status === 0 ? " It may have begun. Asking again is safe." : ""}`);
}
