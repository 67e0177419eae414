import { html, nothing } from "lit-html";
import { hasToken } from "./api.js";
import { button } from "./parts.js";
import { linkTo } from "./place.js";
/** @import { StoreActor } from "../http/console/answers.js" */

/** A write that works on this Sluice as it is, and where to go from there. @param {StoreActor} actor */
export function firstWrite({ store, dialect }) {
  // Only MongoDB keeps BSON, and its paths name a database too.
  const address = `${store}/${dialect === "bson" ? "demo/" : ""}greetings/s:hello`;
  const url = new URL(`v1/documents/${address}`, location.href).href.replaceAll("'", "%27");
  const token = hasToken() ? ` -H "Authorization: Bearer $SLUICE_TOKEN"` : "";
  const command = `curl -X PUT${token} '${url}' -d '{"text":"Hello"}'`;
  const copy = () => void navigator.clipboard.writeText(command);
  return html`<div class="first-write">
    <header>
      <h3>No actor is live. Write a document to wake one</h3>
      ${isSecureContext ? button("Copy", copy) : nothing}
    </header>
    <pre aria-label="Command" tabindex="0">${command}</pre>
    <p class="hint">
      Then <a href=${linkTo({ uri: `sink://${address}` })}>watch it change</a> as you write it again, or
      <a href=${linkTo({ view: "documents" })}>browse what is stored</a>.
    </p>
  </div>`;
}
