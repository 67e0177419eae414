import fc from "fast-check";

/** Few names and values, so that programs and documents keep meeting. */
const name = fc.constantFrom("a", "b", "n", "o", "l");
const smallInteger = fc.integer({ min: -3, max: 9 }).map(String);

function documentsOf(scalar: fc.Arbitrary<string>) {
  const objectOf = (value: fc.Arbitrary<string>) =>
    fc
      .uniqueArray(fc.tuple(name, value), { selector: ([key]) => key, maxLength: 4 })
      .map((fields) => fields.map(([key, text]) => `"${key}":${text}`));
  const flat = objectOf(scalar).map((fields) => `{${fields.join()}}`);
  const list = fc.array(fc.oneof(scalar, scalar, flat), { maxLength: 5 }).map((items) => `[${items.join()}]`);
  const pad = fc.constantFrom('"p":0', `"p":"${"x".repeat(50)}"`);
  return fc
    .tuple(pad, smallInteger, fc.oneof(scalar, smallInteger), flat, list, fc.oneof(scalar, flat, list))
    .chain(([p, n, b, o, l, a]) =>
      fc.shuffledSubarray([p, `"n":${n}`, `"b":${b}`, `"o":${o}`, `"l":${l}`, `"a":${a}`], { minLength: 5 }),
    )
    .map((fields) => `{${fields.join()}}`);
}

const COMMON = ["1.5", "2.0", "2147483646", "true", "null", '"x"', '"é"', '"2020-01-02T03:04:05Z"'];

export const documents = {
  json: documentsOf(
    fc.oneof(smallInteger, fc.constantFrom(...COMMON, "1.10", "1.1", "1e3", "-0", "12345678901234567890123")),
  ),
  bson: documentsOf(
    fc.oneof(
      smallInteger,
      fc.constantFrom(
        ...COMMON,
        '{"$numberLong":"3"}',
        '{"$date":"2020-01-02T03:04:05Z"}',
        '{"$oid":"0123456789abcdef01234567"}',
      ),
    ),
  ),
};

const place = fc.constantFrom(
  "c.a",
  "c.b",
  "c.n",
  "c.z",
  "c.o.a",
  "c.o.n",
  "c.o.o",
  "c.l[1]",
  "c.l[#c.l + 1]",
);
const value = fc.oneof(
  smallInteger,
  fc.constantFrom("c.a", "c.b", "c.o", "c.l", "c.l[#c.l]", "i.a", "i.b", "i.o", "i.l", "i.l[2]", "i"),
  fc.constantFrom(
    "0.5",
    "1000.0",
    "'x'",
    "false",
    "json.null",
    "{}",
    "json.array()",
    "{n = c.n, a = 1}",
    "{1, 2.0}",
  ),
  fc.constantFrom(
    "sink.v1.time.now()",
    "'2020-01-02T03:04:05Z'",
    "#c.l",
    "(next(c.o))",
    "type(c.a)",
    "math.type(c.n or 0)",
  ),
);

/** Changes that can be patched in place, and those that only just cannot. */
const counting = fc.oneof(
  fc.constantFrom(
    "c.n = (c.n or 0) + (i.n or 1)",
    "c.o.n = 2",
    "c.k = c.a == 'x'",
    "local _ = c.a, c.b, c.o.a, c.l[1]",
  ),
  fc
    .tuple(
      fc.constantFrom("c.n", "c.b", "c.o.a"),
      fc.constantFrom("+ 1", "- 2", "* 1.0", "// 1", "+ 2147483640", "- 2147483640"),
    )
    .map(([field, change]) => `if type(${field}) == 'number' then ${field} = ${field} ${change} end`),
);

const statement = fc.oneof(
  { weight: 4, arbitrary: counting },
  {
    weight: 3,
    arbitrary: fc
      .tuple(place, value)
      .map(([to, from]) => `${to} = ${from}`.replace(/^c\.l\[1\] = (.*)/, "c.l[1] = $1 or 0")),
  },
  fc.constantFrom(
    "c.a = nil",
    "c.n = nil",
    "c.o.a = nil",
    "c.a, c.b = c.b, c.a",
    "c = {n = c.n, o = c.o, l = c.l, b = c.b}",
    "error('no')",
  ),
  fc.constantFrom(
    "table.remove(c.l)",
    "if #c.l > 0 then table.remove(c.l, 1) end",
    "table.insert(c.l, 1, i.n or 0)",
    "for key in pairs(c.o) do c.o[key] = nil end",
    "c.keys = '' for key in pairs(c) do c.keys = c.keys .. key end",
    "c.l = sink.v1.array.keep_tail(sink.v1.array.append_all(c.l, i.l), 3)",
    "c.l = sink.v1.array.deduplicate(c.l, type)",
    "if type(c.a) == 'table' and not json.is_null(c.a) then c.a.b = 1 end",
    "c.s = string.format('%d %s', #c.l, type(c.b)):gsub('%s', '_'):upper()",
  ),
);

const PREPARE = "c = c or {} c.o = c.o or {} c.l = c.l or json.array()";
const bodyOf = (from: fc.Arbitrary<string>) =>
  fc
    .array(from, { minLength: 1, maxLength: 3 })
    .map((statements) => `${PREPARE}\n${statements.join("\n")}\nreturn c`);

/** A few programs, run in any order, as on a hot document. */
export const bodies = fc
  .array(fc.oneof(bodyOf(statement), bodyOf(counting)), { minLength: 1, maxLength: 4 })
  .chain((programs) => fc.array(fc.constantFrom(...programs), { minLength: 2, maxLength: 10, size: "max" }));
