import { z } from "zod";
import { clientTls, readPems } from "../connections.js";
import { duration, flag, httpUrl, listOf, section, size, text } from "../values.js";
import type { OpenStore, Site } from "./driver.js";

export const SEARCH_DEFAULTS = {
  requestTimeoutMs: 30_000,
  refreshTimeoutMs: 60_000,
  maxBulkBytes: 5 * 2 ** 20,
  allowIngestPipelines: false,
};

export const searchStorage = section({
  driver: z.enum(["elasticsearch", "opensearch"]),
  endpoints: listOf(httpUrl),
  username: text.optional(),
  password: text.optional(),
  api_key: text.optional(),
  tls: clientTls.optional(),
  namespace: text.optional(),
  request_timeout: duration.optional(),
  refresh_timeout: duration.optional(),
  max_bulk_bytes: size.optional(),
  allow_ingest_pipelines: flag.optional(),
})
  .refine((search) => (search.username === undefined) === (search.password === undefined), {
    error: "needs both username and password, or neither",
  })
  .refine((search) => search.username === undefined || search.api_key === undefined, {
    error: "takes a username and password, or an api_key, but not both",
  })
  .transform((given) => ({
    ...given,
    prepare({ name, metadataField, files }: Site): OpenStore {
      const { username, password, api_key: apiKey } = given;
      const options = {
        driver: given.driver,
        endpoints: given.endpoints,
        metadataField,
        namespace: given.namespace ?? name,
        auth: username && password ? { username, password } : apiKey ? { apiKey } : undefined,
        tls: given.tls && readPems(given.tls, `stores.${name}.storage.tls`, files),
        requestTimeoutMs: given.request_timeout ?? SEARCH_DEFAULTS.requestTimeoutMs,
        refreshTimeoutMs: given.refresh_timeout ?? SEARCH_DEFAULTS.refreshTimeoutMs,
        maxBulkBytes: given.max_bulk_bytes ?? SEARCH_DEFAULTS.maxBulkBytes,
        allowIngestPipelines: given.allow_ingest_pipelines ?? SEARCH_DEFAULTS.allowIngestPipelines,
      };
      return async () => (await import("../../storage/search/search-store.js")).openSearchStore(options);
    },
  }));
