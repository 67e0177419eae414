// A column of every type. Each is `[type, literal, BSON type, reading]`. The reading is SQL that makes a value of the
// column's type from the stored JSON, `v`, or from its text, `t`, where PostgreSQL's own way with JSON does not.

const BASE64 = "decode(t, 'base64')";
const HSTORE = "(select hstore(array_agg(key), array_agg(value)) from jsonb_each_text(t::jsonb))";
const many = (item, type) => `array(select ${item} from generate_series(1, 1500) n)::${type}`;

export const SMALL = {
  flag: ["boolean", "true", "bool"],
  small: ["smallint", "-32768", "int"],
  medium: ["integer", "2147483647", "int"],
  large: ["bigint", "9007199254740993", "long"],
  single: ["real", "0.1", "double"],
  double: ["double precision", "2", "double"],
  price: ["numeric(12, 2)", "-12.50", "decimal"],
  whole: ["numeric(10, 0)", "7", "decimal"],
  ratio: ["numeric", "0", "decimal"],
  cash: ["money", "1.25", "decimal", "t::numeric::money"],
  code: ["char(3)", "'ab'", "string"],
  name: ["varchar(20)", "'größe \"😀\"'", "string"],
  uid: ["uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", "string"],
  settings: ["json", `'{"a": [1]}'`, "string", "t::json"],
  markup: ["xml", "'<a>1</a>'", "string"],
  mood: ["mood", "'glad'", "string"],
  raw: ["bytea", "'\\x00ff'", "binData", BASE64],
  bit: ["bit(1)", "'1'", "bool", "t::boolean::int::bit"],
  bits: ["bit(8)", "'10000001'", "binData", `get_byte(${BASE64}, 0)::bit(8)`],
  day: ["date", "'1969-12-31'", "string"],
  clock: ["time(3)", "'01:02:03.004'", "string"],
  fine_clock: ["time", "'23:59:59.999999'", "string"],
  zoned_clock: ["timetz", "'01:02:03.5+00'", "string"],
  at: ["timestamp(3)", "'1969-12-31 23:59:59.999'", "date"],
  fine_at: ["timestamp", "'2026-01-02 03:04:05.678901'", "string"],
  zoned_at: ["timestamptz", "'2026-01-02 03:04:05.678901+02'", "string"],
  span: ["interval", "'02:03:04.000005'", "long", "t::bigint * interval '1 microsecond'"],
  host: ["inet", "'192.0.2.1'", "string"],
  network: ["cidr", "'192.0.2.0/24'", "string"],
  card: ["macaddr", "'08:00:2b:01:02:03'", "string"],
  range: ["int4range", "'[1,5)'", "string"],
  place: ["point", "'(1.5,2)'", "object", "point((v->>'x')::float8, (v->>'y')::float8)"],
  prices: ["numeric(5, 2)[]", "'{1.50,NULL}'", "array"],
  doubles: ["double precision[]", "'{1,2.5}'", "array"],
  moments: ["timestamptz[]", `'{"2026-01-02 03:04:05+00"}'`, "array"],
  nothing: ["integer[]", "'{}'", "array"],
};

/** These literals are long enough to be TOASTed, so an update that leaves them alone does not send them. */
export const TOASTED = {
  body: ["text", "repeat('long ', 2000)", "string"],
  photo: ["bytea", "decode(repeat('00ff', 5000), 'hex')", "binData", BASE64],
  tree: ["jsonb", "jsonb_build_object('a', repeat('x', 9000))", "string", "t::jsonb"],
  pairs: ["hstore", "hstore('a', repeat('x', 9000))", "string", HSTORE],
  numbers: ["integer[]", many("n", "integer[]"), "array"],
  longs: ["bigint[]", many("9007199254740993 + n", "bigint[]"), "array"],
  words: ["text[]", many("'w' || n", "text[]"), "array"],
  days: ["date[]", many("date '2026-01-01' + n", "date[]"), "array"],
  uids: ["uuid[]", many("md5(n::text)", "uuid[]"), "array"],
};

export const COLUMNS = { ...SMALL, ...TOASTED };

export const CREATE_TABLE = `
  create extension hstore;
  create type mood as enum ('sad', 'glad');
  create table things (id integer primary key, ${Object.entries(COLUMNS).map(([name, [type]]) => `"${name}" ${type}`)});
  ${Object.keys(TOASTED)
    .map((name) => `alter table things alter ${name} set storage external;`)
    .join("\n")}`;

export function insert(id, columns) {
  const names = Object.keys(columns).map((name) => `"${name}"`);
  return `insert into things (${["id", ...names]}) values (${[id, ...Object.values(columns).map((column) => column[1])]});`;
}

/**
 * SQL that prints each difference between the table and the documents, which are JSON texts. With `dropsNonFinite`, a
 * document must have null for NaN and the infinities.
 */
export function differences(documents, dropsNonFinite) {
  const checks = Object.entries(COLUMNS).map(([name, [type, , , reading]]) => {
    const read =
      reading ?? `(jsonb_populate_record(null::things, jsonb_build_object('${name}', v)))."${name}"`;
    const text = (value) => (type === "numeric" ? `trim_scale(${value})::text` : `(${value})::text`);
    const wanted = `case when ${dropsNonFinite} and "${name}"::text ~* '^(nan|-?infinity)$' then null else ${text(`"${name}"`)} end`;
    return `select id || ': ${name} is ' || coalesce(left(v::text, 60), 'missing')
      from things join stored using (id), lateral (select doc->'${name}' v, doc->>'${name}' t) field
      where v is null or (case when t is not null then ${text(read)} end) is distinct from (${wanted});`;
  });
  return `
    create temp table stored as select (doc->>'id')::integer id, doc from jsonb_array_elements($json$[${documents}]$json$) doc;
    select id || ': on one side only' from things full join stored using (id) where doc is null or things.id is null;
    ${checks.join("\n")}`;
}
