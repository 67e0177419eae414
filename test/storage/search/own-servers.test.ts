import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { launchElasticsearch, launchOpenSearch } from "../../../scripts/servers/search.js";
import type { SearchOptions } from "../../../src/storage/search/search-options.js";
import type { Store } from "../../../src/storage/store.js";
import { createCertificates } from "../../support/certificates.js";
import { describeOn } from "../../support/servers.js";
import { startSluice } from "../../support/sluice-process.js";
import { at, fresh, helpersFor, kinds, ok } from "../store-fixtures.js";
import { Cluster, type Driver, told } from "./search-fixtures.js";
import { add, clientOf, uri } from "./served.js";

const PASSWORD = "pass word:é-7391";
const SETTINGS = { "http.max_content_length": "1mb", "action.auto_create_index": "+auto-*,-*" };
const ROLE = {
  indices: [
    { names: ["auto-granted"], privileges: ["read", "write", "view_index_metadata", "auto_configure"] },
    { names: ["~sluice~*"], privileges: ["read", "write", "manage"] },
  ],
};

describeOn(["elasticsearch", "opensearch"], "search servers with their own settings", () => {
  let certificates: ReturnType<typeof createCertificates>;
  let nodes: Record<Driver, Awaited<ReturnType<typeof launchOpenSearch>>>;
  const opened: Store[] = [];
  const stops: (() => Promise<void>)[] = [];

  beforeAll(async () => {
    certificates = createCertificates();
    const launches = [
      launchElasticsearch({
        // This build cannot create users, so the role is given to callers without credentials.
        settings: { ...SETTINGS, "xpack.security.authc.anonymous.roles": "sluice" },
        files: { "roles.yml": `sluice: ${JSON.stringify(ROLE)}\n` },
        security: { tls: certificates, password: PASSWORD },
      }),
      launchOpenSearch({ settings: SETTINGS }),
    ] as const;
    for (const launch of await Promise.allSettled(launches)) {
      if (launch.status === "fulfilled") stops.push(() => launch.value.stop());
    }
    nodes = { elasticsearch: await launches[0], opensearch: await launches[1] };
  }, 300_000);

  afterAll(async () => {
    await Promise.all(opened.map((store) => store.close()));
    await Promise.all(stops.map((stop) => stop()));
    certificates.remove();
  });

  const open = async (driver: Driver, options: Partial<SearchOptions> = {}) => {
    const secure = { tls: { ca: certificates.ca }, auth: { username: "elastic", password: PASSWORD } };
    const cluster = new Cluster(driver, nodes[driver].endpoint);
    const store = await cluster.open({ ...(driver === "elasticsearch" && secure), ...options });
    opened.push(store);
    return { store, ...helpersFor(() => store) };
  };

  describe.each(["elasticsearch", "opensearch"] as const)("%s", (driver) => {
    test("twenty documents of 100 KB and one of 2 MB, against a limit of 1 MB, give one failure", async () => {
      const { store, insert } = await open(driver);
      const sizes = Array.from({ length: 21 }, (_, n) => (n === 7 ? 2_000_000 : 100_000));
      const writes = sizes.map((size, n) => insert(at("auto-large", `i:${n}`), { pad: " ".repeat(size) }));
      const outcomes = await store.commit(writes, false);
      expect(kinds(outcomes)).toEqual(sizes.map((_, n) => (n === 7 ? "rejected" : "committed")));
      expect(told(outcomes[7])).toMatch(/RESOURCE_EXHAUSTED .*http.max_content_length/);
      const loaded = await store.load(writes.map((write) => write.address));
      expect(loaded.filter((outcome) => outcome.kind === "loaded" && outcome.stored)).toHaveLength(20);
    });

    test("an index that the cluster will not create is named, reads as empty, and does not hinder rows", async () => {
      const { store, insert, commit, load } = await open(driver);
      const address = at("never-made", "s:a");
      expect(told(await commit(insert(address, {})))).toMatch(
        /^unavailable .*"never-made" does not exist.*auto_create_index/,
      );
      expect(await load(address)).toBeUndefined();
      expect(kinds(await store.rows.write("sides", [{ key: "k", value: "v", expect: "any" }]))).toEqual([
        "committed",
      ]);
    });
  });

  describe("elasticsearch with security on", () => {
    test.each<[string, Partial<SearchOptions>, RegExp]>([
      [
        "a wrong password",
        { auth: { username: "elastic", password: `${PASSWORD}!` } },
        /refused the credentials/,
      ],
      ["an authority that is not trusted", { tls: undefined }, /certificate/],
    ])("%s is a temporary failure that names the cause", async (_, options, cause) => {
      const { store, insert, commit } = await open("elasticsearch", options);
      const outcome = told(await commit(insert(at("auto-secure", "s:a"), {})));
      expect(outcome).toMatch(/^unavailable UNAVAILABLE/);
      expect(outcome).toMatch(cause);
      expect(outcome).not.toContain(PASSWORD);
      expect((await store.ping())?.message).toMatch(cause);
    });

    test("the server takes its authority and credentials from the config file", async () => {
      const storage = {
        driver: "elasticsearch",
        endpoints: [nodes.elasticsearch.endpoint],
        username: "elastic",
        password: "${SEARCH_PASSWORD}",
        tls: { ca_file: certificates.caFile },
      };
      const config = { limits: { request_timeout: "60s" }, stores: { search: { storage } } };
      const sluice = await startSluice({ config, env: { SEARCH_PASSWORD: PASSWORD } });
      stops.push(() => sluice.stop());
      const { visible, read } = clientOf(() => sluice);
      expect(await visible(add(uri("auto-served", "a")))).toEqual([{ status: "APPLIED" }]);
      expect(await read(uri("auto-served", "a"))).toEqual({ n: 1 });
      expect(sluice.output).not.toContain(PASSWORD);
    });

    test("the documented privileges are enough, and an index without them is a temporary failure", async () => {
      const { store, insert, remove, commit, put } = await open("elasticsearch", { auth: undefined });

      expect(await store.ping()).toBeUndefined();
      const address = at("auto-granted", "s:a");
      const stored = await put(insert(address, { n: 1 }, fresh({ marks: "m" })));
      expect(kinds(await store.commit([remove(address, stored)], true))).toEqual(["committed"]);
      expect(ok(await store.scan("test", "auto-granted", undefined, 10)).addresses).toEqual([]);
      await store.rows.write("feeds", [{ key: "k", value: "v", expect: "any", expiresAtMs: 1 }]);
      expect(await store.rows.list("feeds", "", undefined, 10)).toMatchObject([{ key: "k" }]);
      expect(await store.rows.expire("feeds", 2, 10)).toBe(1);

      expect(told(await commit(insert(at("auto-denied", "s:a"), {})))).toMatch(
        /^unavailable .*403.*view_index_metadata/,
      );
    });
  });

  test("a node that is killed loses nothing that was committed, and its versions still hold", async () => {
    const { store, insert, replace, commit, put } = await open("opensearch");
    const address = at("auto-killed", "s:a");
    const stored = await put(insert(address, { n: 1 }));
    await nodes.opensearch.process.kill("SIGKILL");
    expect(await store.ping()).toMatchObject({ retryable: true });
    expect(told(await commit(replace(address, stored, { n: 2 })))).toMatch(/^unavailable .*ECONNREFUSED/);

    await nodes.opensearch.process.start();
    await expect.poll(async () => (await store.load([address]))[0]).toMatchObject({ kind: "loaded", stored });
    expect(told(await commit(replace(address, stored, { n: 2 })))).toBe("committed");
  }, 300_000);
});
