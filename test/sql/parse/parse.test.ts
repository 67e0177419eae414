import { expect, test } from "vitest";
import { describeFault, SqlFault } from "../../../src/sql/fault.js";
import { parseStatements } from "../../../src/sql/parse/parse.js";

/** A term with its brackets spelt out. */
function shape(term) {
  if (term.kind === "operator") return `(${term.operator} ${term.operands.map(shape).join(" ")})`;
  if (term.kind === "call") return `${term.name.text}[${term.operands.map(shape).join(" ")}]`;
  return term.digits ?? term.name?.text ?? JSON.stringify(term.value);
}

const viewOf = (query) => parseStatements(`create materialized view v as ${query}`);

test.each([
  ["a + b * -c - 1", "(- (+ a (* b (negate c))) 1)"],
  ["not a = 1 or b and c", "(or (not (= a 1)) (and b c))"],
  ["a not between 1 and 2 and b is not null", "(and (not (between a 1 2)) (not (is null b)))"],
  ["a != -1.5e3", "(<> a -1.5e3)"],
  ["a mod 2 in (1, mod(b, 3))", "(in (% a 2) 1 mod[b 3])"],
  [`'it''s \\n' like "a\\%"`, `(like "it's \\n" "a\\\\%")`],
  ["trim(leading 'x' from `Order`)", 'ltrim[order "x"]'],
  ["substring(notes from 2 for 3)", "substring[notes 2 3]"],
  ["selection /* a */ + -- b\n android", "(+ selection android)"],
])("%s is read as %s", (written, expected) => {
  expect(shape(viewOf(`select ${written} from t`)[0].selects[0].items[0].term)).toBe(expected);
});

test("case, `use`, CRLF and a missing last semicolon make no difference", () => {
  const text =
    'USE shop;\r\n;CREATE Source T (A int) WITH (TopicName = "t"); -- x\r\ncreate sink S with () as (select a from T)';
  expect(parseStatements(text)).toMatchObject([
    { kind: "source", name: { text: "t" }, options: [{ name: { text: "topicname" } }] },
    { kind: "sink", name: { text: "s" }, selects: [{ from: { text: "t" } }] },
  ]);
  expect(parseStatements("-- nothing")).toEqual([]);
});

test("a selector keeps its case, and `properties` is read", () => {
  const [{ options }] = parseStatements(
    'create source t (a int) with (columnselectors = (Rooms[0].name, meta("Key"), meta("header").h["a b"]), properties = ("a" = "b"))',
  );
  expect(options.map(({ value }) => value)).toMatchObject([
    {
      selectors: [
        { meta: null, path: ["Rooms", 0, "name"] },
        { meta: "key", path: [] },
        { path: ["h", "a b"] },
      ],
    },
    { kind: "properties" },
  ]);
});

test.each([
  ["select a from t join u on 1", "join", "A join is not supported"],
  ["select a from t x left join u", "left", "A join is not supported"],
  ["select a from t, u", ",", "A join is not supported"],
  ["select a from (select a from t) x", "(select", "A subquery is not supported"],
  ["select a from t where a in (select a from t)", "(select", "A subquery is not supported"],
  ["select (select 1) from t", "(select", "A subquery is not supported"],
  ["select a from t order by a", "order by", "Sort when you query it"],
  ["select a from t group by a limit 3", "limit", "`limit` is not supported"],
  ["select a from t union select a from t", "union", "only as `union all`"],
  ["select sum(a) over () from t", "over", "tumble()"],
  ["select a || b from t", "||", "concat()"],
  ["selct a from t", "selct", 'Did you mean "select"?'],
  ["select a form t", "form", 'Did you mean "from"?'],
  ["select a from t wher a > 1", "wher", 'Did you mean "where"?'],
  ["select a, from t", "from", "Expected"],
  ["select order from t", "order", "it needs backticks"],
  ["select a from t where a = 'x", "'", "never closed"],
  ["select a from t /* x", "/*", "never closed"],
  ["select a from t create sink s", "create", "with a semicolon"],
  ["select a from t; drop source t", "drop", "sluice sql drop NAME"],
  ["select a from t; create table u (a int)", "table", "with a primary key is a table"],
])("%s is refused at %s", (query, place, message) => {
  const fault = viewOf(query);
  expect(fault).toBeInstanceOf(SqlFault);
  expect(fault.message).toContain(message);
  expect(`create materialized view v as ${query}`.slice(fault.at.start, fault.at.end)).toBe(place);
});

test("brackets without end are a fault, and no crash", () => {
  expect(viewOf(`select ${"(".repeat(20_000)}`)).toBeInstanceOf(SqlFault);
});

test("a fault shows its line and column, and a caret under its characters", () => {
  const text = "-- one\r\n\tselect '😀', totl\r\nfrom t";
  const start = text.indexOf("totl");
  expect(describeFault(new SqlFault({ start, end: start + 4 }, "No."), "a.sql", text).split("\n")).toEqual([
    "a.sql:2:14: No.",
    "   select '😀', totl",
    "               ^^^^",
  ]);
});
