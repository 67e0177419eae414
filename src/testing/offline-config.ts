import { FORMATS } from "../actors/sources/formats/catalog.js";
import type { Config } from "../config/schema.js";
import type { SourceConfig } from "../config/sources-section.js";

const FEED_DELAY_MS = 10;
/** These name files and hosts that a test has no use for. `brokers` stays, to tell one cluster's topics from another's. */
const NO_CREDENTIALS = { tls: undefined, sasl: undefined };

/** The configuration as it runs with no server. A feed publishes at once, so that each step sees its own events. */
export function offlineConfig(config: Config): Config {
  return {
    ...config,
    sources: mapValues(config.sources, (source) => ({ ...withoutRegistry(source), ...NO_CREDENTIALS })),
    feeds: mapValues(config.feeds, (feed) => ({ ...feed, ...NO_CREDENTIALS, delay: FEED_DELAY_MS })),
    outputs: mapValues(config.outputs, (output) => ({ ...output, ...NO_CREDENTIALS })),
  };
}

/** What only a registry could decode is given as Extended JSON instead, which can spell every type that it would yield. */
function withoutRegistry(source: SourceConfig): SourceConfig {
  if (!source.registry) return source;
  const { format, key_format: keyFormat, key_schema: keySchema } = source;
  const keyNeedsIt = keyFormat !== undefined && FORMATS[keyFormat].needsSchema && keySchema === undefined;
  const noTypes = { message: undefined, decimals: undefined, timestamps: undefined, non_finite: undefined };
  return {
    ...source,
    registry: undefined,
    ...(FORMATS[format].needsSchema && { format: "extjson", ...noTypes }),
    ...(keyNeedsIt && { key_format: undefined, key_message: undefined }),
  };
}

function mapValues<Value>(
  record: Record<string, Value>,
  change: (value: Value) => Value,
): Record<string, Value> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value)]));
}
