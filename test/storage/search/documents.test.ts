import { expect, test } from "vitest";
import { addressOf } from "../../../src/model/address.js";
import { documentFromJson } from "../../../src/model/codec/json-reader.js";
import { documentToJson } from "../../../src/model/codec/json-writer.js";
import { at, fresh, helpersFor, kinds, ok } from "../store-fixtures.js";
import { describeOnBoth, told } from "./search-fixtures.js";

const UNMAPPED = { mappings: { dynamic: false } };

describeOnBoth("documents in an index", (cluster, store) => {
  const { insert, overwrite, replace, commit, load, put, fieldsOf } = helpersFor(store);

  test("text that is not UTF-8 is stored with replacement characters, and its neighbours whole", async () => {
    const index = await cluster.createIndex(UNMAPPED);
    const writes = ["é", "aXb", "😀"].map((text, n) => insert(at(index, `s:${n}`), { text }));
    writes[1].document[writes[1].document.indexOf("X")] = 0xff;
    expect(kinds(await store().commit(writes, false))).toEqual(["committed", "committed", "committed"]);
    const sources = await Promise.all(["0", "1", "2"].map((id) => cluster.source(index, id)));
    expect(sources).toEqual(['{"text":"é"}', '{"text":"a\ufffdb"}', '{"text":"😀"}']);
  });

  test("_source keeps its digits and its order, both ways", async () => {
    const index = await cluster.createIndex(UNMAPPED);
    const json =
      '{"z":1.0,"2":9007199254740993,"1":1.10,"e":1E+3,"big":123456789012345678901234567890,"neg":-0.0,' +
      '"_source ":{"x":0,"_source":[]},"s":"},\\"_source\\":{\\\\","in":{"__sink":null}}';
    const document = ok(documentFromJson(json, "json"));
    await put({ ...insert(at(index, "s:ours"), {}), document });
    expect(await cluster.source(index, "ours")).toBe(json);

    await cluster.must("PUT", `/${index}/_doc/theirs`, ` ${json.replace('"z":', '\n  "z" : ')}\n`);
    const theirs = (await load(at(index, "s:theirs")))!;
    expect(documentToJson(theirs.document, "json")).toBe(json);
    const marked = await put({
      ...replace(at(index, "s:theirs"), theirs, {}, fresh({ marks: "m" })),
      document,
    });
    expect(marked.document).toEqual(document);
  });

  test("keys become the documented ids, and are only ever data", async () => {
    const index = await cluster.createIndex(
      { settings: { number_of_shards: 3 } },
      `${cluster.name()}%2f&=é+{;}`,
    );
    const path = at(encodeURIComponent(index), "s:a").path;
    const texts = [
      'a"}}\n{"delete":{"_id":"plain"}}\n',
      "../_search?q=*",
      ',"_source":',
      "plain",
      "k".repeat(512),
    ];
    const ids = new Map([
      ...texts.map((text) => [addressOf("test", path, { kind: "string", text }), text] as const),
      [at(path, "s:~sink~probe"), "~sink~string~fnNpbmt-cHJvYmU"],
      [at(path, "i:-42"), "~sink~int64~-42"],
      [at(path, "b:AP8"), "~sink~bytes~AP8"],
      [at(path, "o:dA:AQ"), "~sink~opaque~dA~AQ"],
    ]);
    const addresses = [...ids.keys()];
    await store().commit(
      addresses.map((address, n) => insert(address, { n })),
      false,
    );
    expect(await Promise.all(addresses.map(fieldsOf))).toEqual(addresses.map((_, n) => ({ n })));
    expect(await cluster.allIds(encodeURIComponent(index))).toEqual([...ids.values()].sort());

    await cluster.must("PUT", `/${encodeURIComponent(index)}/_doc/~sink~int64~007?refresh=true`, {});
    const seen = { uris: [] as string[], skipped: 0 };
    let cursor: string | undefined;
    do {
      // A new Store for each page, as after a restart.
      const page = ok(await (await cluster.open()).scan("test", path, cursor, 3));
      seen.uris.push(...page.addresses.map((address) => address.uri));
      seen.skipped += page.skipped;
      cursor = page.cursor;
    } while (cursor !== undefined);
    expect(seen.uris.sort()).toEqual(addresses.map((address) => address.uri).sort());
    expect(seen.skipped).toBe(1);
  });

  test("a key that no index can take fails alone", async () => {
    const index = cluster.name();
    const long = at(index, `s:${"%C3%A9".repeat(257)}`);
    expect(store().check(long)?.message).toMatch(/514 bytes/);
    const outcomes = await store().commit([insert(long, {}), insert(at(index, "s:a"), {})], false);
    expect(kinds(outcomes)).toEqual(["rejected", "committed"]);
  });

  test("a mapping error fails its document alone, with the server's reason, whatever the document quotes", async () => {
    const index = await cluster.createIndex({
      mappings: { properties: { n: { type: "long" }, k: { type: "keyword" } } },
    });
    await put(insert(at(index, "s:first"), { a: { b: 1 } }));
    const outcomes = await store().commit(
      [
        insert(at(index, "s:1"), { a: "x" }),
        insert(at(index, "s:2"), { n: 1 }),
        insert(at(index, "s:3"), { n: "failed to parse field [__sink]" }, fresh({ marks: "m" })),
        insert(at(index, "s:4"), { k: "x".repeat(40_000) }),
        insert(at(index, "s:5"), { "__sink.state.x": 1 }),
        insert(at(index, "s:6"), { text: '"__sink.', inner: { "__sink.x": 1 } }),
      ],
      false,
    );
    expect(outcomes.map(told)).toEqual([
      expect.stringMatching(/^rejected INVALID_ARGUMENT .*object mapping for \[a\]/),
      "committed",
      expect.stringMatching(/^rejected .*failed to parse field \[n\]/),
      expect.stringMatching(/^rejected .*immense term/),
      expect.stringMatching(/^rejected .*inside the reserved field "__sink"/),
      "committed",
    ]);
    expect(await cluster.allIds(index)).toEqual(["2", "6", "first"]);

    const reserved = store().traits.reservedFields.filter((name) => name !== "__sink");
    const writes = reserved.map((name, n) => insert(at(index, `i:${n}`), { [name]: "1" }));
    expect(kinds(await store().commit(writes, false))).toEqual(reserved.map(() => "rejected"));
  });

  test("marks grow the mapping once, make no terms, and may be large", async () => {
    const index = cluster.name();
    const mapping = async () => (await cluster.must("GET", `/${index}/_mapping`))[index].mappings;
    await put(insert(at(index, "s:plain"), { n: 1 }));
    expect(await cluster.source(index, "plain")).toBe('{"n":1}');
    await put(insert(at(index, "s:a"), { n: 1 }, fresh({ born: 0 })));
    const once = await mapping();
    expect(Object.keys(once.properties)).toEqual(["__sink", "n"]);

    const marks = Array.from({ length: 30_000 }, (_, n) => `{"source-${n}":"é ${n}"}`).join();
    const metadata = fresh({ marks, born: 7, deleted: true });
    expect((await put(insert(at(index, "s:b"), { n: 1 }, metadata))).metadata).toEqual(metadata);
    expect(await mapping()).toEqual(once);
    const vectors = await cluster.must("GET", `/${index}/_termvectors/b?fields=__sink.state,__sink.revision`);
    expect(Object.keys(vectors.term_vectors["__sink.revision"].terms)).toHaveLength(1);
    expect(vectors.term_vectors["__sink.state"]?.terms ?? {}).toEqual({});

    const keywords = await cluster.createIndex({
      mappings: {
        dynamic_templates: [{ all: { match_mapping_type: "string", mapping: { type: "keyword" } } }],
      },
    });
    expect((await put(insert(at(keywords, "s:b"), {}, metadata))).metadata).toEqual(metadata);
  });

  test("the metadata field is found wherever an outside writer leaves it, and a stranger's is not taken for it", async () => {
    const index = await cluster.createIndex(UNMAPPED);
    const metadata = fresh({ marks: "m" });
    await put(insert(at(index, "s:a"), { n: 1 }, metadata));
    const { __sink } = JSON.parse((await cluster.source(index, "a"))!);
    const sources = {
      moved: JSON.stringify({ __sink, n: 1 }, null, 2),
      foreign: '{"__sink":"mine"}',
      later: JSON.stringify({ __sink: { ...__sink, format: 2 } }),
      commented: '{"n":1 /* a " quote */}',
    };
    for (const [id, source] of Object.entries(sources))
      await cluster.must("PUT", `/${index}/_doc/${id}`, source);
    const outcomes = await store().load([...Object.keys(sources), "a"].map((id) => at(index, `s:${id}`)));
    expect(outcomes.map(told)).toEqual([
      "loaded",
      expect.stringMatching(/^rejected .*Sluice did not write/),
      expect.stringMatching(/^unavailable .*format 2.*upgrade/),
      expect.stringMatching(/^rejected .*not plain JSON/),
      "loaded",
    ]);
    expect((await load(at(index, "s:moved")))?.metadata).toEqual(metadata);
    expect(await fieldsOf(at(index, "s:moved"))).toEqual({ n: 1 });
  });

  test("a copy in another index keeps its marks, but not the generation that it was born in", async () => {
    const [from, to] = [cluster.name(), cluster.name()];
    const metadata = fresh({ marks: "m", born: 3 });
    await put(insert(at(from, "s:a"), {}, metadata));
    await cluster.must("PUT", `/${to}/_doc/a`, await cluster.source(from, "a"));
    expect((await load(at(to, "s:a")))?.metadata).toEqual({ ...metadata, born: undefined });
  });

  test("a rewrite keeps an outside writer's routing value", async () => {
    const index = await cluster.createIndex();
    await cluster.must("PUT", `/${index}/_doc/a?routing=tenant`, { n: 1 });
    const address = at(index, "s:a");
    const outcome = await commit(replace(address, (await load(address))!, { n: 2 }));
    expect(outcome).toEqual({ kind: "committed", version: (await load(address))?.version });
    expect(await cluster.must("GET", `/${index}/_doc/a`)).toMatchObject({
      _routing: "tenant",
      _source: { n: 2 },
    });
  });

  test.each([
    ["is strict", { mappings: { dynamic: "strict", properties: { n: { type: "long" } } } }],
    [
      "is at its limit of fields",
      { settings: { "mapping.total_fields.limit": 2 }, mappings: { properties: { n: { type: "long" } } } },
    ],
  ])(
    "a mapping that %s holds marked writes back until the advised mapping is added",
    async (_, definition) => {
      const index = await cluster.createIndex(definition);
      const marked = insert(at(index, "s:marked"), { n: 1 }, fresh({ marks: "m" }));
      const stray = insert(at(index, "s:stray"), { x: "1", y: "2" }, fresh({ marks: "m" }));
      const [held, plain] = await store().commit([marked, overwrite(at(index, "s:plain"), { n: 1 })], false);
      expect(told(held)).toMatch(/^unavailable UNAVAILABLE .*exactly_once: false/);
      expect(told(plain)).toBe("committed");

      const [, path, body] = /PUT (\S+) (\S+), or/.exec(told(held))!;
      await cluster.must("PUT", path!, body);
      expect(kinds(await store().commit([marked, stray], false))).toEqual(["committed", "rejected"]);
    },
  );

  test("a blocked or closed index is a temporary failure that does not count as overload", async () => {
    const index = await cluster.createIndex();
    const write = insert(at(index, "s:a"), {});
    for (const block of ["index.blocks.write", "index.blocks.read_only_allow_delete"]) {
      await cluster.configure(index, { [block]: true });
      expect(told(await commit(write))).toMatch(/^unavailable UNAVAILABLE .*cluster_block_exception/);
      await cluster.configure(index, { [block]: null });
    }
    await cluster.must("POST", `/${index}/_close`);
    expect(told(await commit(write))).toMatch(/^unavailable .*index_closed/);
    expect(told((await store().load([write.address]))[0])).toMatch(/^unavailable .*index_closed/);
    await cluster.must("POST", `/${index}/_open`);
    expect(told(await commit(write))).toBe("committed");
  });
});
