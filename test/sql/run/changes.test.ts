import { expect, test } from "vitest";
import { Switchboard } from "../../../src/actors/topics/switchboard.js";
import { parseAddress } from "../../../src/model/address.js";
import { documentFromJson } from "../../../src/model/codec/json-reader.js";
import { unavailable } from "../../../src/model/failure.js";
import { listStatements } from "../../../src/service/sql.js";
import { SqlRig } from "../rig.js";

const TABLE = 'create source t (id int, n int, primary key (id)) with (topicname = "t");\n';
const SUMS = "create materialized view v as select id % 2 as odd, sum(n) as n from t group by odd;\n";
const COUNTS = "create materialized view v as select count(*) as n from t;\n";
const OVER = "create materialized view w as select max(n) as n from v;\n";
const SINK = 'create sink out as select n from v with (topicname = "out");\n';
const rows = (from, count, n) =>
  Array.from({ length: count }, (_, index) => [`${from + index}`, { id: from + index, n }]);
const sums = (even, odd) => ({ "i:0": { odd: 0, n: even }, "i:1": { odd: 1, n: odd } });

async function withRows(sql, count, options) {
  const rig = new SqlRig(options);
  await rig.start(sql);
  await rig.apply("t", ...rows(0, count, 1));
  return rig;
}

test("a fill shows its progress, and goes on after a kill while rows change", async () => {
  const rig = await withRows(TABLE, 1300);
  const filler = await rig.restart(TABLE + SUMS);
  const progress = () => listStatements(filler.services).statements[1];
  expect(await rig.clock.runUntil(() => progress().rows_filled > 0, 60_000)).toBe(true);
  expect(progress()).toMatchObject({ name: "v", state: "filling", rows_filled: 1000 });
  filler.kill();
  rig.produce("t", ...rows(0, 2, 5), ...rows(998, 2, 5), ["997", null]);
  await rig.start(TABLE + SUMS);
  await rig.flush();
  expect(rig.rows("v")).toEqual(sums(658, 657));
  expect(listStatements(rig.services).statements.map(({ state }) => state)).toEqual(["live", "live"]);
});

test("a process with the old file keeps a view that another has added", async () => {
  const rig = await withRows(TABLE, 10, { shared: true });
  const [old] = rig.processes;
  const adder = await rig.start(TABLE + SUMS);
  rig.produce("t", ...rows(0, 10, 2));
  await rig.flush();
  await adder.stop();
  await rig.apply("t", ...rows(8, 4, 3), ["0", null]);
  expect([rig.rows("v"), await rig.letters()]).toEqual([sums(12, 14), []]);
  expect(listStatements(old.services).statements[1]).toMatchObject({ name: "v", state: "left" });
});

test("a process that cannot read the catalog applies nothing, since it may lack a view", async () => {
  const rig = await withRows(TABLE, 0, { shared: true });
  const { rows: stored } = rig.store;
  const get = stored.get.bind(stored);
  stored.get = async (table, keys) => (table === "sql" ? unavailable("no answer") : get(table, keys));
  await rig.clock.advance(6000);
  rig.produce("t", ...rows(0, 1, 1));
  await rig.clock.advance(1000);
  expect([rig.rows("t"), await rig.blockers()]).toEqual([
    {},
    [expect.stringContaining("cannot read the SQL catalog")],
  ]);
  stored.get = get;
  await rig.flush();
  expect(rig.documents("t").size).toBe(1);
});

test("a changed view is refused until it is rebuilt, with what reads it, and its sink hears of both", async () => {
  const rig = await withRows(TABLE + SUMS + OVER + SINK, 5);
  await rig.restart(`-- Only its layout differs.\n${TABLE}${SUMS.toUpperCase()}${OVER}${SINK}`);
  rig.produce("t", ...rows(5, 2, 1));
  const changed = TABLE + COUNTS + OVER + SINK;
  await expect(rig.restart(changed)).rejects.toThrow(
    /^test\.sql:2:26: v has changed.* sluice sql rebuild v --config FILE\n.*\n +\^$/,
  );
  expect(await rig.command("rebuild", "v", changed)).toMatchObject({ removed: ["v", "w", "out"] });
  const total = { "s:[]": { n: 7 } };
  expect([rig.rows("v"), rig.rows("w"), rig.lastEvents("out")]).toEqual([total, total, { "[]": '{"n":7}' }]);
  await rig.start(changed);
  await rig.apply("t", ["0", null]);
  expect([rig.rows("v"), await rig.letters()]).toEqual([{ "s:[]": { n: 6 } }, []]);
});

