// What the property test does not reach: bad records, failing expressions, limits, keys, time and sinks.

import { describe, expect, it } from "vitest";
import { invalid } from "../../src/model/failure.js";
import { LIKE_EMBEDDED, LIKE_MONGODB } from "../fakes/memory-store.js";
import { SqlRig } from "./rig.js";

const table = (columns, options = "") =>
  `create source t (id varchar, ${columns}, primary key (id)) with (topicname = "t"${options});`;
const view = (query, name = "v") => `create materialized view ${name} as ${query};`;
const rowOf = (id, fields) => [id, { id, ...fields }];
const messagesOf = async (rig, status = "open") =>
  (await rig.letters())
    .filter((letter) => letter.status === status)
    .map(({ failure }) => failure.message)
    .sort();

async function started(sql, options) {
  const rig = new SqlRig(options);
  await rig.start(sql);
  return rig;
}

describe("a source", () => {
  const SELECTING = `create source t (id bigint, room varchar, origin varchar, trace int, at timestamp(3), fine timestamp(6), price decimal(30, 2), primary key (id))
    with (topicname = "t", keyencoding = "int64be", ingestfilter = "room <> 'hall' or room is null",
      columnselectors = (meta("key"), rooms[1].name, meta("header").origin, meta("header").ids.trace, meta("timestamp"), fine, price))`;
  const long = (value) => Buffer.from(BigInt(value).toString(16).padStart(16, "0"), "hex");

  it.each([
    [
      LIKE_MONGODB,
      '"at":{"$date":"2026-01-02T03:04:05.678Z"}',
      '"price":{"$numberDecimal":"12345678901234567890.13"}',
    ],
    [LIKE_EMBEDDED, '"at":"2026-01-02T03:04:05.678Z"', '"price":12345678901234567890.13'],
  ])("selects from every part of a record, and stores native types (%#)", async (traits, ...fields) => {
    const rig = await started(SELECTING, { traits });
    const more = {
      headers: { origin: "web", ids: '{"trace":9}' },
      timeMs: Date.parse("2026-01-02T03:04:05.678Z"),
    };
    const value =
      '{"rooms":[0,{"name":"den"}],"fine":"2026-01-02T05:04:05.0000015+02:00","price":12345678901234567890.125}';
    await rig.apply(
      "t",
      [long(5), value, more],
      [long(6), { rooms: [0, { name: "hall" }], price: "x" }],
      [long(7), {}],
      [long(7), null],
    );
    expect(rig.rows("t")).toEqual({
      "i:5": expect.objectContaining({
        room: "den",
        origin: "web",
        trace: 9,
        fine: "2026-01-02T03:04:05.000002Z",
      }),
    });
    for (const field of fields) expect(rig.json("t", "i:5")).toContain(field);
    expect(await rig.letters()).toEqual([]);
  });

  it("dead-letters a value that does not fit by its column, and leaves the row and its neighbours right", async () => {
    const rig = await started(
      table("n tinyint, at timestamp, userName varchar") + view("select count(*) c, sum(n) n from t"),
    );
    const bad = [{ n: "x" }, { n: 128 }, { n: 1.5 }, { at: "2026-02-30 00:00:00" }, { userName: {} }];
    await rig.apply(
      "t",
      rowOf("a", { n: "1", USERNAME: "Ann" }),
      ...bad.map((fields) => rowOf("a", fields)),
      ["b", {}],
      rowOf("c", { n: 2 }),
    );
    expect((await messagesOf(rig)).map((message) => message.replace(/.*source t, /, "")).sort()).toEqual([
      'column "at": "2026-02-30 00:00:00" is no timestamp',
      "column \"id\": it is null or missing, and a key or a 'not null' column needs a value",
      'column "n": "x" is no tinyint',
      'column "n": 1.5 is no tinyint',
      'column "n": 128 is out of the range of tinyint',
      'column "username": an object or an array is no varchar',
    ]);
    expect([rig.rows("t")["s:a"], rig.rows("v")]).toEqual([
      { id: "a", n: 1, at: null, username: "Ann" },
      { "s:[]": { c: 2, n: 3 } },
    ]);
  });

  it("does nothing on the replay of a letter whose row a later record has replaced or deleted", async () => {
    const rig = await started(table("n int") + view("select sum(n) n from t"));
    rig.store.reject = (document) => (document.includes("\x10n\0\x07") ? invalid("no sevens") : undefined);
    await rig.apply("t", ...["replaced", "deleted", "left"].map((id) => rowOf(id, { n: 7 })));
    await rig.apply("t", rowOf("replaced", { n: 1 }), ["deleted", null]);
    expect(await messagesOf(rig)).toHaveLength(3);
    rig.store.reject = undefined;
    await rig.replayAll();
    expect([Object.keys(rig.rows("t")).sort(), rig.rows("v")]).toEqual([
      ["s:left", "s:replaced"],
      { "s:[]": { n: 8 } },
    ]);
    expect(await messagesOf(rig)).toEqual([]);
  });

  it("follows Debezium's changes, and keeps a column that was not sent", async () => {
    const rig = await started(
      table("n int, notes varchar", ', valueencoding = "debezium"') +
        view("select notes, sum(n) n from t group by notes"),
    );
    const change = (op, id, after) => [
      { id },
      { op, before: op === "d" ? { id } : null, after: after ? { id, ...after } : null, source: {} },
    ];
    const unsent = { n: 5, notes: "__debezium_unavailable_value" };
    await rig.apply(
      "t",
      change("c", "a", { n: 1, notes: "long" }),
      change("u", "a", unsent),
      change("c", "b", { n: 2 }),
      change("d", "b"),
      [{ id: "b" }, null],
    );
    expect([rig.rows("v"), await rig.letters()]).toEqual([{ "s:long": { notes: "long", n: 5 } }, []]);
  });

  it("filters a change by what the row has of a column that was not sent", async () => {
    const filter = `ingestfilter = "notes <> 'draft' and n < length(notes)"`;
    const rig = await started(table("n int, notes varchar", `, valueencoding = "debezium", ${filter}`));
    const change = (id, n, notes = "__debezium_unavailable_value") => [
      { id },
      { op: "u", before: null, after: { id, n, notes }, source: {} },
    ];
    const long = "x".repeat(50);
    await rig.apply("t", change("a", 1, "four"), change("b", 1, long), change("c", 1, "draft"));
    await rig.apply("t", change("a", 2), change("a", 5), change("b", 40));
    expect([rig.rows("t"), await rig.letters()]).toEqual([
      { "s:a": { id: "a", n: 2, notes: "four" }, "s:b": { id: "b", n: 40, notes: long } },
      [],
    ]);
  });

  it("keeps the later of two records whose letters are replayed backwards", async () => {
    const rig = await started(table("n int"));
    rig.store.reject = (document) => (document.includes("\x10n\0") ? invalid("not yet") : undefined);
    await rig.apply("t", rowOf("a", { n: 1 }));
    await rig.apply("t", rowOf("a", { n: 2 }));
    rig.store.reject = undefined;
    const letters = await rig.letters();
    expect(letters).toHaveLength(2);
    for (const { position } of letters.toReversed()) await rig.replayOne(position);
    expect(rig.rows("t")["s:a"].n).toBe(2);
  });

  it("expires rows, while views keep what they gave", async () => {
    const rig = await started(
      table("n int", ', retentiontime = "1m"') + view("select count(*) c, sum(n) n from t"),
    );
    await rig.apply("t", rowOf("a", { n: 1 }));
    await rig.clock.advance(61_000);
    await rig.flush();
    expect(rig.rows("t")).toEqual({});
    await rig.apply("t", rowOf("a", { n: 2 }));
    expect(rig.rows("v")).toEqual({ "s:[]": { c: 2, n: 3 } });
  });
});

