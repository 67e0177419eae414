import { describe, expect, test } from "vitest";
import { LUA_ENGINES } from "../../src/lua/limits.js";
import { openLua } from "./harness.js";

const ALIASES = "local array, object = sink.v1.array, sink.v1.object";
const incoming =
  '{"tags":["b","a","b"],"none":[],"text":"t","blank":"","n":1,"null":null,"rows":[{"id":1,"v":"a"},{"id":"1"},{"id":1.0,"v":"b"}]}';

// prettier-ignore
const RESULTS = [
  ["array.append_all({'x'}, i.tags)", '["x","b","a","b"]'],
  ["array.append_all(i.tags, i.tags)", '["b","a","b","b","a","b"]'],
  ["array.append_all(json.array(), nil)", "[]"],
  ["rawequal(array.append_all(i.none, {1}), i.none) and i.none", "[1]"],
  ["array.deduplicate(i.rows, function(row) return row.id end)", '[{"id":1,"v":"a"},{"id":"1"}]'],
  ["array.deduplicate({1, 2, 3}, function(n) return n > 1 end)", "[1,2]"],
  ["{array.deduplicate(i.tags, tostring), i.tags}", '[["b","a"],["b","a","b"]]'],
  ["array.deduplicate(i.none, tostring)", "[]"],
  ["{array.keep_tail(i.tags, 2), i.tags}", '[["a","b"],["b","a","b"]]'],
  ["array.keep_tail(i.tags, 0)", "[]"],
  ["array.keep_tail(i.tags, math.maxinteger)", '["b","a","b"]'],
  ["array.union_strings(i.tags, {'c', 'a'})", '["b","a","c"]'],
  ["array.union_strings(nil, nil)", "[]"],
  ["replaced(object.replace_nonempty_string, 'text')", '{"text":"t"}'],
  ["replaced(object.replace_nonempty_string, 'blank')", '{"blank":"old"}'],
  ["replaced(object.replace_nonempty_string, 'missing')", '{"missing":"old"}'],
  ["replaced(object.replace_nonempty_array, 'tags')", '{"tags":["b","a","b"]}'],
  ["replaced(object.replace_nonempty_array, 'none')", '{"none":"old"}'],
  ["replaced(object.replace_nonempty_array, 'missing')", '{"missing":"old"}'],
  ["{json.is_null(i.null), json.is_null(nil), json.is_null({}), i.null == json.null}", "[true,false,false,true]"],
  ["utf8.upper('straße é ǆ ᾳ ŉ 𐐨')", '"STRAßE É Ǆ ᾼ ŉ 𐐀"'],
  ["utf8.upper('abc')", '"ABC"'],
  ["{tostring({}), tostring(type), tostring(json.null), tostring(1.5)}", '["table","function","null","1.5"]'],
  ["{pcall(error, 'x', 0)}", '[false,"x"]'],
  ["{xpcall(error, string.upper, 'x', 0)}", '[false,"X"]'],
  ["{xpcall(math.max, error, 1, 2)}", "[true,2]"],
  ["(('a b'):gsub('%s', '-'))", '"a-b"'],
];

// prettier-ignore
const MISUSES = [
  ["array.append_all(i.tags)", "append_all takes 2 arguments, got 1"],
  ["array.append_all({}, i.tags)", "target must be an array, got object (an empty array is json.array())"],
  ["array.append_all(i.tags, i.null)", "source must be an array, got null"],
  ["array.append_all(i.tags, {1, nil, 3})", "source must be an array with no holes"],
  ["array.deduplicate(i.tags, 'id')", "key_fn must be a function, got string"],
  ["array.deduplicate(i.rows, function(row) return row.v end)", "the key of item 2 must be a string, number or boolean, got nil"],
  ["array.deduplicate(i.rows, function() return 1, 2 end)", "key_fn must return one value"],
  ["array.deduplicate(i.rows, function() return 0 / 0 end)", "got NaN"],
  ["array.deduplicate(i.rows, function() error('mine') end)", "mine"],
  ["array.keep_tail(nil, 1)", "items must be an array, got nil"],
  ["array.keep_tail(i.tags, -1)", "non-negative integer, got -1"],
  ["array.keep_tail(i.tags, 1.5)", "non-negative integer, got 1.5"],
  ["array.union_strings(i.tags, {'a', 1})", "item 2 of the second array must be a string, got number"],
  ["array.union_strings(i.tags, nil, nil)", "takes 2 arguments, got 3"],
  ["object.replace_nonempty_string({}, i, 'n')", "source.n must be a string, got number"],
  ["object.replace_nonempty_string({}, i, 'null')", "source.null must be a string, got null"],
  ["object.replace_nonempty_string(i.tags, i, 'text')", "target must be an object, got array"],
  ["object.replace_nonempty_array({}, i, 'text')", "source.text must be an array, got string"],
  ["object.replace_nonempty_array({}, i, 1)", "field must be a string"],
  ["sink.v1.time.now(1)", "now takes 0 arguments, got 1"],
  ["json.array(1)", "json.array takes 0 arguments"],
  ["json.is_null()", "json.is_null takes 1 argument, got 0"],
  ["utf8.upper(1)", "must be a string"],
  ["utf8.upper('\\xff')", "not UTF-8"],
];

describe.each(LUA_ENGINES)("helpers on %s", async (engine) => {
  const { run } = await openLua(engine);
  const replaced =
    "local function replaced(f, field) local t = {[field] = 'old'} f(t, i, field) return t end";

  test.each(RESULTS)("%s", async (expression, result) => {
    expect(await run(`${ALIASES} ${replaced} return {r = ${expression}}`, { incoming })).toBe(
      `{"r":${result}}`,
    );
  });

  test.each(MISUSES)("raises on %s", async (expression, message) => {
    const outcome = await run(`${ALIASES}\n\nreturn ${expression}`, { incoming });
    expect(outcome).toContain('INVALID_ARGUMENT: Lua program "p" failed at line 3: ');
    expect(outcome).toContain(message);
  });
});
