import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { type SluiceProcess, startSluice } from "../../support/sluice-process.js";
import { startHttpProxy } from "./http-proxy.js";
import type { Cluster } from "./search-fixtures.js";

const PROGRAMS = {
  add: "return function(c, i) c = c or {} c.n = (c.n or 0) + i.n return c end",
  append:
    "return function(c, i) c = c or {} c.items = sink.v1.array.append_all(c.items or json.array(), i.items) return c end",
};

export interface WireResult {
  status: string;
  receipt?: string;
  duplicate?: boolean;
  failure?: { code: string; message: string; retryable: boolean; outcome_unknown?: boolean };
}

export function uri(index: string, id: string, store = "search"): string {
  return `sink://${store}/${index}/s:${id}`;
}

export const upsert = (uri: string, document: object) => ({ uri, action: "upsert", document });
export const add = (uri: string, n = 1) => ({ uri, action: "merge", program: "add", document: { n } });
export const append = (uri: string, item: string) => ({
  uri,
  action: "merge",
  program: "append",
  document: { items: [item] },
});
export const remove = (uri: string) => ({ uri, action: "delete" });

export function statuses(results: readonly WireResult[]): string[] {
  return results.map((result) => result.status);
}

/** A client of one process. */
export function clientOf(sluice: () => SluiceProcess) {
  const write = async (mode: string, operations: object[], more = {}): Promise<WireResult[]> => {
    const answer = await sluice().post("/v1/write", {
      completion_mode: mode,
      programs: PROGRAMS,
      operations,
      ...more,
    });
    expect(answer.status, answer.text).toBe(200);
    return (answer.body as { results: WireResult[] }).results;
  };
  const get = async (path: string) => {
    const answer = await sluice().get(path);
    expect(answer.status, answer.text).toBe(200);
    return JSON.parse(answer.text);
  };
  return {
    write,
    get,
    applied: (...operations: object[]) => write("WAIT_UNTIL_APPLIED", operations),
    visible: (...operations: object[]) => write("WAIT_UNTIL_VISIBLE", operations),
    async logged(...operations: object[]): Promise<string[]> {
      const results = await write("RETURN_AFTER_ACCEPTED", operations);
      expect(statuses(results)).toEqual(operations.map(() => "ACCEPTED"));
      return results.map((result) => result.receipt!);
    },
    async flush(store = "search"): Promise<void> {
      const answer = await sluice().post("/v1/flush", { store, timeout_ms: 90_000 });
      expect(answer.status, answer.text).toBe(200);
    },
    async read(uri: string) {
      for (;;) {
        const { text } = await sluice().post("/v1/read", { uris: [uri] });
        const [result] = JSON.parse(text).results;
        if (result.failure?.code !== "DEADLINE_EXCEEDED") return result.document ?? result.status;
      }
    },
    /** The dead letters that mention the index. */
    async deadLetters(index: string): Promise<string[]> {
      const { dead_letters: letters } = await get("/v1/dead-letters/search");
      return letters
        .map((letter: object) => JSON.stringify(letter))
        .filter((text: string) => text.includes(index));
    },
    /** Resolves once the address has met such a failure. */
    heldBy: (uri: string, message: RegExp) =>
      expect
        .poll(
          async () => (await get(`/v1/actors/address?uri=${encodeURIComponent(uri)}`)).last_failure?.message,
        )
        .toMatch(message),
  };
}

/** For one suite: the real command, which reaches the cluster through a proxy. `config` gets the `storage` mapping. */
export function serve(cluster: Cluster, config: (storage: object) => object) {
  const served = {
    sluice: undefined as unknown as SluiceProcess,
    proxy: undefined as unknown as Awaited<ReturnType<typeof startHttpProxy>>,
    config: {},
  };
  beforeAll(async () => {
    served.proxy = await startHttpProxy(cluster);
    const storage = { driver: cluster.driver, endpoints: [served.proxy.endpoint], namespace: cluster.name() };
    served.config = config(storage);
    served.sluice = await startSluice({ config: served.config });
  });
  afterEach(() => {
    served.proxy.intercept = undefined;
    served.proxy.seen.length = 0;
  });
  afterAll(() => served.sluice?.stop());
  return { served, ...clientOf(() => served.sluice) };
}
