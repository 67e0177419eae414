import { freePort, LOOPBACK } from "../../servers/ports.js";
import { launchOpenSearch } from "../../servers/search.js";
import { waitFor } from "../../servers/wait-for.js";
import { type Fault, killMidWrite } from "../fault.js";
import { TIMEOUT_MS } from "../timeouts.js";
import { Wire } from "../wire.js";
import { type Backend, COLLECTIONS } from "./backend.js";

const NAMES = ["manager", "data-1", "data-2"];
const MAX_DOCUMENTS = 10_000;
const INDEX = { settings: { number_of_shards: 1, number_of_replicas: 1 }, mappings: { dynamic: false } };

type Node = Awaited<ReturnType<typeof launchOpenSearch>>;

interface Hit {
  readonly _id: string;
  readonly _source?: { ids: string[] };
  readonly _seq_no?: number;
  readonly _primary_term?: number;
}

const isWrite = (chunk: Buffer): boolean => chunk.includes("/_bulk");
const isDocumentWrite = (chunk: Buffer): boolean =>
  COLLECTIONS.some((name) => chunk.includes(`/${name}/_bulk`));

/** Two data nodes, each shard on both. A third node, which is spared, manages the cluster. */
export async function startSearchBackend(): Promise<Backend> {
  const nodes = await launchNodes();
  const manager = nodes[0]!;
  await untilGreen(manager);
  for (const name of COLLECTIONS) await ask(manager, "PUT", `/${name}`, INDEX);
  await untilGreen(manager);
  const wire = await Wire.before(nodes.map(({ port }) => port));
  return {
    storage: {
      driver: "opensearch",
      endpoints: wire.addresses.map((address) => `http://${address}`),
      request_timeout: `${TIMEOUT_MS}ms`,
    },
    readsAreLinearizable: false,
    faults: [
      wire.cutting("cut-store-reply", isDocumentWrite),
      wire.cutting("cut-store-reply", isWrite),
      wire.delaying("delay-store-write", isDocumentWrite),
      killingPrimary(nodes),
    ],
    pathOf: (collection) => collection,
    async appendFromOutside(key, id) {
      const found = await ask<{ docs: (Hit & { found?: boolean })[] }>(manager, "POST", "/plain/_mget", {
        ids: [key],
      }).catch(() => undefined);
      const hit = found?.docs[0];
      if (hit?.found === undefined) return "refused";
      const condition = hit.found
        ? `if_seq_no=${hit._seq_no}&if_primary_term=${hit._primary_term}`
        : "op_type=create";
      const source = { ...hit._source, ids: [...(hit._source?.ids ?? []), id] };
      // Even a conflict leaves it open: the cluster may have retried a write that had landed.
      return ask(manager, "PUT", `/plain/_doc/${key}?${condition}`, source).then(
        () => "acknowledged",
        () => "unknown",
      );
    },
    async dump() {
      const indices = `/${COLLECTIONS.join(",")}`;
      await ask(manager, "POST", `${indices}/_refresh`);
      const search = `${indices}/_search?size=${MAX_DOCUMENTS}&allow_partial_search_results=false`;
      const { hits } = (await ask<{ hits: { hits: Hit[] } }>(manager, "GET", search)).hits;
      if (hits.length === MAX_DOCUMENTS)
        throw new Error("The run made more documents than one search returns");
      return Object.fromEntries(hits.map(({ _id, _source }) => [_id, _source!.ids]));
    },
    async [Symbol.asyncDispose]() {
      await wire[Symbol.asyncDispose]();
      await Promise.all(nodes.map((node) => node.stop()));
    },
  };
}

async function launchNodes(): Promise<Node[]> {
  const seedPort = await freePort();
  const cluster = {
    "discovery.type": "zen",
    "discovery.seed_hosts": `${LOOPBACK}:${seedPort}`,
    "cluster.initial_cluster_manager_nodes": NAMES[0]!,
  };
  const launch = (name: string, index: number) => {
    const own: Record<string, string | number> =
      index === 0
        ? { "node.roles": "cluster_manager", "transport.port": seedPort }
        : { "node.roles": "data" };
    return launchOpenSearch({ settings: { ...cluster, "node.name": name, ...own } });
  };
  return Promise.all(NAMES.map(launch));
}

function killingPrimary(nodes: readonly Node[]): Fault {
  const manager = nodes[0]!;
  return {
    kind: "kill-search-node",
    lane: "servers",
    async inject(random) {
      const path = `/_cat/shards/${random.pick(COLLECTIONS)}?format=json`;
      const copies = await ask<{ prirep: string; node: string }[]>(manager, "GET", path);
      const holderOf = (role: string) =>
        nodes[NAMES.indexOf(copies.find(({ prirep }) => prirep === role)!.node)]!.process;
      await killMidWrite(holderOf("p"), [holderOf("r")], random);
      await holderOf("p").start();
      await untilGreen(manager);
    },
  };
}

async function untilGreen(manager: Node): Promise<void> {
  const path = `/_cluster/health?wait_for_status=green&wait_for_nodes=${NAMES.length}&timeout=1s`;
  await waitFor("every shard to have its replica", () => ask(manager, "GET", path));
}

async function ask<T = object>({ endpoint }: Node, method: string, path: string, body?: object): Promise<T> {
  const reply = await fetch(endpoint + path, {
    method,
    headers: { "content-type": "application/json" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
  });
  if (!reply.ok) throw new Error(`${method} ${path} answered ${reply.status}: ${await reply.text()}`);
  return (await reply.json()) as T;
}
