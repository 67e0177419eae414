import type { IncomingHttpHeaders } from "node:http";
import { isLoopback, type Scope } from "../config/access.js";
import type { Tokens } from "../service/tokens.js";
import { Problem } from "./problem.js";

export interface AccessSettings {
  /** The address that the server binds. */
  readonly host: string;
  /** Names under which a proxy offers this server. */
  readonly allowedHosts: readonly string[];
}

const NO_TOKEN = new Problem(401, "This route needs a valid token, sent as `Authorization: Bearer TOKEN`.");
const FOREIGN_HOST = new Problem(
  403,
  "The Host header names another server. Use 127.0.0.1 or localhost, or list the name in http.allowed_hosts.",
);
const FOREIGN_ORIGIN = new Problem(
  403,
  "The Origin header names another site, and web pages may not call Sluice. A proxy's own name goes in http.allowed_hosts.",
);

/** Decides who may ask: by where a request claims to come from, and by its token. */
export class Access {
  readonly #checksHost: boolean;
  readonly #allowedHosts: ReadonlySet<string>;
  readonly #tokens: Tokens;
  /** Nearly every request repeats the one before it, and is then spared the parsing. */
  #lastGoodHost: string | undefined;

  constructor(settings: AccessSettings, tokens: Tokens) {
    this.#checksHost = isLoopback(settings.host);
    this.#allowedHosts = new Set(settings.allowedHosts.map((name) => name.toLowerCase()));
    this.#tokens = tokens;
  }

  /** `any` asks for a valid token, whatever its scopes. */
  refusal(headers: IncomingHttpHeaders, scope: Scope | "public" | "any"): Problem | undefined {
    const { host, origin } = headers;
    // A page can point a name of its own at 127.0.0.1, but cannot choose the Host that the browser sends.
    if (this.#checksHost && host !== this.#lastGoodHost && host !== undefined) {
      const name = hostName(host);
      if (!isLoopback(name) && !this.#allowedHosts.has(name)) return FOREIGN_HOST;
      this.#lastGoodHost = host;
    }
    // Beyond loopback a token is protection enough: no browser sends one by itself.
    const checksOrigin = this.#checksHost || !this.#tokens.required;
    if (origin !== undefined && checksOrigin && !this.#isOwnOrigin(origin, host)) return FOREIGN_ORIGIN;
    if (scope === "public" || !this.#tokens.required) return undefined;
    const scopes = this.#tokens.scopesOf(headers.authorization);
    if (scopes === undefined) return NO_TOKEN;
    return scope === "any" || scopes.includes(scope)
      ? undefined
      : new Problem(403, `The token lacks the scope "${scope}".`);
  }

  #isOwnOrigin(origin: string, host: string | undefined): boolean {
    const authority = /^https?:\/\/(.+)$/.exec(origin.toLowerCase())?.[1];
    if (authority === undefined) return false;
    return authority === host?.toLowerCase() || this.#allowedHosts.has(hostName(authority));
  }
}

function hostName(authority: string): string {
  const match = /^(?:\[([^\]]+)\]|([^:]+))(?::\d+)?$/.exec(authority.toLowerCase());
  return match?.[1] ?? match?.[2] ?? "";
}
