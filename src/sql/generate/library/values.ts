/** Values from a record or a stored document, which may be anything. */
const READING = String.raw`
local null = json.null

local function field(holder, name)
  if type(holder) == "table" then return holder[name] end
  return nil
end

-- A column's name is in any case, so a field of another spelling is looked for before the column is taken for null.
local function field_named(holder, name)
  local value = holder[name]
  if value ~= nil then return value end
  name = utf8.lower(name)
  for key, other in pairs(holder) do
    if type(key) == "string" and utf8.lower(key) == name then return other end
  end
  return nil
end

-- The fields of a key or a header that is text are those of its JSON.
local function decoded(part)
  if type(part) ~= "string" then return part end
  local is_json, value = pcall(sluice.json.decode, part)
  if is_json then return value end
  fail("it is selected from text that is not JSON")
end

local function attempt(action)
  local is_done, value = pcall(action)
  if is_done and (type(value) ~= "string" or utf8.len(value)) then return value end
  return nil
end

-- The key of a null record is an object with the column as a field, or else is the table's one key column.
local function deleted_key(before, key, name, is_whole_key)
  if before ~= nil then return before end
  local holder = type(key) == "string" and key:sub(1, 1) == "{" and attempt(function() return decoded(key) end) or key
  local value
  if type(holder) == "table" then value = field_named(holder, name) end
  if value == nil and is_whole_key then return key end
  return value
end

local function object_of(value)
  if type(value) == "table" then return value end
  fail("the record's value is a %s, which has no fields", type(value))
end

local function misfit(value, type_name)
  local shown = type(value) == "table" and "an object or an array" or tostring(value)
  if type(value) == "string" then
    shown = utf8.len(value) and sluice.json.encode(value:sub(1, (utf8.offset(value, 41) or 0) - 1)) or "a run of bytes"
  end
  fail("%s is no %s", shown, type_name)
end

local function required(value)
  if value == nil then fail("it is null or missing, and a key or a 'not null' column needs a value") end
  return value
end

local function read_text(value, most)
  if type(value) == "string" then
    local size = utf8.len(value) or misfit(value, "varchar")
    if most and size > most then fail("it has %d characters, and varchar(%d) takes no more", size, most) end
    return value
  end
  if value == nil or value == null then return nil end
  if number_type(value) then return read_text(tostring(sluice.decimal(value)), most) end
  local spelt = type(value) == "table" and (value["$oid"] or value["$numberDecimal"])
  return read_text(type(spelt) == "string" and spelt or misfit(value, "varchar"), most)
end

local function read_number(value, type_name)
  if value == true or value == false then value = value and 1 or 0 end
  local is_number, number = pcall(sluice.decimal, value)
  return is_number and number or misfit(value, type_name)
end

local function read_integer(value, bits, type_name)
  if number_type(value) ~= "integer" then
    if value == nil or value == null then return nil end
    local number = read_number(value, type_name)
    value = number:round(0) == number and narrow(number:round(0)) or misfit(value, type_name)
  end
  return fit_bits(value, bits, type_name)
end

local function read_units(value, scale, type_name)
  if value == nil or value == null then return nil end
  -- A float this small holds every digit up to the scale, and a few more.
  if number_type(value) and scale <= 9 then
    local power = 10.0 ^ scale
    local units = (value * power + 0.5) // 1
    if units > -1e14 and units < 1e14 and units / power == value then return math.tointeger(units) end
  end
  return decimal_units(read_number(value, type_name), scale)
end

local function read_decimal(value, digits, scale, type_name)
  return fit_digits(read_units(value, scale, type_name), digits, type_name)
end

local function read_double(value)
  if value == nil or value == null then return nil end
  if not number_type(value) then value = tonumber(tostring(read_number(value, "double"))) end
  return finite(value + 0.0)
end

local function read_boolean(value)
  if value == nil or value == null then return nil end
  if value == true or value == 1 or value == "true" or value == "1" then return true end
  if value == false or value == 0 or value == "false" or value == "0" then return false end
  misfit(value, "boolean")
end

local function read_time(value, precision)
  if value == nil or value == null then return nil end
  local micros
  if type(value) == "string" then
    micros = parse_time(value)
    value = not micros and value:find("^%-?%d+$") and tonumber(value) or value
  end
  if number_type(value) and value > -1e15 and value < 1e15 then
    micros = number_type(value) == "integer" and value * 1000 or math.floor(value * 1000 + 0.5)
  end
  return round_time(micros or misfit(value, "timestamp"), precision)
end
`;

/** Values in a Store's own types. */
const STORING = String.raw`
local function stored(value) if value == nil then return null end return value end

-- BSON's decimal has 34 digits. Every Store is held to that, so that a view is the same on each.
local function storable(a)
  if a == nil or number_type(a) or #tostring(magnitude(a)) <= 34 then return a end
  fail("the value has more than the 34 digits that are stored")
end

local function stored_whole(a) return storable(a) or null end

local function stored_decimal(a, scale) return a and sluice.decimal(exact_text(storable(a), scale)) or null end

-- BSON's datetime ends at the millisecond.
local function stored_time(micros, precision)
  if micros == nil then return null end
  return precision <= 3 and sluice.datetime(micros // 1000) or rfc3339(micros, precision)
end

local function loaded(value) if value == null then return nil end return value end

local function loaded_exact(value, scale)
  if scale == 0 and number_type(value) == "integer" then return value end
  return read_units(value, scale, "number")
end
`;

/** A document's key: one text or integer as it is, and otherwise a JSON array. */
const KEYS = String.raw`
local function key_text(text)
  if text == nil then return "null" end
  local quoted = string.format("%q", text)
  if #quoted == #text + 2 then return quoted end
  return '"' .. text:gsub('[\0-\31"\\]', function(letter)
    return letter >= " " and "\\" .. letter or string.format("\\u%04x", letter:byte())
  end) .. '"'
end

local function json_text(text) return text and key_text(text) end

local function key_plain(value) return value == nil and "null" or tostring(value) end

local function key_decimal(a, scale) return exact_text(unpack(a), scale) or "null" end

local function key_double(x) return double_text(x) or "null" end

local function key_date(micros) return key_text(date_text(micros)) end

local function key_time(micros, precision) return micros and '"' .. rfc3339(micros, precision) .. '"' or "null" end

local function key_within(key) return number_type(key) and tostring(key) or key_text(key) end

-- Text that could be taken for the array of another key goes in one too.
local function text_key(text)
  if text and text ~= "" and text ~= "[null]" and text:sub(1, 2) ~= '["' then return text end
  return "[" .. key_text(text) .. "]"
end

local function integer_key(a) return number_type(a) and a or "[" .. key_plain(a) .. "]" end

-- Search spells a key that starts with ~sink~ in base64, behind a prefix.
local function fit_key(key, most)
  if number_type(key) or #key <= most // 2 then return key end
  if #key <= most and key:sub(1, 6) ~= "~sink~" then return key end
  fail("its key takes %d bytes, which is more than this Store's addresses hold", #key)
end
`;

export const VALUES = READING + STORING + KEYS;