describe("a view", () => {
  it("gets nothing of a row on which it fails, until the row is mended", async () => {
    const rig = await started(
      table("n bigint") + view("select id, n * n as square from t") + view("select sum(n) n from t", "w"),
    );
    await rig.apply("t", rowOf("a", { n: 2 }), rowOf("a", { n: 2 ** 40 }), rowOf("b", { n: 3 }));
    expect([rig.rows("v"), rig.rows("w")]).toEqual([
      { "s:b": { id: "b", square: 9 } },
      { "s:[]": { n: 2 ** 40 + 3 } },
    ]);
    const failing = [
      expect.stringMatching(/view v, column "square" \(n \* n\): \d+ is out of the range of bigint/),
    ];
    expect(await messagesOf(rig)).toEqual(failing);
    await rig.replayAll();
    expect(await messagesOf(rig)).toEqual(failing);
    await rig.apply("t", rowOf("a", { n: 4 }));
    await rig.replayAll();
    expect([rig.rows("v")["s:a"].square, rig.rows("w")["s:[]"].n, await messagesOf(rig)]).toEqual([
      16,
      { $numberLong: "7" },
      [],
    ]);
  });

  it("over a stream fails alone, and a group's failing column hides only its row", async () => {
    const rig = await started(`create source ev (s varchar) with (topicname = "ev");
      ${view("select cast(sum(cast(s as int)) as tinyint) n from ev")} ${view("select count(*) c from ev", "w")}`);
    await rig.apply("ev", [null, { s: "x" }], [null, { s: "200" }]);
    expect([rig.rows("v"), (await rig.letters()).map(({ name }) => name).sort()]).toEqual([
      {},
      ["db", "ev.v"],
    ]);
    await rig.apply("ev", [null, { s: "-100" }]);
    await rig.replayAll();
    expect([rig.rows("v"), rig.rows("w")]).toEqual([{ "s:[]": { n: 100 } }, { "s:[]": { c: 3 } }]);
  });

  it("gives every group a key of its own, and never takes a record's text for code or an address", async () => {
    const rig = await started(
      table("g varchar, n int") +
        view("select g from t group by g") +
        view(`select g, n, '"]] error() --' c from t group by g, n`, "w"),
    );
    const groups = [null, "", "[null]", '[""]', "[x]", "../i:1", '"\n'];
    await rig.apply(
      "t",
      ...groups.map((g, id) => rowOf(`${id}`, { g })),
      rowOf("long", { g: "x".repeat(5000) }),
    );
    expect(Object.keys(rig.rows("v")).sort()).toEqual([
      's:"\n',
      "s:../i:1",
      's:[""]',
      's:["[\\"\\"]"]',
      's:["[null]"]',
      "s:[null]",
      "s:[x]",
    ]);
    expect(rig.rows("w")['s:["\\"\\u000a",null]']).toEqual({ g: '"\n', n: null, c: '"]] error() --' });
    expect(await messagesOf(rig)).toEqual([
      expect.stringContaining("view v: its key takes 5000 bytes"),
      expect.stringContaining("view w"),
    ]);
  });

  it("sums doubles exactly, so that a large one that is taken back leaves no trace", async () => {
    const rig = await started(table("x double") + view("select sum(x) x from t"));
    await rig.apply(
      "t",
      rowOf("a", { x: 1e30 }),
      ...["b", "c", "d"].map((id) => rowOf(id, { x: 0.1 })),
      rowOf("e", { x: 1e300 }),
    );
    await rig.apply("t", ["a", null], ["b", null]);
    expect([rig.rows("v"), await messagesOf(rig)]).toEqual([
      { "s:[]": { x: 0.2 } },
      [expect.stringContaining("beyond 1e290")],
    ]);
  });

  it("reckons with whole doubles as doubles in a Store of JSON", async () => {
    const rig = await started(
      table("x double") +
        view("select id, x from t") +
        view("select x * x square from v", "w") +
        view("select sum(x) total, max(x) * max(x) square from t", "u"),
      { traits: LIKE_EMBEDDED },
    );
    await rig.apply("t", ...["a", "b", "c"].map((id) => rowOf(id, { x: 5e18 })));
    await rig.apply("t", ["c", null]);
    expect([rig.rows("w")["s:a"], rig.rows("u")]).toEqual([
      { square: 5e18 * 5e18 },
      { "s:[]": { total: 1e19, square: 5e18 * 5e18 } },
    ]);
  });

  it("leaves nothing of its former self in a row when it is rebuilt", async () => {
    const sql = table("n int") + view("select sum(n) n from t");
    const rig = await started(sql);
    await rig.apply("t", rowOf("a", { n: 1 }));
    await rig.stop();
    await rig.command("rebuild", "v", sql);
    expect(Object.keys(JSON.parse(rig.json("t", "s:a")).__sql.gave)).toEqual(["v#3"]);
    await rig.command("rebuild", "v", sql.replace("from t", "from t where n > 1"));
    expect(rig.json("t", "s:a")).not.toContain("__sql");
  });

  it("finds its extremes among many values, short and long", async () => {
    const rig = await started(
      table("s varchar") + view("select min(s) low, max(s) high, count(distinct s) c from t"),
    );
    const values = Array.from(
      { length: 300 },
      (_, n) => `${(n * 7919) % 1000}`.padStart(3, "0") + (n % 50 ? "" : "\n".repeat(9000)),
    );
    await rig.apply("t", ...values.map((s, id) => rowOf(`${id}`, { s })));
    await rig.apply("t", ...values.flatMap((s, id) => (s < "100" || s > "900" ? [[`${id}`, null]] : [])));
    const left = values.filter((s) => !(s < "100" || s > "900")).sort();
    expect(rig.rows("v")).toEqual({ "s:[]": { low: left[0], high: left.at(-1), c: left.length } });
  });

  it("blocks by name at a group's limit, or when the Store refuses it, and loses nothing", async () => {
    const sql = table("g varchar, n int") + view("select g, max(n) n from t group by g");
    const rig = await started(sql, { settings: "max_group_bytes: 20" });
    rig.produce("t", ...[1, 2, 3, 4, 5, 6, 7].map((n) => rowOf(`${n}`, { g: "big", n })));
    await expect(rig.flush(3000)).rejects.toThrow("still waits");
    expect(await rig.blockers()).toEqual([
      expect.stringMatching(/view v, max\(n\) of the group "big": its 6 different values take over 20 bytes/),
    ]);

    rig.settings = "";
    rig.store.reject = (_, { path }) => (path === "shop/v" ? invalid("a validator says no") : undefined);
    await rig.restart(sql);
    await expect(rig.flush(3000)).rejects.toThrow("still waits");
    expect(await rig.blockers()).toEqual([expect.stringContaining("a validator says no")]);
    rig.store.reject = undefined;
    await rig.flush();
    expect([rig.rows("v"), await rig.letters()]).toEqual([{ "s:big": { g: "big", n: 7 } }, []]);
  });

  it.each(["count(*)", "count(distinct id)"])(
    "expires windows of %s, and drops what comes for them",
    async (aggregate) => {
      const rig = await started(`${table("at timestamp")}
      create materialized view v with (retentiontime = "1m") as select window_start s, ${aggregate} c from t group by tumble(at, interval 10 second);
      ${view("select sum(c) c from v", "w")}`);
      const at = rig.clock.nowMs();
      await rig.apply("t", rowOf("a", { at }), rowOf("b", { at }), rowOf("c", { at: at + 60_000 }));
      expect(
        Object.values(rig.rows("v"))
          .map(({ c }) => c)
          .sort(),
      ).toEqual([1, 2]);
      await rig.clock.advance(75_000);
      await rig.apply("t", ["a", null], rowOf("late", { at }));
      expect([Object.keys(rig.rows("v")), rig.rows("w")]).toEqual([
        ['s:["2030-01-01T00:01:00Z"]'],
        { "s:[]": { c: 3 } },
      ]);
      expect(rig.documents("v__state").size).toBe(aggregate === "count(*)" ? 0 : 1);
    },
  );
});

