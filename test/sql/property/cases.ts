// A case is a table and a stream with a history of records, and some views over them and over each other. Each view has
// one text for Sluice and one for MySQL. They are the same but for windows, which MySQL lacks.

import { Dice, KINDS, Terms } from "./terms.js";

export const COLUMNS = [
  ["g", "text", "varchar"],
  ["s", "text", "varchar"],
  ["h", "int", "int"],
  ["a", "int", "int"],
  ["b", "big", "bigint"],
  ["d", "decimal", "decimal(12, 2)"],
  ["w", "wide", "decimal(30, 8)"],
  ["x", "double", "double"],
  ["ts", "time", "timestamp(3)"],
  ["f", "boolean", "boolean"],
].map(([sql, kind, type]) => ({ sql, kind, type }));

const KEYS = [["h"], ["g"], ["g", "h"], ["ts"], ["d", "f"], ["b"]];
const SUMMED = {
  int: "int",
  big: "wide",
  decimal: "decimal",
  wide: "wide",
  double: "double",
  boolean: "int",
};

/** `topics` names the table's and the stream's. */
export function caseOf(seed, topics = { t: "t", ev: "ev" }, records = 40) {
  const dice = new Dice(seed);
  const key = dice.pick(KEYS);
  const declared = COLUMNS.map(({ sql, type }) => `${sql} ${type}`).join(", ");
  const sources = [
    `create source t (${declared}, primary key (${key.join(", ")})) with (topicname = "${topics.t}", keyencoding = "json")`,
    `create source ev (${declared}) with (topicname = "${topics.ev}")`,
  ];
  const relations = ["t", "t", "t", "ev"].map((name) => ({ name, columns: COLUMNS }));
  const views = dice.several(3, 5, (index) => {
    const view = viewOf(dice, `v${index}`, relations);
    const columns = view.columns.filter(({ isFinal }) => !isFinal);
    if (columns.length > 0) relations.push({ name: view.name, columns });
    return view;
  });
  return { seed, dice, sources, views, ...historyOf(dice, key, records) };
}

function historyOf(dice, key, records) {
  const rowOf = () =>
    Object.fromEntries(
      COLUMNS.map(({ sql, kind }) => [
        sql,
        dice.chance(0.15) && !key.includes(sql) ? null : dice.value(kind),
      ]),
    );
  const json = (row, names) => {
    const members = COLUMNS.filter(({ sql }) => names.includes(sql)).flatMap(({ sql, kind }) => {
      const value = row[sql];
      if (value === null && dice.chance(0.5)) return [];
      return `"${sql}":${kind === "text" || kind === "time" ? JSON.stringify(value) : value}`;
    });
    return `{${members.join(",")}}`;
  };
  const all = COLUMNS.map(({ sql }) => sql);
  const table = new Map();
  const events = [];
  const history = dice.several(dice.chance(0.05) ? 0 : records / 2, records, () => {
    const row = rowOf();
    if (dice.chance(0.25)) {
      events.push(row);
      return { topic: "ev", key: String(events.length), value: json(row, all) };
    }
    const old = table.size > 0 && dice.chance(0.55) ? dice.pick([...table.values()]) : undefined;
    const changed = dice.pick(all);
    for (const name of old ? all : [])
      if (key.includes(name) || (name !== changed && changed < "h")) row[name] = old[name];
    const record = { topic: "t", key: json(row, key) };
    if (dice.chance(old ? 0.35 : 0.05)) table.delete(record.key);
    else table.set(record.key, row);
    return { ...record, value: table.has(record.key) ? json(row, all) : null };
  });
  return { history, rows: { t: [...table.values()], ev: events } };
}

function viewOf(dice, name, relations) {
  const first = selectOf(dice, dice.pick(relations));
  const isUnion = dice.chance(0.2) && !first.columns.some(({ isFinal }) => isFinal);
  const kinds = first.columns.map(({ kind }) => kind);
  const others = isUnion ? dice.several(1, 2, () => selectOf(dice, dice.pick(relations), kinds)) : [];
  const joined = (dialect) => [first, ...others].map((select) => select[dialect]).join(" union all ");
  return { name, columns: first.columns, sluice: joined("sluice"), mysql: joined("mysql") };
}

