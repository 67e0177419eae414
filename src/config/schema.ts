import type { z } from "zod";
import { DEFAULT_METADATA_FIELD } from "../model/document.js";
import { isLoopback } from "./access.js";
import { actorSections } from "./actor-sections.js";
import { feedsSection } from "./feeds-section.js";
import type { ConfigFiles } from "./files.js";
import { grpcSection } from "./grpc-section.js";
import { httpSection } from "./http-section.js";
import { limitsSection } from "./limits-section.js";
import { luaSection } from "./lua-section.js";
import { outputsSection } from "./outputs-section.js";
import { gatewaySection, loggingSection, memorySection, shutdownSection } from "./process-sections.js";
import { sourcesSection } from "./sources-section.js";
import { sqlSection } from "./sql-section.js";
import { metadataField, storesSection } from "./stores-section.js";
import { streamFaults } from "./stream-rules.js";
import { section, text } from "./values.js";

const DEFAULT_STORES = { local: { storage: { driver: "embedded" }, log: { driver: "embedded" } } } as const;

const BEYOND_LOOPBACK =
  "is beyond loopback, where anyone could write. Configure http.tokens, or set http.allow_unauthenticated: true";

function mayListen(host: string, http: z.output<typeof httpSection>): boolean {
  return isLoopback(host) || http.tokens !== undefined || http.allow_unauthenticated;
}

export const configSchema = section({
  http: httpSection.prefault({}),
  grpc: grpcSection.optional(),
  stores: storesSection.prefault(DEFAULT_STORES),
  sources: sourcesSection.default({}),
  feeds: feedsSection.default({}),
  outputs: outputsSection.default({}),
  sql: sqlSection.optional(),
  metadata_field: metadataField.default(DEFAULT_METADATA_FIELD),
  programs: text.optional(),
  lua: luaSection.prefault({}),
  limits: limitsSection.prefault({}),
  ...actorSections,
  gateway: gatewaySection.prefault({}),
  memory: memorySection.prefault({}),
  shutdown: shutdownSection.prefault({}),
  logging: loggingSection.prefault({}),
})
  .refine(({ http }) => mayListen(http.host, http), { path: ["http", "host"], error: BEYOND_LOOPBACK })
  .refine(({ grpc, http }) => !grpc || mayListen(grpc.host, http), {
    path: ["grpc", "host"],
    error: BEYOND_LOOPBACK,
  })
  .refine(({ http, limits }) => !(http.max_transfer_bytes < limits.max_request_bytes), {
    path: ["http", "max_transfer_bytes"],
    error: "must be at least limits.max_request_bytes",
  })
  .superRefine((config, context) => {
    if (context.issues.length > 0) return;
    for (const fault of streamFaults(config)) context.addIssue({ code: "custom", ...fault });
  });

export type Config = z.output<typeof configSchema> & { readonly files: ConfigFiles };
