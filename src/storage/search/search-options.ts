import { createSecureContext } from "node:tls";
import { type Failure, invalid } from "../../model/failure.js";

export type SearchAuth =
  { readonly username: string; readonly password: string } | { readonly apiKey: string };

/** PEM text, not file names. */
export interface SearchTls {
  /** Trusted in place of the system's authorities. */
  readonly ca?: string | Buffer | undefined;
  readonly cert?: string | Buffer | undefined;
  readonly key?: string | Buffer | undefined;
}

export interface SearchOptions {
  readonly driver: "elasticsearch" | "opensearch";
  /** Nodes of one cluster. */
  readonly endpoints: readonly string[];
  readonly metadataField: string;
  /** Keeps this Store's own records apart from those of other Stores on the cluster. Usually the Store's name. */
  readonly namespace: string;
  readonly auth?: SearchAuth | undefined;
  readonly tls?: SearchTls | undefined;
  /** For one request to the cluster. */
  readonly requestTimeoutMs: number;
  /** What a visible commit may take on top of that, while it waits for a refresh. */
  readonly refreshTimeoutMs: number;
  /** Bulks are split at this size. A larger document goes alone. */
  readonly maxBulkBytes: number;
  /** Write to an index that runs an ingest pipeline, on the operator's word that it is harmless to repeat. */
  readonly allowIngestPipelines: boolean;
}

/** Both servers refuse these at the top of a document. */
export const SERVER_FIELDS = [
  "_id",
  "_index",
  "_source",
  "_routing",
  "_version",
  "_seq_no",
  "_field_names",
  "_ignored",
];

/** No message quotes an endpoint or a credential. */
export function checkOptions(options: SearchOptions): Failure | undefined {
  const { endpoints, auth, tls, namespace, metadataField } = options;
  if (endpoints.length === 0) return invalid("a search Store needs at least one endpoint");
  for (const [n, endpoint] of endpoints.entries()) {
    const url = URL.canParse(endpoint) ? new URL(endpoint) : undefined;
    if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash) {
      return invalid(`endpoint ${n + 1} must be an http:// or https:// URL with no query`);
    }
    if (url.username || url.password) {
      return invalid(`endpoint ${n + 1} holds credentials: give them as username and password instead`);
    }
    if (tls && url.protocol === "http:") return invalid(`tls is set, but endpoint ${n + 1} is not https://`);
  }
  if (auth && "apiKey" in auth && !/^[\x21-\x7e]+$/.test(auth.apiKey)) {
    return invalid("the API key must be in its encoded form, with no spaces or line breaks");
  }
  if (auth && "username" in auth && auth.username.includes(":"))
    return invalid("a username cannot hold a colon");
  if (!/^[a-z0-9][a-z0-9._-]{0,199}$/.test(namespace)) {
    return invalid(
      "a namespace is up to 200 of a-z, 0-9, dot, dash and underscore, and starts with a letter or digit",
    );
  }
  if (!/^[^.\s]+$/.test(metadataField) || SERVER_FIELDS.includes(metadataField)) {
    return invalid(
      "the metadata field of a search Store cannot hold a dot or a space, or be one of the server's own fields",
    );
  }
  if (tls?.ca !== undefined && !tls.ca.includes("CERTIFICATE-----"))
    return invalid("the TLS authority is not a PEM certificate");
  try {
    if (tls) createSecureContext(tls);
  } catch (error) {
    return invalid(`the TLS certificate or key cannot be used: ${(error as Error).message}`);
  }
  return undefined;
}