test.each([
  ["source", "t"],
  ["feed", "out"],
])("a rebuild changes nothing while the %s %s is paused", async (kind, name) => {
  const sql = TABLE + SUMS + OVER + SINK;
  const rig = await withRows(sql, 4);
  const paused = new Switchboard("db", rig.store.rows, rig.environment).add(kind, name).pause(1);
  await rig.clock.runUntil(() => false, 100);
  expect(await paused).toMatchObject({ paused_at_ms: 1 });
  await rig.stop();
  await expect(rig.command("rebuild", "v", sql)).rejects.toThrow(`sluice ${kind} resume ${name}`);
  await rig.start(sql);
  expect(rig.rows("v")).toEqual(sums(2, 2));
});

test("a rebuilt source, and a view that is added to a stream, read the topic from its start", async () => {
  const rig = await withRows(TABLE + SUMS, 4, { shared: true });
  await rig.stop();
  const stream = TABLE.replace(", primary key (id)", "") + SUMS;
  await rig.command("rebuild", "t", stream);
  await rig.start(stream + COUNTS.replace(" v ", " w "));
  await rig.apply("t", ...rows(0, 1, 1));
  expect([rig.rows("t"), rig.rows("v"), rig.rows("w")]).toEqual([{}, sums(3, 2), { "s:[]": { n: 5 } }]);
});

test("a deleted view stays right until it is dropped, and its name is then free", async () => {
  const rig = await withRows(TABLE + SUMS + OVER, 4);
  await rig.restart(TABLE);
  expect(rig.logged.map(({ message }) => message)).toContainEqual(
    expect.stringContaining("sluice sql drop w"),
  );
  await rig.apply("t", ["0", null]);
  expect(rig.rows("v")).toEqual(sums(1, 2));
  await rig.stop();
  await expect(rig.command("drop", "t", TABLE)).rejects.toThrow("t is still in test.sql");
  await expect(rig.command("drop", "v", TABLE)).rejects.toThrow("First run: sluice sql drop w");
  await expect(rig.command("drop", "vv", TABLE)).rejects.toThrow('Did you mean "v"?');
  for (const name of ["w", "v"]) await rig.command("drop", name, TABLE);
  expect(["v", "w", "w__state"].map((name) => rig.documents(name).size)).toEqual([0, 0, 0]);
  await rig.start(TABLE + COUNTS);
  await rig.apply("t", ["1", null]);
  expect(rig.rows("v")).toEqual({ "s:[]": { n: 2 } });
});

test("a new statement does not take a collection that holds documents", async () => {
  const rig = new SqlRig();
  rig.store.outsideReplace(
    parseAddress("sink://db/shop/v/s:mine"),
    documentFromJson('{"_id":"mine"}', "bson"),
  );
  await expect(rig.start(TABLE + SUMS)).rejects.toThrow(
    "sink://db/shop/v holds documents that v did not make",
  );
});

test("a sink that is put back emits what changed while it was out of the file", async () => {
  const sink = SINK.replace("from v", "from t");
  const rig = await withRows(TABLE + sink, 1);
  await rig.restart(TABLE);
  await rig.apply("t", ...rows(0, 2, 5));
  expect(rig.lastEvents("out")).toEqual({ 0: '{"n":1}' });
  await rig.restart(TABLE + sink);
  await rig.flush();
  expect(rig.lastEvents("out")).toEqual({ 0: '{"n":5}', 1: '{"n":5}' });
});
