/** `json`, `utf8.upper`, `utf8.lower` and `sink.v1`. A part of the prelude, whose locals it uses. */
export const HELPERS = String.raw`
local function kind_of(value)
  if type(value) ~= "table" then return type(value) end
  local metatable = getmetatable(value)
  if metatable then return metatable.kind or "table" end
  return value[1] == nil and "object" or "array"
end

local function new_array() return setmetatable({}, exports.newArray) end

-- Checks the argument count. It is entered as a host function, so that a tail call keeps the script's line.
local function helper(name, count, body)
  return host.wrap(function(...)
    local given = select("#", ...)
    if given ~= count then fail("%s takes %d argument%s, got %d", name, count, count == 1 and "" or "s", given) end
    return body(name, ...)
  end)
end

local function expect(name, what, value, kind)
  local found = kind_of(value)
  if found ~= kind then
    local article = (kind == "array" or kind == "object") and "an" or "a"
    local hint = kind == "array" and found == "object" and " (an empty array is json.array())" or ""
    fail("%s: %s must be %s %s, got %s%s", name, what, article, kind, found, hint)
  end
end

local function length_of(name, what, items)
  expect(name, what, items, "array")
  local count = 0
  for _ in raw_next, unfold(items) do count = count + 1 end
  for position = 1, count do
    if items[position] == nil then fail("%s: %s must be an array with no holes and no named keys", name, what) end
  end
  return count
end

local array, object = {}, {}

function array.append_all(name, target, source)
  -- An array that came in need not be loaded to be appended to.
  local length = getmetatable(target) == exports.lazyArray and #target or length_of(name, "target", target)
  if source ~= nil then move(source, 1, length_of(name, "source", source), length + 1, target) end
  return target
end

local function one_key(name, position, ...)
  local key = ...
  local kind = type(key)
  if select("#", ...) > 1 then fail("%s: key_fn must return one value, for item %d too", name, position) end
  if kind ~= "string" and kind ~= "boolean" and (kind ~= "number" or key ~= key) then
    local found = kind == "number" and "NaN" or kind_of(key)
    fail("%s: the key of item %d must be a string, number or boolean, got %s", name, position, found)
  end
  return key
end

-- Sink's deduplicate is native, and programs count on long lists. An item costs more than this, so every loop still ends.
local REFUND_PER_ITEM, ITEMS_PER_REFUND = 28, 256

function array.deduplicate(name, items, key_fn)
  local length = length_of(name, "items", items)
  expect(name, "key_fn", key_fn, "function")
  local unique, seen, count = new_array(), {}, 0
  for position = 1, length do
    local item = items[position]
    local key = one_key(name, position, key_fn(item))
    if not seen[key] then
      count = count + 1
      seen[key], unique[count] = true, item
    end
    if position % ITEMS_PER_REFUND == 0 then host.refund(REFUND_PER_ITEM * ITEMS_PER_REFUND) end
  end
  return unique
end

function array.keep_tail(name, items, n)
  local length = length_of(name, "items", items)
  if math_type(n) ~= "integer" or n < 0 then
    fail("%s: n must be a non-negative integer, got %s", name, type(n) == "number" and raw_tostring(n) or kind_of(n))
  end
  return move(items, n < length and length - n + 1 or 1, length, 1, new_array())
end

local function add_strings(name, what, items, union, seen)
  if items == nil then return end
  local count = #union
  for position = 1, length_of(name, what, items) do
    local item = items[position]
    if not seen[item] then
      if type(item) ~= "string" then
        fail("%s: item %d of %s must be a string, got %s", name, position, what, kind_of(item))
      end
      count = count + 1
      seen[item], union[count] = true, item
    end
  end
end

function array.union_strings(name, a, b)
  local union, seen = new_array(), {}
  add_strings(name, "the first array", a, union, seen)
  add_strings(name, "the second array", b, union, seen)
  return union
end

local function field_of(name, target, source, field, kind)
  expect(name, "target", target, "object")
  expect(name, "source", source, "object")
  expect(name, "field", field, "string")
  local value = source[field]
  if value ~= nil and kind_of(value) ~= kind then expect(name, "source." .. field, value, kind) end
  return value
end

function object.replace_nonempty_string(name, target, source, field)
  local value = field_of(name, target, source, field, "string")
  if value ~= nil and value ~= "" then target[field] = value end
end

function object.replace_nonempty_array(name, target, source, field)
  local value = field_of(name, target, source, field, "array")
  if value ~= nil and length_of(name, "source." .. field, value) > 0 then target[field] = value end
end

local function publish(prefix, library, counts)
  for name, count in raw_next, counts do library[name] = helper(prefix .. name, count, library[name]) end
  return library
end

local sink = { v1 = {
  array = publish("sink.v1.array.", array, { append_all = 2, deduplicate = 2, keep_tail = 2, union_strings = 2 }),
  object = publish("sink.v1.object.", object, { replace_nonempty_string = 3, replace_nonempty_array = 3 }),
  time = publish("sink.v1.time.", { now = host.now }, { now = 0 }),
} }

local json = publish("json.", {
  null = null,
  array = new_array,
  object = function() return setmetatable({}, exports.newObject) end,
  is_null = function(_, value) return value == null end,
}, { array = 0, object = 0, is_null = 1 })

local utf8_upper = helper("utf8.upper", 1, function(name, text)
  expect(name, "the argument", text, "string")
  return host.upper(text) or fail("%s: the argument is not UTF-8", name)
end)

local utf8_lower = helper("utf8.lower", 1, function(name, text)
  expect(name, "the argument", text, "string")
  return host.lower(text) or fail("%s: the argument is not UTF-8", name)
end)
`;
