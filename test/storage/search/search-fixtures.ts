import { afterAll, beforeAll, describe, expect } from "vitest";
import type { Failure } from "../../../src/model/failure.js";
import type { SearchOptions } from "../../../src/storage/search/search-options.js";
import { openSearchStore } from "../../support/drivers.js";
import type { Store } from "../../../src/storage/store.js";
import { uniqueName } from "../../support/names.js";
import { describeOn, servers } from "../../support/servers.js";
import { ok } from "../store-fixtures.js";

export type Driver = SearchOptions["driver"];

/** A cluster as its operator sees it, past Sluice. It removes what was made through it. */
export class Cluster {
  readonly driver: Driver;
  endpoint: string;
  readonly #prefix = uniqueName("t");
  readonly #cleanups: (() => unknown)[] = [];
  #names = 0;

  constructor(driver: Driver, endpoint = servers[driver].endpoint) {
    this.driver = driver;
    this.endpoint = endpoint;
  }

  get port(): number {
    return Number(new URL(this.endpoint).port);
  }

  /** For an index, an alias, a template or a namespace. */
  name(): string {
    return `${this.#prefix}-${this.#names++}x`;
  }

  async call(method: string, path: string, body?: object | string) {
    const response = await fetch(this.endpoint + path, {
      method,
      headers: body === undefined ? {} : { "content-type": "application/json" },
      body: typeof body === "object" ? JSON.stringify(body) : body,
    });
    const text = await response.text();
    return { status: response.status, text };
  }

  /** A call that must succeed, and its parsed answer. */
  async must(method: string, path: string, body?: object | string) {
    const { status, text } = await this.call(method, path, body);
    expect(status, text).toBeLessThan(300);
    return JSON.parse(text);
  }

  async createIndex(definition: object = {}, name = this.name()): Promise<string> {
    await this.must("PUT", `/${encodeURIComponent(name)}`, definition);
    return name;
  }

  /** The stored bytes, or undefined. */
  async source(index: string, id: string): Promise<string | undefined> {
    const path = `/${encodeURIComponent(index)}/_source/${encodeURIComponent(id)}`;
    const { status, text } = await this.call("GET", path);
    return status === 404 ? undefined : text;
  }

  /** The ids that a search finds now, with no refresh. */
  async searchable(index: string): Promise<string[]> {
    const { hits } = await this.must("POST", `/${index}/_search`, { size: 10_000, _source: false });
    return hits.hits.map((hit: { _id: string }) => hit._id).sort();
  }

  async allIds(index: string): Promise<string[]> {
    await this.refresh(index);
    return this.searchable(index);
  }

  refresh(index: string) {
    return this.must("POST", `/${index}/_refresh`);
  }

  configure(index: string, settings: object) {
    return this.must("PUT", `/${index}/_settings`, settings);
  }

  /** How many calls wait for a refresh. */
  async refreshListeners(index: string): Promise<number> {
    return (await this.must("GET", `/${index}/_stats/refresh`))._all.total.refresh.listeners;
  }

  async open(options: Partial<SearchOptions> = {}): Promise<Store> {
    const defaults = { driver: this.driver, endpoints: [this.endpoint], metadataField: "__sink" };
    const store = ok(await openSearchStore({ ...defaults, namespace: this.name(), ...options }));
    this.later(() => store.close());
    return store;
  }

  later(cleanup: () => unknown): void {
    this.#cleanups.push(cleanup);
  }

  async clean(): Promise<void> {
    for (const cleanup of this.#cleanups.splice(0).reverse()) await cleanup();
    const settings = await this.must("GET", `/*${this.#prefix}*/_settings/index.uuid?expand_wildcards=all`);
    const names = Object.keys(settings).map(encodeURIComponent);
    if (names.length > 0) await this.must("DELETE", `/${names.join()}`);
  }
}

type Suite = (cluster: Cluster, store: () => Store) => void;

/** The same suite on Elasticsearch 8 and OpenSearch. `store` gives a Store with default options. */
export function describeOnBoth(title: string, body: Suite): void {
  describeOnEach(["elasticsearch", "opensearch"], title, body);
}

export function describeOnEach(
  names: readonly (Driver | "elasticsearch9")[],
  title: string,
  body: Suite,
): void {
  for (const name of names) {
    describeOn([name], name, () => {
      const cluster = new Cluster(name === "opensearch" ? name : "elasticsearch", servers[name].endpoint);
      let store: Store;
      beforeAll(async () => void (store = await cluster.open()));
      afterAll(() => cluster.clean());
      describe(title, () => body(cluster, () => store));
    });
  }
}

/** An outcome as one line, for matching: its kind, and its failure's code and message. */
export function told(outcome: { kind: string; failure?: Failure } | undefined): string {
  return outcome?.failure
    ? `${outcome.kind} ${outcome.failure.code} ${outcome.failure.message}`
    : `${outcome?.kind}`;
}
