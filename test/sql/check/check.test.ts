import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { checkSql } from "../../../src/sql/check/check.js";
import { meaningOf } from "../../../src/sql/check/statements.js";
import { spellType } from "../../../src/sql/check/types.js";

const SOURCES = `
  create source t (id int, name varchar, total decimal(12, 2), x double, at timestamp(3), ok boolean, primary key (id))
  with (topicname = "t"); create source ev (n int) with (topicname = "ev");`;
const view = (query) => `create materialized view v as ${query}`;
const source = (columns, options = "") => `create source s (${columns}) with (topicname = "s"${options})`;
const sink = (options, query = "select id, name from t") =>
  `create sink s as ${query} with (topicname = "s", ${options})`;
const last = (statement) => checkSql(SOURCES + statement).statements.at(-1);

test.each([
  ["id + 1", "bigint"],
  ["id / 2", "decimal of scale 4"],
  ["total * 1.5", "decimal of scale 3"],
  ["total + x", "double"],
  ["greatest(id, '1.5')", "decimal of scale 1"],
  ["sum(id)", "integer of any size"],
  ["avg(total)", "decimal of scale 6"],
  ["round(avg(id), 1)", "decimal of scale 1"],
  ["max(ok)", "boolean"],
  ["coalesce(at, '2026-01-01')", "timestamp(3)"],
  ["date(at) + interval 1 day", "date"],
  ["null", "varchar"],
])("%s is a %s", (expression, type) => {
  expect(spellType(last(view(`select ${expression} as c from t`)).columns[0].type)).toBe(type);
});

test("columns are named in lower case, by their alias or else their expression", () => {
  const { columns } = last(
    view("select T.Name, SUM( total * 1.5 ), count(*) N from t group by 1 having n > 1"),
  );
  expect(columns.map(({ name }) => name)).toEqual(["name", "sum(total*1_5)", "n"]);
});

test.each([
  [view("select totl from t"), "totl", 'Did you mean "total"?'],
  [view("select id from evv"), "evv", 'Did you mean "ev"?'],
  [`${view("select id from w")}; create materialized view w as select id from t`, "w", "only those above it"],
  [view("select u.id from t"), "u", 'Did you mean "t"?'],
  [view("select lenght(name) from t"), "lenght", 'Did you mean "length"?'],
  [view("select now() from t"), "now", "when it was read"],
  [view("select abs(1, 2) from t"), "abs(1, 2)", "takes 1 value, not 2"],
  [view("select name + 1 from t"), "name", "Use cast("],
  [view("select id from t where name = 5"), "5", "beside a varchar"],
  [view("select id from t where name"), "name", "a condition"],
  [view("select id from t where at > '2026-02-30'"), "'2026-02-30'", "is no timestamp"],
  [view("select id from t where sum(id) > 1"), "sum", "is an aggregate"],
  [view("select sum(max(id)) from t"), "max", "not inside another"],
  [view("select name, count(*) from t group by id"), "name", "is not in `group by`"],
  [view("select id from t having id > 1"), "id > 1", "Use `where`"],
  [view("select id, name as id from t"), "id", "two columns named"],
  [view("select id as _id from t"), "_id", "not empty or _id"],
  [view("select id from t union all select name from t"), "name", "beside a bigint"],
  [view("select id from t union all select n, n from ev"), "select n, n from ev", "1 columns"],
  [view("select count(*) from t group by tumble(at, interval 1 month)"), "month", "no fixed length"],
  [
    view("select count(*) from t group by hop(at, interval 1 second, interval 1 hour)"),
    /^hop/,
    "at most 100 windows",
  ],
  [view(`select ${"abs(".repeat(50)}id${")".repeat(50)} from t`), /^abs/, "at most 40 levels"],
  [`${view("select id from t")} with (retentiontime = "1d")`, '"1d"', "expires windows"],
  ["create materialized view t as select id from t", "t", 'named "t" too'],
  [source("a varchr"), "varchr", 'Did you mean "varchar"?'],
  [source("a decimal(3, 4)"), "decimal", "its scale is at most"],
  [source("a int, primary key (b)"), "b", "has no column"],
  [source("a int", ', keyencodng = "json"'), "keyencodng", 'Did you mean "keyencoding"?'],
  [source("a int", ', valueencoding = "jsno"'), '"jsno"', 'Did you mean "json"?'],
  [source("a int", ", columnselectors = (a, b)"), "(a, b)", "one for each of 1 columns"],
  [source("a int", ', columnselectors = (meta("kye"))'), 'meta("kye")', 'Did you mean "key"?'],
  [source("amount int", ', ingestfilter = "amont > 1"'), "amont", 'Did you mean "amount"?'],
  [source("a int", ', retentiontime = "7d"'), '"7d"', "needs a primary key"],
  [source("a int", ', brokername = "mian"'), '"mian"', 'Did you mean "main"?'],
  ["create source s (a int) with ()", "s", "topicname is missing"],
  [sink('delay = "soon"'), '"soon"', "a duration"],
  [sink("watch = (nam)"), "nam", 'Did you mean "name"?'],
  [sink("injectors = (a, a.b)"), "(a, a.b)", "another field is there"],
  [sink('keyencoding = "int64be", injectors = (a, meta("key"))'), 'meta("key")', "cannot hold"],
  [sink('valueencoding = "avro"'), '"avro"', "of a sink cannot be avro"],
  [sink('delay = "1s"', "select count(*) from t"), "select count(*) from t", "no aggregate"],
])("%s is refused at %s", (statement, place, message) => {
  const text = SOURCES + statement;
  const { faults = [] } = checkSql(text, ["main"]);
  expect(faults.map((fault) => fault.message)).toEqual([expect.stringContaining(message)]);
  const found = text.slice(faults[0].at.start, faults[0].at.end);
  expect(found).toEqual(typeof place === "string" ? place : expect.stringMatching(place));
});

test("each statement shows its first fault, and one that reads a faulty statement shows none", () => {
  const text = `${SOURCES} ${view("select a, b from t")}; create sink s as select a from v with (); ${source("a x")}`;
  expect(
    checkSql(text.replace("source s", "source r")).faults.map(({ message }) => message.slice(0, 18)),
  ).toEqual(['t has no column "a', 'There is no type "']);
});

test("layout, case and settings leave a statement's meaning as it is, and nothing else does", () => {
  const meaning = (statement) => meaningOf(last(statement));
  const plain = meaning(view("select name, sum(total) from t where id > 1 group by name"));
  expect(meaning(view("SELECT t.Name, SUM ( total ) /* x */ FROM T WHERE (id>1) GROUP BY 1"))).toBe(plain);
  expect(meaning(view("select name, sum(total) from t where id > 2 group by name"))).not.toBe(plain);
  expect(meaning(sink('delay = "1s"'))).toBe(meaning(sink('emitafter = "1h30m", brokername = "main"')));
  expect(meaning(sink("injectors = (a, b)"))).not.toBe(meaning(sink("injectors = (a, c)")));
  expect(meaning(source("a tinyint"))).not.toBe(meaning(source("a int")));
});

test("the manual's example is valid", () => {
  const [, example] = /```sql\n([^]*?)```/.exec(readFileSync("docs/sql.md", "utf8"));
  expect(checkSql(example, ["main"]).statements.map(({ kind }) => kind)).toEqual(["source", "view", "sink"]);
});
