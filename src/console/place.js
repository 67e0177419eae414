import { query } from "./api.js";

/** @typedef {{ view: string, uri: string, sort: string }} Place What the fragment holds, so that a view can be linked to. */

/** @returns {Place} */
export function currentPlace() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  return {
    view: fragment.get("view") ?? "actors",
    uri: fragment.get("uri") ?? "",
    sort: fragment.get("sort") ?? "",
  };
}

/** @param {Partial<Place>} changes */
export function linkTo(changes) {
  return `#${query({ ...currentPlace(), ...changes })}`;
}
