import { query } from "./api.js";

/**
 * What the page's fragment holds, so that a view survives a reload and can be linked to. The views share no name but
 * `uri`, so each is as it was left when its tab is opened again.
 */
const NAMES = /** @type {const} */ ([
  "view",
  "uri",
  "sort",
  "node",
  "in",
  "paths_from",
  "path",
  "keys",
  "keys_from",
  "store",
  "status",
  "prefix",
  "period",
  "letters_from",
  "letter",
]);

/** @typedef {Record<(typeof NAMES)[number], string>} Place */

/** @returns {Place} Empty where the fragment says nothing. */
export function currentPlace() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  return /** @type {Place} */ (Object.fromEntries(NAMES.map((name) => [name, fragment.get(name) ?? ""])));
}

/** @param {Partial<Place>} changes */
export function linkTo(changes) {
  return `#${query({ ...currentPlace(), ...changes })}`;
}

/** @param {Partial<Place>} changes */
export function goTo(changes) {
  location.hash = linkTo(changes);
}
