import { z } from "zod";
import type { Environment } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import type { KafkaOAuthOptions } from "./kafka-options.js";

const MAX_ANSWER_BYTES = 256 * 1024;
/** For an answer that does not say how long its token lasts. */
const ASSUMED_LIFE_SECONDS = 60;
/** However many connections want a token, an endpoint that fails is asked no more often than this. */
const RETRY_MS = 1000;

const grantShape = z.object({
  // Anything but visible ASCII could end the token's field in the SASL message.
  access_token: z.string().regex(/^[!-~]+$/),
  expires_in: z.coerce.number().positive().catch(ASSUMED_LIFE_SECONDS),
});
/** Only the code is passed on. The description is free text, which may quote the credentials. */
const refusalShape = z.object({ error: z.string().regex(/^[a-z_]{1,40}$/) });

/** Access tokens by OAuth's client credentials grant. All connections of a Log share one, and renew it at half its life. */
export class OAuthTokens {
  readonly #options: KafkaOAuthOptions;
  readonly #timeoutMs: number;
  readonly #environment: Environment;
  #held: { readonly token: string; readonly expiresAtMs: number } | undefined;
  #answer: Promise<string | Failure> | undefined;
  #askAgainAtMs = 0;

  constructor(options: KafkaOAuthOptions, timeoutMs: number, environment: Environment) {
    this.#options = options;
    this.#timeoutMs = timeoutMs;
    this.#environment = environment;
  }

  current(): Promise<string | Failure> {
    if (!this.#answer || this.#environment.clock.elapsedMs() >= this.#askAgainAtMs)
      this.#answer = this.#renew();
    return this.#answer;
  }

  /** A token can be revoked, or its signing key replaced, long before it expires. */
  refused(token: string): void {
    if (this.#held?.token !== token) return;
    this.#held = undefined;
    if (this.#askAgainAtMs < Infinity) this.#askAgainAtMs = this.#environment.clock.elapsedMs() + RETRY_MS;
  }

  async #renew(): Promise<string | Failure> {
    const { clock, logger } = this.#environment;
    const askedAtMs = clock.elapsedMs();
    this.#askAgainAtMs = Infinity;
    const grant = await this.#ask();
    if (grant instanceof Failure) {
      this.#askAgainAtMs = clock.elapsedMs() + RETRY_MS;
      if (!this.#held || this.#held.expiresAtMs <= this.#askAgainAtMs) return grant;
      logger.warn({ reason: grant.message }, "Kafka's token could not be renewed, so the old one serves on");
      return this.#held.token;
    }
    const lifeMs = grant.expires_in * 1000;
    this.#held = { token: grant.access_token, expiresAtMs: askedAtMs + lifeMs };
    this.#askAgainAtMs = askedAtMs + lifeMs / 2;
    return grant.access_token;
  }

  async #ask(): Promise<z.output<typeof grantShape> | Failure> {
    const { tokenUrl, clientId, clientSecret, scope } = this.#options;
    const endpoint = `Kafka's token endpoint at ${new URL(tokenUrl).origin}`;
    const credentials = [clientId, clientSecret].map(encodeURIComponent).join(":");
    try {
      const response = await fetch(tokenUrl, {
        method: "POST",
        headers: { authorization: `Basic ${btoa(credentials)}`, accept: "application/json" },
        body: new URLSearchParams({ grant_type: "client_credentials", ...(scope && { scope }) }),
        // The secret goes only where the configuration says.
        redirect: "manual",
        signal: AbortSignal.timeout(this.#timeoutMs),
      });
      const body = await jsonOf(response);
      const grant = response.ok ? grantShape.safeParse(body).data : undefined;
      if (grant) return grant;
      const code = refusalShape.safeParse(body).data?.error;
      const advice = code
        ? ` (${code}): check sasl.client_id, client_secret and scope`
        : ", with no access token";
      return unavailable(`${endpoint} answered HTTP ${response.status}${advice}`);
    } catch (error) {
      const { message, cause } = error as Error;
      return unavailable(
        `${endpoint} cannot be reached: ${(cause as Error | undefined)?.message || message}`,
      );
    }
  }
}

async function jsonOf({ body }: Response): Promise<unknown> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
    if ((bytes += chunk.length) > MAX_ANSWER_BYTES) return undefined;
    chunks.push(chunk);
  }
  try {
    return JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    return undefined;
  }
}