/** With `kinds`, its columns are of those. */
function selectOf(dice, relation, kinds) {
  const rows = new Terms(dice, relation.columns);
  const where = dice.chance(0.4) ? ` where ${rows.of("boolean")}` : "";
  const grouping = dice.chance(0.65) ? groupingOf(dice, rows, relation) : undefined;
  const terms = grouping?.terms ?? rows;
  const own = grouping && !kinds ? grouping.terms.columns : [];
  const made = (kinds ?? dice.several(own.length > 0 ? 0 : 1, 3, () => dice.pick(KINDS))).map((kind) => ({
    kind,
    sql: terms.of(kind),
  }));
  const items = [...own, ...made, ...(kinds || !dice.chance(0.3) ? [] : [finalOf(dice, rows, grouping)])];
  const list = items.map(({ sql }, index) => `${sql} as c${index}`).join(", ");
  // Without an aggregate or a key among its columns, only `having` makes it a group.
  const having = grouping && (kinds || dice.chance(0.3)) ? ` having ${grouping.having()}` : "";
  const text = (from, by) =>
    `select ${list} from ${from}${where}${by?.length ? ` group by ${by.join(", ")}` : ""}${having}`;
  return {
    columns: items.map(({ kind, isFinal }, index) => ({ sql: `c${index}`, kind, isFinal })),
    sluice: text(relation.name, grouping?.by.sluice),
    mysql: text(grouping?.from ?? relation.name, grouping?.by.mysql),
  };
}

/** A quotient. MySQL would carry more digits than it shows into a view that read it. */
function finalOf(dice, rows, grouping) {
  const kind = dice.pick(["int", "big", "decimal", "wide", "double"]);
  const sql = grouping
    ? `avg(${rows.leaf(kind)})`
    : `${rows.leaf(kind)} / ${rows.leaf(kind === "double" ? kind : "int")}`;
  return { sql, kind: kind === "double" ? kind : "wide", isFinal: true };
}

function groupingOf(dice, rows, relation) {
  const keys = dice.several(0, 2, () => {
    const { sql, kind } = dice.pick(relation.columns);
    return { kind, sql: dice.chance(0.75) ? sql : `coalesce(nullif(${sql}, ${sql}), ${rows.of(kind)})` };
  });
  const aggregates = dice.several(1, 3, () => {
    const kind = dice.pick(KINDS);
    const name = dice.pick(["count", "sum", "sum", "min", "max", "distinct", "*"]);
    if (name === "*" || (name === "sum" && !SUMMED[kind])) return { kind: "int", sql: "count(*)" };
    if (name === "count" || name === "distinct")
      return { kind: "int", sql: `count(${name === "distinct" ? "distinct " : ""}${rows.of(kind)})` };
    // A sum of big integers is exact past 64 bits. With places, it is of one kind in every select of a union.
    if (name === "sum" && kind === "big")
      return { kind: "wide", sql: `(sum(${rows.of(kind)}) + 0.00000000)` };
    return { kind: name === "sum" ? SUMMED[kind] : kind, sql: `${name}(${rows.of(kind)})` };
  });
  const by = keys.map(({ sql }) => sql);
  const window = dice.chance(0.25) && windowOf(dice, relation);
  const bounds = window ? ["window_start", "window_end"].map((sql) => ({ sql, kind: "time" })) : [];
  return {
    terms: new Terms(dice, [...keys, ...bounds, ...aggregates]),
    having: () =>
      `count(*) > 0 and ${new Terms(dice, aggregates).of("boolean", 1)} or count(*) = ${dice.between(0, 2)}`,
    from: window ? window.from : undefined,
    by: window
      ? { sluice: [...by, window.sql], mysql: [...by, "window_start", "window_end"] }
      : { sluice: by, mysql: by },
  };
}

function windowOf(dice, { name, columns }) {
  const times = columns.filter(({ kind }) => kind === "time");
  if (times.length === 0) return undefined;
  const time = dice.pick(times).sql;
  const slide = dice.pick([20, 60, 86_400]);
  const size = dice.pick([slide, slide, 2.5 * slide, 3 * slide]);
  const start = `from_unixtime((floor(unix_timestamp(${time})) div ${slide} - back) * ${slide})`;
  const end = `${start} + interval ${size} second`;
  return {
    sql:
      size === slide
        ? `tumble(${time}, interval ${size} second)`
        : `hop(${time}, interval ${slide} second, interval ${size} second)`,
    from: `(select ${name}.*, ${start} as window_start, ${end} as window_end
      from ${name} join steps on if(${time} is null, back = 0, ${time} < ${end})) as windowed`,
  };
}
