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
  readonly requestTimeoutMs?: number | undefined;
  /** What a visible commit may take on top of that, while it waits for a refresh. */
  readonly refreshTimeoutMs?: number | undefined;
  /** Bulks are split at this size. A larger document goes alone. */
  readonly maxBulkBytes?: number | undefined;
}

export const SEARCH_DEFAULTS = {
  requestTimeoutMs: 30_000,
  refreshTimeoutMs: 60_000,
  maxBulkBytes: 5 * 1024 * 1024,
} as const;
