import { Order } from "./order.js";
import { notice } from "./parts.js";
/** @import { Reloaded, Switched } from "../http/console/answers.js" */

/** The buttons that steer a running Sluice. */
export class Controls {
  /** @readonly */
  #order;

  /** @param {() => void} onChange @param {() => void} onDone */
  constructor(onChange, onDone) {
    this.#order = new Order(onChange, onDone);
  }

  reloadButton() {
    return this.#order.button({
      label: "Reload programs",
      subject: "reload",
      question: "Load programs, routes, tokens and certificates again from their files?",
      path: "v1/reload",
      describe: (/** @type {Reloaded} */ { changed }) => {
        const names = new Set(changed.map(({ kind, name }) => `${kind} ${name}`));
        return notice("good", `Reloaded. Changed: ${[...names].join(", ") || "no program"}.`);
      },
    });
  }

  reloadOutcome() {
    return this.#order.outcome("reload");
  }

  /** @param {"source" | "feed"} kind @param {string} name @param {boolean} isPaused */
  switchButton(kind, name, isPaused) {
    const label = isPaused ? "Resume" : "Pause";
    return this.#order.button({
      label,
      subject: `${kind} ${name}`,
      question: `${label} the ${kind} ${name} in every process?${isPaused ? "" : " It stays paused across restarts."}`,
      path: `v1/${kind}s/${encodeURIComponent(name)}/${label.toLowerCase()}`,
      describe: (/** @type {Switched} */ { state }) => notice("quiet", `The ${kind} ${name} is ${state}.`),
    });
  }

  /** @param {"source" | "feed"} kind @param {string} name */
  switchOutcome(kind, name) {
    return this.#order.outcome(`${kind} ${name}`);
  }
}
