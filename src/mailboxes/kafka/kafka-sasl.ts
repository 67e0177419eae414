// In OAUTHBEARER (RFC 7628) a broker refuses a token with a challenge that holds the reason, and fails the exchange
// only once the client has acknowledged that. The mechanism in kafkajs never reads the challenge, so it takes a refused
// token for a good one, and the next request meets a closed connection. This one goes through its hook for mechanisms.
import type { AuthenticationProviderArgs, KafkaConfig, SASLOptions } from "kafkajs";
import type { Environment } from "../../model/environment.js";
import { Failure, unavailable } from "../../model/failure.js";
import { quote } from "../../model/quote.js";
import { FailureError } from "./kafka-errors.js";
import type { KafkaOAuthOptions, KafkaSettings } from "./kafka-options.js";
import { OAuthTokens } from "./oauth-tokens.js";

const SEPARATOR = "\x01";
/** kafkajs keeps the protocol's length in front of each message. */
const LENGTH_BYTES = 4;

/** What kafkajs needs to authenticate the connections of one Log. */
export function saslOf(
  { sasl, requestTimeoutMs }: KafkaSettings,
  environment: Environment,
): KafkaConfig["sasl"] {
  if (sasl?.mechanism !== "oauthbearer") return sasl as SASLOptions | undefined;
  // A third of a call's time, so that a silent endpoint is named before the call runs out.
  const tokens = new OAuthTokens(sasl, Math.round(requestTimeoutMs / 3), environment);
  return {
    mechanism: sasl.mechanism,
    authenticationProvider: (broker) => ({ authenticate: () => presentToken(broker, tokens, sasl) }),
  };
}

async function presentToken(
  broker: AuthenticationProviderArgs,
  tokens: OAuthTokens,
  { extensions = {} }: KafkaOAuthOptions,
): Promise<void> {
  const token = await tokens.current();
  if (token instanceof Failure) return giveUp(broker, token);
  const pairs = Object.entries(extensions).map(([name, value]) => `${name}=${value}`);
  const challenge = await exchange(broker, ["n,,", `auth=Bearer ${token}`, ...pairs, "", ""].join(SEPARATOR));
  if (!challenge) return;
  tokens.refused(token);
  return giveUp(broker, unavailable(`Kafka refused the OAuth token: ${quote(challenge)}`));
}

/** A lone separator makes the broker end the connection, which could not begin a new exchange in the middle of this one. */
async function giveUp(broker: AuthenticationProviderArgs, failure: Failure): Promise<never> {
  await exchange(broker, SEPARATOR).catch(() => undefined);
  throw new FailureError(failure);
}

function exchange({ saslAuthenticate }: AuthenticationProviderArgs, message: string): Promise<string | void> {
  const framed = Buffer.concat([Buffer.alloc(LENGTH_BYTES), Buffer.from(message)]);
  framed.writeInt32BE(framed.length - LENGTH_BYTES);
  return saslAuthenticate({
    request: { encode: () => framed },
    response: { decode: (bytes) => bytes.subarray(LENGTH_BYTES), parse: (bytes) => bytes.toString() },
  });
}
