import { servers } from "../../servers/shared-servers.js";
import { readJson, writeJson } from "../fixture-files.js";
import { EMBEDDED_LOG, openLmdbFolder } from "./embedded.js";
import type { Site } from "./site.js";

// Marks and rows name their index, so the names are fixed, and two runs cannot share a server at the same time.
// A restored index has a new UUID, as one from a snapshot does.

const NAMESPACE = "release";
const PATHS = { items: "release-items", copies: "release-copies" };
const INDICES = [PATHS.items, PATHS.copies, `~sluice~${NAMESPACE}~rows`];
const { endpoint } = servers.opensearch;

interface Definition {
  readonly aliases: object;
  readonly mappings: object;
  readonly settings: Record<string, string>;
}

interface SavedIndex {
  readonly definition: Definition;
  /** Each `_source` by its `_id`. It is text, since parsing would round its numbers. */
  readonly sources: Record<string, string>;
}

/** The settings that a server gives an index itself, and refuses from a caller. */
const ASSIGNED_SETTING = /^index\.(uuid|creation_date|provided_name|version\..+)$/;

async function call(method: string, path: string, body?: string): Promise<string> {
  const headers = { "content-type": "application/json" };
  const reply = await fetch(`${endpoint}/${path}`, { method, headers, body });
  const text = await reply.text();
  if (!reply.ok) throw new Error(`${method} ${path} answered ${reply.status}: ${text}`);
  return text;
}

async function saveIndex(index: string): Promise<SavedIndex> {
  const described = JSON.parse(await call("GET", `${index}?flat_settings`)) as Record<string, Definition>;
  const { aliases, mappings, settings } = described[index]!;
  const chosen = Object.entries(settings).filter(([name]) => !ASSIGNED_SETTING.test(name));
  await call("POST", `${index}/_refresh`);
  const { hits } = JSON.parse(await call("GET", `${index}/_search?size=10000&_source=false`)) as {
    hits: { hits: { _id: string }[] };
  };
  const sources: Record<string, string> = {};
  for (const id of hits.hits.map(({ _id }) => _id).sort()) {
    sources[id] = await call("GET", `${index}/_source/${encodeURIComponent(id)}`);
  }
  return { definition: { aliases, mappings, settings: Object.fromEntries(chosen) }, sources };
}

async function restoreIndex(index: string, { definition, sources }: SavedIndex): Promise<void> {
  await call("PUT", index, JSON.stringify(definition));
  await Promise.all(
    Object.entries(sources).map(([id, source]) =>
      call("PUT", `${index}/_doc/${encodeURIComponent(id)}`, source),
    ),
  );
  await call("POST", `${index}/_refresh`);
}

/** On the shared OpenSearch server, with an embedded Log. */
export async function openSearchSite(from?: string): Promise<Site> {
  const dropIndices = () => call("DELETE", `${INDICES.join(",")}?ignore_unavailable=true`);
  await dropIndices();
  if (from !== undefined) {
    const saved = await readJson<Record<string, SavedIndex>>(from, "search.json");
    await Promise.all(Object.entries(saved).map(([index, content]) => restoreIndex(index, content)));
  }
  const folder = await openLmdbFolder(["log"], from);
  return {
    paths: PATHS,
    storage: { driver: "opensearch", endpoints: ["${SEARCH_ENDPOINT}"], namespace: NAMESPACE },
    log: EMBEDDED_LOG,
    env: { ...folder.env, SEARCH_ENDPOINT: endpoint },
    async save(fixture) {
      const saved: Record<string, SavedIndex> = {};
      for (const index of INDICES) saved[index] = await saveIndex(index);
      await writeJson(fixture, "search.json", saved);
      await folder.save(fixture);
    },
    async stop() {
      await Promise.all([dropIndices(), folder.stop()]);
    },
  };
}
