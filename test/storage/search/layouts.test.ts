import { beforeAll, expect, onTestFinished, test } from "vitest";
import { Failure } from "../../../src/model/failure.js";
import { at, fresh, helpersFor, kinds, ok } from "../store-fixtures.js";
import { describeOnBoth, told } from "./search-fixtures.js";

describeOnBoth("what a name stands for", (cluster, store) => {
  const { insert, overwrite, replace, remove, commit, put, fieldsOf } = helpersFor(store);
  const aliases = (...actions: object[]) => cluster.must("POST", "/_aliases", { actions });
  const loadOne = async (path: string) => (await store().load([at(path, "s:a")]))[0];
  const template = async (definition: object) => {
    const name = cluster.name();
    await cluster.must("PUT", `/_index_template/${name}`, { index_patterns: [name], ...definition });
    cluster.later(() => cluster.must("DELETE", `/_index_template/${name}`));
    return name;
  };

  test("home is the index behind an alias, and a version does not follow the alias to another", async () => {
    const [old, next, alias] = [
      await cluster.createIndex(),
      await cluster.createIndex(),
      cluster.name().toUpperCase(),
    ];
    expect(await loadOne(alias)).toEqual({ kind: "loaded", home: alias });
    await aliases({ add: { index: old, alias } });
    expect(await loadOne(alias)).toEqual({ kind: "loaded", home: old });

    // Both documents have the same _seq_no and _primary_term.
    await put(insert(at(next, "s:a"), { in: "next" }));
    const address = at(alias, "s:a");
    const stored = await put(insert(address, { in: "old" }));
    await aliases({ remove: { index: old, alias } }, { add: { index: next, alias } });
    expect(told(await commit(replace(address, stored, { in: "neither" })))).toBe("conflict");
    expect(told(await commit(remove(address, stored)))).toBe("conflict");
    expect(await loadOne(alias)).toMatchObject({ home: next });
    expect([await fieldsOf(at(old, "s:a")), await fieldsOf(address)]).toEqual([
      { in: "old" },
      { in: "next" },
    ]);
  });

  test("a version does not fit an index that was made again, and a stale write does not bring one back", async () => {
    const index = cluster.name();
    const address = at(index, "s:a");
    const stored = await put(insert(address, { n: 1 }));
    await cluster.must("DELETE", `/${index}`);
    expect(await loadOne(index)).toEqual({ kind: "loaded", home: index });
    expect(told(await commit(replace(address, stored, { n: 2 })))).toBe("conflict");
    expect((await cluster.call("GET", `/${index}`)).status).toBe(404);

    await cluster.must("PUT", `/${index}/_doc/a`, { n: 100 });
    expect(told(await commit(replace(address, stored, { n: 2 })))).toBe("conflict");
    expect(await fieldsOf(address)).toEqual({ n: 100 });
  });

  test("an alias that could give a key two documents is refused until it is changed", async () => {
    const [first, second, alias] = [await cluster.createIndex(), await cluster.createIndex(), cluster.name()];
    await put(insert(at(first, "s:a"), { n: 1 }));
    await aliases({ add: { index: first, alias } });
    expect(await fieldsOf(at(alias, "s:a"))).toEqual({ n: 1 });
    const write = overwrite(at(alias, "s:a"), { n: 2 });

    await aliases({ add: { index: second, alias, is_write_index: true } });
    expect(told(await commit(write))).toMatch(/^unavailable .*stands for 2 indices/);
    expect(told(await loadOne(alias))).toMatch(/^unavailable .*stands for 2 indices/);
    await aliases({ remove: { index: second, alias } }, { add: { index: first, alias, routing: "r" } });
    expect(told(await commit(write))).toMatch(/^unavailable .*sets routing/);
    await aliases({ add: { index: first, alias, is_write_index: false } });
    expect(told(await commit(write))).toMatch(/^unavailable .*is_write_index/);
    await aliases({ add: { index: first, alias } });
    expect(told(await commit(write))).toBe("committed");
    expect([await cluster.allIds(first), await cluster.allIds(second)]).toEqual([["a"], []]);
  });

  test("an alias's filter does not hide a document from its key, as in the server's own API", async () => {
    const [index, alias] = [await cluster.createIndex(), cluster.name()];
    await put(insert(at(index, "s:a"), { tenant: 1 }));
    await aliases({ add: { index, alias, filter: { term: { tenant: 2 } } } });
    expect(await cluster.source(alias, "a")).toBe('{"tenant":1}');
    expect(await fieldsOf(at(alias, "s:a"))).toEqual({ tenant: 1 });
  });

  const pipeline = cluster.name();
  beforeAll(async () => {
    await cluster.must("PUT", `/_ingest/pipeline/${pipeline}`, { processors: [] });
    return async () => {
      // A pipeline cannot be deleted while an index names it.
      await cluster.clean();
      await cluster.must("DELETE", `/_ingest/pipeline/${pipeline}`);
    };
  });

  test.each([
    { mappings: { _routing: { required: true } }, load: "rejected", write: /^rejected .*requires routing/ },
    { mappings: { _source: { enabled: false } }, load: "rejected", write: /^rejected .*_source disabled/ },
    { mappings: { _source: { excludes: ["n"] } }, load: "loaded", write: /^rejected .*filters _source/ },
    {
      settings: { default_pipeline: pipeline },
      load: "loaded",
      write: /^unavailable .*index.default_pipeline/,
    },
    { settings: { final_pipeline: pipeline }, load: "loaded", write: /^unavailable .*index.final_pipeline/ },
  ])(
    "even the write that makes a template create the index is refused: $write",
    async ({ load, write, ...made }) => {
      const index = await template({ template: made });
      expect(told(await commit(overwrite(at(index, "s:a"), { n: 1 })))).toMatch(write);
      expect((await loadOne(index))?.kind).toBe(load);
      expect(await cluster.allIds(index)).toEqual([]);
    },
  );

  test("a pipeline that is set later holds writes back until it is removed", async () => {
    const index = cluster.name();
    await put(insert(at(index, "s:a"), {}));
    await cluster.configure(index, { default_pipeline: pipeline });
    const write = overwrite(at(index, "s:a"), { n: 1 });
    await expect
      .poll(async () => told(await commit(write)))
      .toMatch(/^unavailable .*runs the ingest pipeline/);
    await cluster.configure(index, { default_pipeline: null });
    await expect.poll(async () => told(await commit(write))).toBe("committed");
  });

  test("with pipelines allowed, a write goes through one, and keeps its marks", async () => {
    const allowing = await cluster.open({ allowIngestPipelines: true });
    const piped = helpersFor(() => allowing);
    const address = at(await cluster.createIndex({ settings: { default_pipeline: pipeline } }), "s:a");
    const write = insert(address, { z: 1, a: 2 }, { ...fresh(), marks: "some" });
    expect(told(await commit(write))).toMatch(/^unavailable .*allow_ingest_pipelines/);
    expect(await piped.commit(write)).toEqual({ kind: "committed" });
    const stored = (await piped.load(address))!;
    expect(stored.metadata).toEqual(write.metadata);
    expect(told(await piped.commit(replace(address, stored, { a: 3 })))).toBe("committed");
    expect(told(await piped.commit(replace(address, stored, { a: 4 })))).toBe("conflict");
  });

  // The Elasticsearch build under test has no data streams, and no ingest processors.
  if (cluster.driver === "opensearch") {
    // No write can pass a final pipeline by, so nothing proves that the fault is the document's.
    test.each([
      ["default_pipeline", "rejected"],
      ["final_pipeline", "unavailable"],
    ])("an allowed %s alters or refuses each document", async (setting, refusal) => {
      const [name, allowing] = [cluster.name(), await cluster.open({ allowIngestPipelines: true })];
      const processors = [{ lowercase: { field: "name", target_field: "folded" } }];
      await cluster.must("PUT", `/_ingest/pipeline/${name}`, { processors });
      onTestFinished(async () => void (await cluster.must("DELETE", `/_ingest/pipeline/${name}`)));
      const index = await cluster.createIndex({ settings: { [setting]: name } });
      const writes = [insert(at(index, "s:a"), { name: "Ada" }), insert(at(index, "s:b"), { name: 1 })];
      expect((await allowing.commit(writes, false)).map(told)).toEqual([
        "committed",
        expect.stringMatching(`^${refusal}.*field .name.`),
      ]);
      expect(await fieldsOf(at(index, "s:a"))).toEqual({ name: "Ada", folded: "ada" });
    });

    test("a data stream is refused, also one that the write would create", async () => {
      const stream = await template({ data_stream: {} });
      cluster.later(() => cluster.call("DELETE", `/_data_stream/${stream}`));
      const write = insert(at(stream, "s:a"), { "@timestamp": "2024-01-01T00:00:00Z" });
      expect(told(await commit(write))).toMatch(/^rejected .*data stream/);
      expect(told(await loadOne(stream))).toMatch(/^rejected .*data stream/);
      expect(await cluster.allIds(stream)).toEqual([]);
    });
  }

  test("a name that the cluster will never create is rejected with its reason", async () => {
    const outcome = await commit(insert(at(cluster.name().toUpperCase(), "s:a"), {}));
    expect(told(outcome)).toMatch(/^rejected .*must be lowercase/);
  });

  test("many first writes and reads of one index all succeed, from several processes", async () => {
    const index = cluster.name();
    const stores = [store(), await cluster.open(), await cluster.open()];
    const work = stores.map(async (each, n) => {
      const address = at(index, `i:${n}`);
      let writing = true;
      const written = each.commit([insert(address, {})], false).finally(() => (writing = false));
      const read = new Set<string>();
      while (writing) read.add(told((await each.load([address]))[0]));
      return [...kinds(await written), ...read];
    });
    expect(await Promise.all(work)).toEqual(stores.map(() => ["committed", "loaded"]));
  });

  test("Sluice's own index is hidden, out of every address's reach, and states its format", async () => {
    const namespace = cluster.name();
    const own = `~sluice~${namespace}`;
    const { rows } = await cluster.open({ namespace });
    const row = { key: "k", value: "v", expect: "any" } as const;
    expect(kinds(await rows.write("sides", [row]))).toEqual(["committed"]);
    const first = ok(await rows.get("sides", ["k"]))[0]!;
    expect(await store().rows.get("sides", ["k"])).toEqual([undefined]);
    expect(await cluster.must("GET", `/*${namespace}*`)).toEqual({});

    const alias = cluster.name();
    await aliases({ add: { index: `${own}~rows`, alias } });
    for (const path of [own, `${own}~rows`, alias]) {
      expect(told(await commit(overwrite(at(path, "s:sides%2Fk"), {})))).toMatch(/^rejected .*Sluice's own/);
    }

    await cluster.must("DELETE", `/${own}~rows`);
    await expect.poll(async () => kinds(await rows.write("sides", [row]))).toEqual(["committed"]);
    expect(kinds(await rows.write("sides", [{ ...row, expect: first }]))).toEqual(["conflict"]);
    expect(ok(await rows.list("sides", "", undefined, 5))).toHaveLength(1);

    await cluster.must("PUT", `/${own}/_mapping`, { _meta: { sluice_format: 2 } });
    const refusal = await (await cluster.open({ namespace })).rows.get("sides", ["k"]);
    expect(refusal instanceof Failure && refusal.message).toMatch(/format 2.*upgrade/);
  });
});
