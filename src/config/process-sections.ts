import { z } from "zod";
import { DEFAULT_BUDGET_BYTES } from "../model/memory-budget.js";
import { clientTls } from "./connections.js";
import { bearerToken } from "./http-section.js";
import { delay, duration, section, size } from "./values.js";

const LOW_WATERMARK_SHARE = 0.8;

export const memorySection = section({
  budget: size.default(DEFAULT_BUDGET_BYTES),
  high_watermark: size.prefault("288MiB"),
  low_watermark: size.optional(),
})
  .transform(({ budget, high_watermark, low_watermark }) => ({
    budget,
    high_watermark,
    low_watermark: low_watermark ?? Math.floor(high_watermark * LOW_WATERMARK_SHARE),
  }))
  .refine((memory) => memory.low_watermark <= memory.high_watermark, {
    path: ["low_watermark"],
    error: "must not be above high_watermark",
  });

export const shutdownSection = section({
  delay: delay.prefault("0s"),
  timeout: duration.prefault("25s"),
}).refine((shutdown) => shutdown.delay < shutdown.timeout, {
  path: ["delay"],
  error: "must be less than timeout, of which it is a part",
});

export const loggingSection = section({
  level: z.enum(["debug", "info", "warn", "error", "silent"]).default("info"),
  format: z.enum(["auto", "json", "text"]).default("auto"),
});

export const gatewaySection = section({
  token: bearerToken.optional(),
  tls: clientTls.optional(),
  connect_timeout: duration.prefault("2s"),
  request_timeout: duration.prefault("30s"),
  probe_interval: duration.prefault("1s"),
  max_bytes_in_flight: size.prefault("64MiB"),
});
