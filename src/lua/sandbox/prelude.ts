import { LIBRARY } from "../library/library.js";
import { CONTEXT } from "./context.js";
import { HELPERS } from "./helpers.js";

/** The name that every program and expression is compiled under. */
export const SCRIPT = "script";
export const PRELUDE_NAME = "prelude";

const TABLES = String.raw`
local host = ...
local error, getmetatable, setmetatable, type, select = error, getmetatable, setmetatable, type, select
local raw_next, raw_get, raw_len, raw_tostring, raw_xpcall = next, rawget, rawlen, tostring, xpcall
local find, format, move, sort, math_type = string.find, string.format, table.move, table.sort, math.type
local getinfo = debug.getinfo
-- The globals, as scripts see them.
local environment

local function fail(...) error(format(...), 0) end

-- Scripts have no way to a metatable, so one can say what a table is.
local function lazy(kind)
  return { kind = kind, unfold = host.unfold, __index = host.index, __newindex = host.newindex, __len = host.len }
end
local exports = {
  lazyObject = lazy("object"), lazyArray = lazy("array"),
  wholeObject = { kind = "object" }, wholeArray = { kind = "array" },
  newObject = { kind = "object" }, newArray = { kind = "array" },
  nullMetatable = { kind = "null", __newindex = function() fail("json.null cannot be changed") end },
}
local null = setmetatable({}, exports.nullMetatable)
exports.null = null

-- Fills a table that fetches its fields on use, before anything looks at it raw.
local function unfold(t, caller)
  if type(t) ~= "table" then fail("bad argument #1 to '%s' (table expected, got %s)", caller, type(t)) end
  local metatable = getmetatable(t)
  if metatable and metatable.unfold then metatable.unfold(t) end
  return t
end
`;

const ITERATION = String.raw`
local RANKS = { number = 1, string = 2, boolean = 3 }

local function before(a, b)
  local rank_a, rank_b = RANKS[type(a)] or 4, RANKS[type(b)] or 4
  if rank_a ~= rank_b then return rank_a < rank_b end
  if rank_a == 3 then return b and not a end
  return rank_a < 3 and a < b
end

local function sorted_keys(t)
  local keys, count = {}, 0
  for key in raw_next, t do
    count = count + 1
    keys[count] = key
  end
  if count > 1 and not raw_xpcall(sort, type, keys) then
    -- Keys of several types. A sort that raised may have lost one.
    count = 0
    for key in raw_next, t do
      count = count + 1
      keys[count] = key
    end
    sort(keys, before)
  end
  return keys
end

local function pairs(t)
  local keys, position = sorted_keys(unfold(t, "pairs")), 0
  return function()
    while true do
      position = position + 1
      local key = keys[position]
      if key == nil then return nil end
      local value = t[key]
      if value ~= nil then return key, value end
    end
  end, t, nil
end

-- The keys of each table that next is stepping through, and how far it has come.
local traversals = setmetatable({}, { __mode = "k" })

local function next(t, previous)
  unfold(t, "next")
  local keys = traversals[t]
  if previous == nil or not keys or keys[keys.position] ~= previous then
    local metatable = getmetatable(t)
    if previous == nil and metatable and metatable.kind == "array" and t[1] ~= nil then
      traversals[t] = nil
      return 1, t[1]
    end
    keys = sorted_keys(t)
    local position = 0
    while previous ~= nil and position < #keys and not before(previous, keys[position + 1]) do
      position = position + 1
      if keys[position] == previous then break end
    end
    -- So that no later execution is given this table, and its traversal with it.
    host.changed()
    keys.position, traversals[t] = position, keys
  end
  for position = keys.position + 1, #keys do
    local key = keys[position]
    if t[key] ~= nil then
      keys.position = position
      return key, t[key]
    end
  end
  return nil
end
`;

const PROTECTED_CALLS = String.raw`
-- Runs where an error was raised, while the stack still stands.
local function notice(message)
  if type(message) == "string" and getinfo(90, "l") and find(message, "stack overflow", 1, true) then
    host.overflowed()
  end
  return message
end

function exports.onError(message)
  notice(message)
  for level = 2, 16 do
    local frame = getinfo(level, "Sl")
    if not frame then break end
    if frame.source == "=${SCRIPT}" then
      host.raised_at(frame.currentline)
      break
    end
    -- The innermost library is named, unless the message has a position already.
    if type(message) == "string" and find(frame.source, "^=lib/") and not find(message, "^[%w_./-]+:%d+: ") then
      message = format("%s:%d: ", frame.short_src, frame.currentline) .. message
    end
  end
  return message
end

-- A limit that was caught is raised again.
local function settle(ok, ...)
  if not ok then host.caught((...) == "not enough memory") end
  return ok, ...
end

local function pcall(...)
  if select("#", ...) == 0 then fail("bad argument #1 to 'pcall' (value expected)") end
  return settle(raw_xpcall((...), notice, select(2, ...)))
end

local function xpcall(body, handler, ...)
  if type(handler) ~= "function" then fail("bad argument #2 to 'xpcall' (function expected, got %s)", type(handler)) end
  local results = table.pack(pcall(body, ...))
  if results[1] then return table.unpack(results, 1, results.n) end
  -- The handler runs once the stack is unwound: inside a hook's error, no instruction would be counted.
  local _, handled = pcall(handler, results[2])
  return false, handled
end
`;

