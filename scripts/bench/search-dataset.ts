import { Client } from "@elastic/elasticsearch";
import { NeutralTransport } from "../../src/storage/search/search-endpoint.js";
import { servers } from "../servers/shared-servers.js";
import { type Baseline, type Dataset, type OpenDataset, RUN_NAME } from "./dataset.js";
import { counterDocument, idOf } from "./documents.js";
import { Ledger } from "./ledger.js";
import { range, UPSERT_VERSIONS } from "./traffic.js";

export type SearchServer = "opensearch" | "elasticsearch";

export interface SearchDataset extends Dataset {
  readonly client: Client;
}

const index = RUN_NAME;

const lines = (entries: readonly object[]): string[] => entries.map((entry) => JSON.stringify(entry));

async function bulk(client: Client, operations: string[]): Promise<void> {
  const { errors, items } = await client.bulk({ index, operations, filter_path: "errors,items.*.error" });
  if (errors) throw new Error(`A bulk item failed: ${JSON.stringify(items[0])}`);
}

export function searchDatasets(server: SearchServer): OpenDataset<SearchDataset> {
  return async (documents, make = counterDocument) => {
    const { endpoint } = servers[server];
    const client = new Client({ node: endpoint, Transport: NeutralTransport, agent: { connections: 512 } });
    const ledger = new Ledger();
    await client.indices.create({
      index,
      settings: { number_of_shards: 1, number_of_replicas: 0 },
      mappings: {
        properties: {
          n: { type: "long" },
          padding: { type: "keyword", index: false, doc_values: false },
          __sink: { type: "object", enabled: false },
        },
      },
    });
    const seeds = range(documents).flatMap((key) => [{ index: { _id: idOf(key) } }, make(key, 0)]);
    if (documents > 0) await bulk(client, lines(seeds));
    ledger.set(range(documents), 0);
    return {
      path: index,
      storage: { driver: server, endpoints: [endpoint], namespace: `${index}-internal` },
      ledger,
      client,
      check: async () => ledger.check(await storedCounters(client)),
      async [Symbol.asyncDispose]() {
        const made = await client.indices.get({ index: `*${index}*`, expand_wildcards: "all" });
        await client.indices.delete({ index: Object.keys(made) });
        await client.close();
      },
    };
  };
}

async function storedCounters(client: Client): Promise<Map<string, number>> {
  await client.indices.refresh({ index });
  const stored = new Map<string, number>();
  const pages = client.helpers.scrollSearch<{ n: number }>({
    index,
    size: 10_000,
    _source: ["n"],
    sort: "_doc",
  });
  for await (const { body } of pages) for (const hit of body.hits.hits) stored.set(hit._id!, hit._source!.n);
  return stored;
}

export const getAndIndex: Baseline<SearchDataset> = {
  label: "get + conditional index",
  caller({ client, ledger }, keys) {
    const id = idOf(keys[0]!);
    return async () => {
      const { _source, _seq_no, _primary_term } = await client.get<{ n: number }>({ index, id });
      const document = { ..._source, n: _source!.n + 1 };
      await client.index({ index, id, document, if_seq_no: _seq_no, if_primary_term: _primary_term });
      return ledger.add(keys);
    };
  },
};

export const bulkPainless: Baseline<SearchDataset> = {
  label: "OpenSearch _bulk of Painless updates",
  caller({ client, ledger }, keys) {
    const script = { source: "ctx._source.n += params.n", params: { n: 1 } };
    const updates = lines(
      keys.flatMap((key) => [{ update: { _id: idOf(key), retry_on_conflict: 1000 } }, { script }]),
    );
    return async () => {
      await bulk(client, updates);
      return ledger.add(keys);
    };
  },
};

export const bulkIndex: Baseline<SearchDataset> = {
  label: "plain _bulk",
  caller({ client, ledger }, keys) {
    const bodies = range(UPSERT_VERSIONS).map((version) =>
      lines(keys.flatMap((key) => [{ index: { _id: idOf(key) } }, counterDocument(key, version + 1)])),
    );
    let turn = 0;
    return async () => {
      const version = turn++ % UPSERT_VERSIONS;
      await bulk(client, bodies[version]!);
      return ledger.set(keys, version + 1);
    };
  },
};
