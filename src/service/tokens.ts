import { hash, timingSafeEqual } from "node:crypto";
import type { Scope } from "../config/access.js";

export interface Token {
  readonly token: string;
  readonly scopes: readonly Scope[];
}

export class Tokens {
  #tokens: readonly { readonly digest: Buffer; readonly scopes: readonly Scope[] }[] = [];

  constructor(tokens: readonly Token[]) {
    this.replace(tokens);
  }

  replace(tokens: readonly Token[]): void {
    this.#tokens = tokens.map(({ token, scopes }) => ({ digest: hash("sha256", token, "buffer"), scopes }));
  }

  /** With none configured, everyone may do everything. */
  get required(): boolean {
    return this.#tokens.length > 0;
  }

  /** Compares digests, and all of them, so that the time taken tells nothing about any token or its length. */
  scopesOf(authorization = ""): readonly Scope[] | undefined {
    const presented = /^Bearer +(\S+)$/i.exec(authorization)?.[1];
    if (presented === undefined) return undefined;
    const digest = hash("sha256", presented, "buffer");
    let scopes: readonly Scope[] | undefined;
    for (const token of this.#tokens) if (timingSafeEqual(token.digest, digest)) scopes = token.scopes;
    return scopes;
  }
}
