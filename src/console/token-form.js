import { html } from "lit-html";
import { hasToken } from "./api.js";
import { notice, onSubmit } from "./parts.js";
/** @import { Refusal } from "./api.js" */

/** @param {Refusal} refusal @param {(token: string) => void} use */
export function tokenForm({ status, message }, use) {
  const reason = status === 401 ? "Sluice does not know that token." : message;
  return html`<section class="card token" aria-label="Sign in">
    <h2>This Sluice needs a token</h2>
    <p class="hint">
      One of <code>http.tokens</code>, with the scope <code>read</code>, and <code>admin</code> to replay dead
      letters. It is kept until this tab closes.
    </p>
    ${hasToken() || status !== 401 ? notice("bad", reason) : undefined}
    <form @submit=${onSubmit(({ token = "" }) => use(token))}>
      <input
        name="token"
        type="password"
        aria-label="Token"
        placeholder="Token"
        pattern="\\s*[!-~]+\\s*"
        title="Printable ASCII, without spaces"
        autocomplete="off"
        required
        autofocus
      />
      <button class="primary">Sign in</button>
    </form>
  </section>`;
}