const ENVIRONMENT = String.raw`
local function tostring(...)
  local value = ...
  local kind = type(value)
  local metatable = kind == "table" and getmetatable(value)
  if metatable and metatable.__tostring then return raw_tostring(value) end
  -- An address would differ from run to run.
  if kind == "table" or kind == "function" then return value == null and "null" or kind end
  if select("#", ...) == 0 then fail("bad argument #1 to 'tostring' (value expected)") end
  return raw_tostring(value)
end

string.dump, string.rep, math.random, math.randomseed = nil
utf8.upper, utf8.lower = utf8_upper, utf8_lower

local globals = {
  assert = assert, error = error, ipairs = ipairs, next = next, pairs = pairs, pcall = pcall, xpcall = xpcall,
  rawequal = rawequal, select = select, tonumber = tonumber, tostring = tostring, type = type,
  rawget = function(t, key) return raw_get(unfold(t, "rawget"), key) end,
  rawlen = function(t) return raw_len(type(t) == "string" and t or unfold(t, "rawlen")) end,
  string = string, table = table, math = math, utf8 = utf8, json = json, sink = sink, sluice = sluice,
  print = print, require = require,
}

-- Scripts see the globals and each library through an empty table. A write fills that table with a copy, and it
-- is replaced before the next execution.
local root, changed, string_metatable = { globals = globals }, {}, getmetatable("")

local function protect(parent, name)
  local library, metatable = parent[name], {}
  for key, value in raw_next, library do
    if type(value) == "table" and not getmetatable(value) then protect(library, key) end
  end
  local function renew() parent[name] = setmetatable({}, metatable) end
  function metatable.unfold(view)
    host.changed()
    changed[renew] = true
    setmetatable(view, exports.library)
    for key, value in raw_next, library do view[key] = value end
    if library == string then string_metatable.__index = view end
  end
  function metatable.__newindex(view, key, value)
    metatable.unfold(view)
    view[key] = value
  end
  metatable.__index = library
  renew()
end
exports.library = {}
protect(root, "globals")
environment = root.globals

-- By chunk, the functions that are used again. They hold the environment, so they go when that is renewed.
local WEAK = { __mode = "k" }
local reused = setmetatable({}, WEAK)

function exports.renew()
  if raw_next(changed) then reused = setmetatable({}, WEAK) end
  for renew in raw_next, changed do
    changed[renew] = nil
    renew()
  end
  environment, string_metatable.__index = root.globals, string
end

-- These can loop for long with no instruction counted. Until the watchdog is set they ask for it instead.
local unbounded = { [string] = { "find", "match", "gmatch", "gsub", "pack" }, [table] = { "insert", "remove", "move", "sort" } }
local real = {}
for library, names in raw_next, unbounded do
  for _, name in ipairs(names) do real[name] = library[name] end
end

local function append(...)
  local t, value = ...
  if select("#", ...) ~= 2 or type(t) ~= "table" then host.need_watchdog() end
  t[#t + 1] = value
end

function exports.setGuarded(guarded)
  for library, names in raw_next, unbounded do
    for _, name in ipairs(names) do library[name] = guarded and real[name] or host.need_watchdog end
  end
  if not guarded then table.insert = append end
end

-- The chunk runs again for every execution, so its upvalues are new too, unless it says that it has no need.
function exports.start(chunk) return type((chunk(environment))) == "function" end
function exports.run(chunk, current, incoming)
  local body, mark = reused[chunk], nil
  if not body then body, mark = chunk(environment) end
  if mark == REUSABLE then reused[chunk] = body end
  return body(current, incoming, ctx)
end

return exports
`;

/** Run once on each state, with the host functions as its argument. It returns what `Slot` names. */
export const PRELUDE = [TABLES, ITERATION, PROTECTED_CALLS, HELPERS, LIBRARY, CONTEXT, ENVIRONMENT].join("");
