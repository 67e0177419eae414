import { expect, test } from "vitest";
import { checkSql } from "../../src/sql/check/check.js";
import { explain } from "../../src/sql/explain.js";
import { generate } from "../../src/sql/generate/generate.js";
import { LIBRARY } from "../../src/sql/generate/link.js";
import { planSql } from "../../src/sql/plan.js";

const PLACEMENT = {
  into: "sink://db/shop/{name}",
  idOf: () => 7,
  edition: 7,
  maxKeyBytes: 512,
  maxGroupBytes: 99,
};

function planOf(query) {
  const { statements } = checkSql(`
    create source t (k int, n int, x double, primary key (k)) with (topicname = "t");
    create source ev (k int, n int) with (topicname = "ev");
    create materialized view v as ${query}`);
  return planSql(statements, PLACEMENT);
}

test.each([
  ["select k from t", "rows"],
  ["select k, sum(n), count(*), round(avg(n), 1), avg(x) from t group by k", "groups"],
  ["select min(n), max(n) from ev", "groups"],
  ["select min(n) from t", "state"],
  ["select count(distinct n) from ev", "state"],
  ["select k from t group by k having count(*) > 1", "state"],
  ["select cast(sum(n) as tinyint) from t", "state"],
])("the input of `%s` sends to %s", (query, target) => {
  const { branches, statePath } = planOf(query).statements.get("v");
  expect([branches[0].target, statePath]).toEqual([
    target,
    target === "state" ? "sink://db/shop/v__state" : undefined,
  ]);
});

test("each select from a stream is a source of its own, and only what keeps a view must apply", () => {
  const generated = generate(
    planOf("select n from ev union all select n from t union all select sum(n) from ev"),
  );
  expect(generated.flatMap(({ sources }) => sources.map(({ name }) => name))).toEqual([
    "t",
    "ev.v.1",
    "ev.v.3",
  ]);
  const musts = generated.flatMap(({ programs }) => programs.filter(({ mustApply }) => mustApply));
  expect(musts.map(({ name }) => name)).toEqual(["sql.v.7.group3", "sql.v.7.row"]);
});

test("a program brings only the functions that it uses, and explain leaves them out", () => {
  const generated = generate(planOf("select k, count(*) as n from ev group by k")).at(-1);
  const [{ source }] = generated.programs;
  expect([source.includes("function read_integer"), source.includes("function date_format")]).toEqual([
    true,
    false,
  ]);
  expect(explain(generated, false)).toMatch(
    /collection +sink:\/\/db\/shop\/v\n[^]*for each group of ev, by k[^]*read_integer\(/,
  );
  expect([false, true].map((whole) => explain(generated, whole).includes("function read_integer"))).toEqual([
    false,
    true,
  ]);
});

test("each function of the library has its own name, and calls none that comes after it", () => {
  const names = LIBRARY.map(({ name }) => name);
  expect(new Set(names).size).toBe(names.length);
  const calledEarly = LIBRARY.flatMap(({ code }, index) =>
    names
      .slice(index + 1)
      .filter((later) => new RegExp(`(?<![\\w.:])${later}\\(`).test(code.replace(/--.*/g, ""))),
  );
  expect(calledEarly).toEqual([]);
});