describe("a sink", () => {
  const sink = (query, options) => `create sink out as ${query} with (topicname = "out", ${options});`;
  const shown = (rig) => rig.events("out").map(({ key, value }) => `${key} ${value}`);

  it("emits the latest state by its injectors, and a null for a row that has gone", async () => {
    const rig = await started(
      table("g varchar, n decimal(6, 2), at timestamp(3)") +
        view("select g, sum(n) n, max(at) at, count(*) c from t group by g") +
        sink(
          "select g, n * 2, at, c from v where n > 0",
          'delay = "1h", watch = (`n*2`), injectors = (meta("key"), A.b, meta("timestamp"), meta("header").c)',
        ),
    );
    await rig.apply("t", rowOf("1", { g: "x", n: 1.25, at: 5000 }), rowOf("2", { n: 1 }));
    expect(shown(rig).sort()).toEqual(['[null] {"A":{"b":2.00}}', 'x {"A":{"b":2.50}}']);
    const { timestampMs, headers } = rig.events("out").find(({ key }) => String(key) === "x");
    expect([timestampMs, String(headers.c)]).toEqual([5000, "1"]);
    await rig.apply("t", rowOf("3", { g: "x", n: 0 }), rowOf("2", { n: -1 }));
    expect(shown(rig).sort()).toEqual(["[null] null", '[null] {"A":{"b":2.00}}', 'x {"A":{"b":2.50}}']);
  });

  it("quotes a header's text under the encoding json", async () => {
    const options = 'headerencoding = "json", injectors = (meta("header").id, meta("header").n)';
    const rig = await started(table("n int") + sink("select id, n from t", options));
    await rig.apply("t", rowOf("a", { n: 1 }));
    expect(rig.events("out").map(({ headers: { id, n } }) => `${id} ${n}`)).toEqual(['"a" 1']);
  });

  it("over a stream emits each event, in Java's encodings too", async () => {
    const rig = await started(`create source ev (k int, x double, at bigint) with (topicname = "ev");
      ${sink("select k, x, at from ev where k > 0", 'keyencoding = "int16be", valueencoding = "float32be", injectors = (meta("key"), meta("value"), meta("timestamp"))')}`);
    await rig.apply("ev", ...[258, 0, 258].map((k, at) => [null, { k, x: 1.5, at }]));
    const events = rig
      .events("out")
      .map(({ key, value, timestampMs }) => [key.toString("hex"), value.toString("hex"), timestampMs]);
    expect(events).toEqual([
      ["0102", "3fc00000", 0],
      ["0102", "3fc00000", 2],
    ]);
    expect(rig.documents("out__state").size).toBe(0);
  });
});
