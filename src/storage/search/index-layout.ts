import { invalid } from "../../model/failure.js";
import { type Refusal, rejected, untilChanged } from "./search-failures.js";
import { OWN_PREFIX } from "./search-names.js";
import type { SearchOptions } from "./search-options.js";

/** What a name stands for on the cluster, as far as it bears on keeping one document per key. */
export type Layout =
  | { readonly kind: "missing" }
  /** Neither reads nor writes can work. */
  | { readonly kind: "unusable"; readonly refusal: Refusal }
  | IndexLayout;

export interface IndexLayout {
  readonly kind: "index";
  /** The concrete index, also where the name is an alias. */
  readonly index: string;
  /** Differs for an index that was deleted and made again, whose sequence numbers start over. */
  readonly uuid: string;
  readonly createdAtMs: number;
  readonly shards: number;
  /** How many calls may wait for a refresh of one shard before the cluster forces one. */
  readonly refreshListeners: number;
  readonly refreshInterval: string | undefined;
  /** A read leaves vector fields out of `_source` unless it asks for them, so a rewrite would lose them. */
  readonly hidesVectors: boolean;
  /** An ingest pipeline runs on each write, so what is stored may differ from what was sent. */
  readonly piped: boolean;
  /** Set on Sluice's own indices. */
  readonly format: number | undefined;
  /** Why it can be read but not written. */
  readonly unwritable: Refusal | undefined;
}

type Settings = Readonly<Record<string, string | undefined>>;

interface Description {
  readonly data_stream?: string;
  readonly aliases?: Record<string, { index_routing?: string; is_write_index?: boolean } | undefined>;
  readonly settings?: Settings;
  readonly mappings?: {
    readonly _meta?: { sluice_format?: number };
    readonly _routing?: { required?: boolean };
    readonly _source?: { enabled?: boolean; mode?: string; includes?: string[]; excludes?: string[] };
  };
}

/** The cluster's answer for a name, by concrete index, with flat settings. */
export type Descriptions = Readonly<Record<string, Description>>;

const PIPELINES = ["index.default_pipeline", "index.final_pipeline"];

/** `index.version.created` of Elasticsearch 9.2's first index format that hides vectors by default. */
const FIRST_TO_HIDE_VECTORS = 9_035_000;
/** OpenSearch sets this bit in its own version numbers. */
const OPENSEARCH_VERSIONS = 0x0800_0000;

export type LayoutRules = Pick<SearchOptions, "driver" | "allowIngestPipelines">;

/** The settings that can change under a running Store and must be noticed at once. */
export const WATCHED_SETTINGS = ["index.uuid", "index.max_refresh_listeners", ...PIPELINES];

/** Equal as long as the name stands for the same indices, with the same watched settings. */
export function fingerprint(descriptions: Descriptions): string {
  return Object.values(descriptions)
    .map(({ settings }) => WATCHED_SETTINGS.map((name) => settings?.[name]).join())
    .join(";");
}

/** Something other than the cluster may be answering. */
export function isWellFormed(descriptions: Readonly<Record<string, Description | null>>): boolean {
  return Object.values(descriptions).every((each) => typeof each?.settings?.["index.uuid"] === "string");
}

export function layoutOf(name: string, descriptions: Descriptions, rules: LayoutRules): Layout {
  const entries = Object.entries(descriptions);
  if (entries[0] === undefined) return { kind: "missing" };
  const [index, description] = entries[0];
  const refusal = whyUnusable(name, index, description, entries.length);
  if (refusal) return { kind: "unusable", refusal };
  const settings = description.settings ?? {};
  const pipeline = PIPELINES.find((setting) => (settings[setting] ?? "_none") !== "_none");
  const mayBePiped = rules.allowIngestPipelines && !index.startsWith(OWN_PREFIX);
  return {
    kind: "index",
    index,
    uuid: settings["index.uuid"] as string,
    createdAtMs: Number(settings["index.creation_date"] ?? 0),
    shards: Number(settings["index.number_of_shards"] ?? 1),
    refreshListeners: Number(settings["index.max_refresh_listeners"] ?? 1000),
    refreshInterval: settings["index.refresh_interval"],
    format: description.mappings?._meta?.sluice_format,
    hidesVectors: hidesVectors(settings, rules),
    piped: pipeline !== undefined,
    unwritable:
      whyUnwritable(name, index, description) ??
      (pipeline && !mayBePiped ? pipelineRefusal(index, pipeline, settings) : undefined),
  };
}

