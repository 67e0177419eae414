import { createSecureContext } from "node:tls";
import { type Failure, invalid } from "../../model/failure.js";

/** Certificates and keys are PEM text. With no `ca`, Node's own authorities are trusted. */
export interface KafkaTlsOptions {
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly passphrase?: string | undefined;
  readonly servername?: string | undefined;
}

interface KafkaPasswordOptions {
  readonly mechanism: "plain" | "scram-sha-256" | "scram-sha-512";
  readonly username: string;
  readonly password: string;
}

export interface KafkaOAuthOptions {
  readonly mechanism: "oauthbearer";
  /** With no credentials. */
  readonly tokenUrl: string;
  readonly clientId: string;
  readonly clientSecret: string;
  readonly scope?: string | undefined;
  /** Sent to the broker beside the token. */
  readonly extensions?: Readonly<Record<string, string>> | undefined;
}

export interface KafkaLogOptions {
  /** Each is `host:port`. */
  readonly brokers: readonly string[];
  readonly clientId: string;
  readonly tls?: KafkaTlsOptions | undefined;
  readonly sasl?: KafkaPasswordOptions | KafkaOAuthOptions | undefined;
  /** How long a silent member keeps its partitions. */
  readonly sessionTimeoutMs: number;
  /** The time limit of one call to the Log, with its wait in a queue and its retries. */
  readonly requestTimeoutMs: number;
  /** The most that appends may hold in memory while they wait. */
  readonly maxQueuedBytes: number;
}

export interface KafkaSettings extends KafkaLogOptions {
  readonly seeds: { readonly host: string; readonly port: number }[];
}

export function kafkaSettings(options: KafkaLogOptions): KafkaSettings | Failure {
  if (options.brokers.length === 0) return invalid("brokers is empty: give at least one host:port");
  const seeds: KafkaSettings["seeds"] = [];
  for (const [index, broker] of options.brokers.entries()) {
    const [, bracketed, name, digits] = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i.exec(broker) ?? [];
    const host = bracketed ?? name;
    const port = Number(digits);
    // The text is not repeated: a URL put here by mistake may hold a password.
    if (host === undefined || port < 1 || port > 65535) {
      return invalid(`brokers[${index}] must be host:port, with no scheme, such as 127.0.0.1:9092`);
    }
    seeds.push({ host, port });
  }
  // Node reads an explicit undefined differently from an absent setting.
  const tls =
    options.tls && Object.fromEntries(Object.entries(options.tls).filter(([, v]) => v !== undefined));
  return (tls && checkTls(tls)) ?? { ...options, seeds, tls };
}

function checkTls(tls: KafkaTlsOptions): Failure | undefined {
  if ((tls.cert === undefined) !== (tls.key === undefined)) {
    return invalid("a TLS client certificate and its key must be given together");
  }
  if (tls.ca !== undefined && !tls.ca.includes("-----BEGIN "))
    return invalid("the TLS authority is not PEM text");
  try {
    createSecureContext(tls);
    return undefined;
  } catch (error) {
    return invalid(`the TLS certificate or key cannot be used: ${(error as Error).message}`);
  }
}
