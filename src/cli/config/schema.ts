import type { z } from "zod";
import { isLoopback } from "../../http/access.js";
import {
  actorsSection,
  batchingSection,
  bundleSection,
  consumersSection,
  marksSection,
  mergeSection,
  writersSection,
} from "./actor-sections.js";
import type { ConfigFiles } from "./files.js";
import { httpSection } from "./http-section.js";
import { limitsSection } from "./limits-section.js";
import { luaSection } from "./lua-section.js";
import { gatewaySection, loggingSection, memorySection, shutdownSection } from "./process-sections.js";
import { metadataField, storesSection } from "./stores-section.js";
import { section, text } from "./values.js";

const DEFAULT_STORES = { local: { storage: { driver: "embedded" }, log: { driver: "embedded" } } } as const;

export const configSchema = section({
  http: httpSection.prefault({}),
  stores: storesSection.prefault(DEFAULT_STORES),
  metadata_field: metadataField.default("__sink"),
  programs: text.optional(),
  lua: luaSection.prefault({}),
  limits: limitsSection.prefault({}),
  batching: batchingSection.prefault({}),
  merge: mergeSection.prefault({}),
  actors: actorsSection.prefault({}),
  marks: marksSection.prefault({}),
  bundle: bundleSection.prefault({}),
  consumers: consumersSection.prefault({}),
  writers: writersSection.prefault({}),
  gateway: gatewaySection.prefault({}),
  memory: memorySection.prefault({}),
  shutdown: shutdownSection.prefault({}),
  logging: loggingSection.prefault({}),
})
  .refine(({ http }) => isLoopback(http.host) || http.tokens !== undefined || http.allow_unauthenticated, {
    path: ["http", "host"],
    error:
      "is beyond loopback, where anyone could write. Configure http.tokens, or set http.allow_unauthenticated: true",
  })
  .refine(({ http, limits }) => !(http.max_transfer_bytes < limits.max_request_bytes), {
    path: ["http", "max_transfer_bytes"],
    error: "must be at least limits.max_request_bytes",
  });

export type Config = z.output<typeof configSchema> & { readonly files: ConfigFiles };
