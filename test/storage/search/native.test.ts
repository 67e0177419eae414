import { beforeAll, expect, test } from "vitest";
import { at, fresh, helpersFor, ok } from "../store-fixtures.js";
import { describeOnBoth } from "./search-fixtures.js";

describeOnBoth("native commands", (cluster, store) => {
  const { insert, load } = helpersFor(store);
  const textOf = (body) =>
    Array.isArray(body) ? body.map((line) => `${JSON.stringify(line)}\n`).join("") : JSON.stringify(body);
  const command = (index, body, line = " ", headers = []) => {
    const [method, path, query = ""] = line.split(/[ ?]/);
    const payload = Buffer.from(textOf(body) ?? "");
    return {
      segments: index ? [index] : [],
      method,
      path,
      query,
      headers,
      contentType: "application/json",
      payload,
    };
  };
  const execute = async (index, line, body?) => {
    const reply = ok(await store().native.execute(command(index, body, line), 2 ** 20));
    return { status: reply.statusCode, text: reply.payload.toString() };
  };
  const PAGE = { offset: 0, size: 10, sort: [{ field: "n", descending: false }], maxBytes: 2 ** 20 };
  const hitsOf = (page) => ok(page).documents.map((hit) => JSON.parse(hit));
  const marks = "m".repeat(300);
  const filled = async (mappings = {}) => {
    const index = await cluster.createIndex({ settings: { number_of_replicas: 0 }, mappings });
    const write = (key, n, metadata) => insert(at(index, `s:${key}`), { n, same: 1 }, fresh(metadata));
    await store().commit(
      [write("a", 1, { marks }), write("gone", 2, { marks, deleted: true }), write("b", 3, {})],
      false,
    );
    await cluster.refresh(index);
    return index;
  };
  // The test server of Elasticsearch is installed without the modules for scripts, templates and reindexing.
  const hasModules = cluster.driver === "opensearch";
  const runs = (line, body) => hasModules || !(body?.script || line.includes("template"));
  let index;
  beforeAll(async () => void (index = await filled()));

  test("a query, a count and a scan show neither the metadata nor a flagged document", async () => {
    for (const name of [
      index,
      await filled({ properties: { __sink: { type: "object", enabled: false } } }),
    ]) {
      const page = await store().native.query(command(name, { fields: ["*"] }), {
        ...PAGE,
        size: 2,
        projection: { fields: ["n"], exclude: false },
      });
      expect([hitsOf(page).map(({ _source }) => _source), page.hasMore]).toEqual([
        [{ n: 1 }, { n: 3 }],
        false,
      ]);
      expect(page.documents.join()).not.toContain("__sink");
    }
    expect(await store().native.count(command(index, undefined, "GET _search?q=same:1"))).toEqual({
      count: 2,
      estimated: false,
    });
    const scan = (sort, after?) =>
      store().native.scan(command(index, { sort }), { after, size: 1, maxBytes: 2 ** 20 });
    const first = await scan(["n"]);
    const second = await scan(["n"], first.position);
    expect([...hitsOf(first), ...hitsOf(second)].map(({ _id }) => _id)).toEqual(["a", "b"]);
    expect(second.position).toBeUndefined();
    expect((await scan(["same"])).message).toContain("same sort values");
    expect((await scan(["_id"])).message).toContain("needs a sort");
  });

  test("nor does what Execute reads", async () => {
    for (const [line, body] of [
      ["GET _doc/a"],
      ["GET _source/a"],
      ["GET _search"],
      ["POST _mget", { ids: ["a", "gone"] }],
      ["POST _search/template", { source: { size: 9 } }],
    ].filter(([line, body]) => runs(line, body))) {
      const { status, text } = await execute(index, line, body);
      expect([line, status, text.includes('"n":1'), /__sink|"n":2/.test(text)]).toEqual([
        line,
        200,
        true,
        false,
      ]);
    }
    expect((await execute(index, "GET _doc/gone")).status).toBe(404);
    expect((await execute(index, "GET _count")).text).toContain('"count":2');
    expect((await execute(index, "HEAD ")).status).toBe(200);
    expect((await execute(undefined, "GET /_cluster/health")).status).toBe(200);
  });

  test("a replacement, a script and a reindex keep the metadata whole", async () => {
    const own = await filled();
    const stored = async () => JSON.parse(await cluster.source(own, "a"));
    const __sink = { ...(await stored()).__sink, timers: ["t"] };
    await cluster.must("POST", `/${own}/_update/a`, { doc: { __sink } });
    for (const [n, line, body] of [
      [10, "PUT _doc/a?refresh=true", { n: 10 }],
      [
        11,
        "POST _update_by_query",
        { query: { ids: { values: ["a"] } }, script: "ctx._source.clear(); ctx._source.n = 11" },
      ],
      [12, "POST _update/a", { script: { source: "ctx._source = params.doc;", params: { doc: { n: 12 } } } }],
      [13, "POST _bulk", [{ index: { _id: "a" } }, { n: 13 }]],
    ].filter(([, line, body]) => runs(line, body))) {
      expect([line, await execute(own, line, body)]).toMatchObject([line, { status: 200 }]);
      expect(await stored()).toEqual({ n, __sink });
    }
    const copied = await execute(undefined, "POST _reindex", {
      conflicts: "proceed",
      source: { index },
      dest: { index: own },
    });
    expect(copied.text.includes('"version_conflicts":3')).toBe(hasModules);
    expect(await stored()).toEqual({ n: 13, __sink });
    const bulk = await execute(own, "POST _bulk", [
      { index: { _id: "new" } },
      { n: 1 },
      { index: { _id: "gone" } },
      { n: 1 },
    ]);
    expect(JSON.parse(bulk.text).items).toMatchObject([
      { index: { status: 201 } },
      { index: { status: 409 } },
    ]);
    expect((await load(at(own, "s:gone"))).metadata).toMatchObject({ deleted: true, marks });
  });

  test("nothing reaches Sluice's rows, a system index or another cluster", async () => {
    const namespace = cluster.name();
    await (await cluster.open({ namespace })).rows.write("sides", [{ key: "k", value: "v", expect: "any" }]);
    const [rows, alias] = [`~sluice~${namespace}`, cluster.name()];
    const [behind] = Object.keys(await cluster.must("GET", `/${rows}/_settings`));
    await cluster.must("PUT", `/${behind}/_alias/${alias}`);
    const lookup = { query: { terms: { n: { index: rows, id: "k", path: "value" } } } };
    const reindex = (more) => command("", { source: { index }, dest: { index }, ...more }, "POST _reindex");
    const refused = [
      ...[rows, alias, "*", "~*", "_all", ".tasks", "far:x", `${index},${rows}`, "<x>", ""].map((name) =>
        command(name, {}, "POST _search"),
      ),
      ...[
        `GET ../${rows}/_search`,
        "GET %2e%2e/x",
        "GET //localhost/x",
        `GET _search?index=${rows}`,
        "DELETE ",
        "PUT _settings",
      ].map((line) => command(index, undefined, line)),
      ...["GET _sql", "POST _aliases"].map((line) => command("", undefined, line)),
      command(index, lookup, "POST _search"),
      command(index, { source: JSON.stringify(lookup) }, "POST _search/template"),
      command(index, { query: { wrapper: { query: btoa(JSON.stringify(lookup.query)) } } }, "POST _search"),
      command(index, [{ index: rows }, {}], "POST _msearch"),
      command(index, { docs: [{ _index: alias, _id: "k" }] }, "POST _mget"),
      command(index, [{ delete: { _id: "a" } }, { delete: { _index: rows, _id: "k" } }], "POST _bulk"),
      command(index, { __sink: {} }, "PUT _doc/a"),
      ...[
        "return;",
        "/* it's */ return; /* it's */",
        "def a = '\n'; return; a = '\n'",
        "sluiceKept = null",
      ].map((rest) => command(index, { script: `ctx._source.clear(); ${rest}` }, "POST _update/a")),
      command(index, [{ index: { _id: "a", op_type: "create", opType: "index" } }, {}], "POST _bulk"),
      command(index, { sort: ["__sink.state.keyword"] }, "POST _search"),
      ...[
        { dest: { index: rows } },
        { source: { index, remote: { host: cluster.endpoint } } },
        { script: { source: "ctx._index = 'x'" } },
      ].map(reindex),
      ...["Host", "Authorization", "es-security-runas-user"].map((name) =>
        command(index, undefined, "GET _search", [{ name, values: ["x"] }]),
      ),
    ];
    const answers = await Promise.all(refused.map((each) => store().native.execute(each, 2 ** 20)));
    expect(
      refused
        .filter((_, n) => answers[n].code !== "INVALID_ARGUMENT")
        .map(({ segments, path }) => [segments, path]),
    ).toEqual([]);
    expect(await store().native.query(command(index, lookup), PAGE)).toMatchObject({
      code: "INVALID_ARGUMENT",
    });
    expect(await store().listing.count(at(".tasks", "s:k"))).toMatchObject({ code: "INVALID_ARGUMENT" });
    expect(await cluster.allIds(index)).toEqual(["a", "b", "gone"]);
  });
});
