const TOKEN_KEY = "sluice-token";
const READ_TIMEOUT_MS = 15_000;

/** A request that gave no usable answer. `status` is 0 when none came at all. */
export class Refusal {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    this.status = status;
    this.message = message;
  }
}

/** Lasts as long as the tab, or as the page where the browser blocks storage. */
let token = tabStorage()?.getItem(TOKEN_KEY) ?? "";

function tabStorage() {
  try {
    return sessionStorage;
  } catch {
    return undefined;
  }
}

export function hasToken() {
  return token !== "";
}

/** @param {string} text Empty to forget it. */
export function setToken(text) {
  token = text;
  tabStorage()?.setItem(TOKEN_KEY, text);
}

/**
 * Gives the answer as text, since `JSON.parse` would change a document. Paths are relative, so that a proxy may offer
 * Sluice under a prefix.
 * @param {string} path
 * @param {{ body?: object | undefined, alsoStatus?: number, patient?: boolean }} [options] A body makes it a POST. A
 *   patient request has no time limit.
 * @returns {Promise<string | Refusal>}
 */
export async function askText(path, { body, alsoStatus, patient } = {}) {
  const headers = new Headers({ accept: "application/json" });
  if (token) headers.set("authorization", `Bearer ${token}`);
  if (body) headers.set("content-type", "application/json");
  const how = body && { method: "POST", body: JSON.stringify(body) };
  const signal = patient ? null : AbortSignal.timeout(READ_TIMEOUT_MS);
  try {
    const reply = await fetch(path, { ...how, signal, headers, cache: "no-store" });
    const text = await reply.text();
    const type = reply.headers.get("content-type")?.split(";")[0];
    if (type === "application/json" && (reply.ok || reply.status === alsoStatus)) return text;
    if (type !== "application/problem+json") {
      return new Refusal(reply.status, `Something in front of Sluice answered HTTP ${reply.status}.`);
    }
    return new Refusal(reply.status, /** @type {{ detail: string }} */ (parse(text)).detail);
  } catch (error) {
    const late = error instanceof DOMException && error.name === "TimeoutError";
    const message = late ? `gave no answer in ${READ_TIMEOUT_MS / 1000} s` : "cannot be reached";
    return new Refusal(0, `Sluice ${message}.`);
  }
}

/**
 * For answers that hold no document.
 * @template Answer
 * @param {string} path
 * @param {Parameters<typeof askText>[1]} [options]
 * @returns {Promise<Answer | Refusal>}
 */
export async function ask(path, options) {
  const text = await askText(path, options);
  return text instanceof Refusal ? text : /** @type {Answer} */ (parse(text));
}

/** @param {string} text @returns {unknown} */
export function parse(text) {
  return JSON.parse(text);
}

/** @param {Record<string, string | undefined>} values Empty ones are left out. */
export function query(values) {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) if (value) search.set(name, value);
  return search.toString();
}