/** An index is born with this, and older servers refuse the parameter that asks for vectors. */
function hidesVectors(settings: Settings, { driver }: LayoutRules): boolean {
  const chosen = settings["index.mapping.exclude_source_vectors"];
  if (chosen !== undefined) return chosen === "true";
  const created = settings["index.version.created"];
  // Where a service withholds the version, a read that is refused is better than one that loses a field.
  if (created === undefined) return driver === "elasticsearch";
  return Number(created) >= FIRST_TO_HIDE_VECTORS && Number(created) < OPENSEARCH_VERSIONS;
}

// What an index is born with is a permanent refusal. What an operator can change is a temporary one, so that
// logged records wait for the change.

function whyUnusable(
  name: string,
  index: string,
  description: Description,
  indices: number,
): Refusal | undefined {
  const { data_stream: stream, aliases, mappings, settings } = description;
  if (stream !== undefined) {
    return never(`"${name}" is a data stream, or part of one, which only appends: use a plain index`);
  }
  if (indices > 1) {
    return untilChanged(
      `the alias "${name}" stands for ${indices} indices, and a key could have a document in each: point it at one, or name the index`,
    );
  }
  if (index.startsWith(OWN_PREFIX) && !name.startsWith(OWN_PREFIX)) {
    return never(`the alias "${name}" stands for one of Sluice's own indices`);
  }
  if (mappings?._routing?.required === true) {
    return never(`the index "${index}" requires routing, and an address has no routing value`);
  }
  if (index !== name && aliases?.[name]?.index_routing !== undefined) {
    return untilChanged(
      `the alias "${name}" sets routing, so a key could have one document through it and another beside it: use an alias without routing`,
    );
  }
  if (settings?.["index.mode"] === "time_series") {
    return never(`"${index}" is a time series index, which chooses its own _id: use a plain index`);
  }
  if (mappings?._source?.enabled === false || sourceMode(description) === "disabled") {
    return never(`the index "${index}" has _source disabled, so its documents cannot be read back`);
  }
  return undefined;
}

function whyUnwritable(name: string, index: string, description: Description): Refusal | undefined {
  const { aliases, mappings, settings } = description;
  if (mappings?._source?.includes?.length || mappings?._source?.excludes?.length) {
    return never(
      `the index "${index}" filters _source with includes or excludes, so a rewrite would lose fields`,
    );
  }
  if (sourceMode(description) === "synthetic") {
    return never(
      `the index "${index}" rebuilds _source from its fields (synthetic or derived source), so a rewrite would change the document`,
    );
  }
  if (settings?.["index.append_only.enabled"] === "true") {
    return never(`the index "${index}" is append-only, and takes no document under a given key`);
  }
  if (index !== name && aliases?.[name]?.is_write_index === false) {
    return untilChanged(`the alias "${name}" has is_write_index set to false`);
  }
  return undefined;
}

function pipelineRefusal(index: string, setting: string, settings: Settings): Refusal {
  const otherwise = index.startsWith(OWN_PREFIX)
    ? ""
    : " and do its work in a Merge, or accept that with allow_ingest_pipelines: true on the Store's storage";
  return untilChanged(
    `the index "${index}" runs the ingest pipeline "${settings[setting]}", which may change, move or drop a document and ` +
      `would run again on each rewrite: remove ${setting}${otherwise}`,
  );
}

function sourceMode({ mappings, settings = {} }: Description): string | undefined {
  if (settings["index.derived_source.enabled"] === "true") return "synthetic";
  const implied = settings["index.mode"] === "logsdb" ? "synthetic" : undefined;
  return (settings["index.mapping.source.mode"] ?? mappings?._source?.mode ?? implied)?.toLowerCase();
}

function never(message: string): Refusal {
  return rejected(invalid(message));
}
