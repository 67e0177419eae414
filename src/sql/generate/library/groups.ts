/**
 * A sum of doubles is kept exactly, as a few doubles whose bits do not overlap, smallest first. So taking a value back
 * leaves no trace of it, and the order of the rows does not matter.
 */
const DOUBLE_SUMS = String.raw`
local function summable(x)
  if x == nil or math.abs(x) <= 1e290 then return x end
  fail("a double beyond 1e290 is not summed, since the sum might overflow")
end

local function add_parts(parts, x)
  if x == nil then return parts end
  local kept = {}
  for _, part in ipairs(parts or kept) do
    local sum = x + part
    local taken = sum - x
    local lost = (x - (sum - taken)) + (part - taken)
    if lost ~= 0 then kept[#kept + 1] = lost end
    x = sum
  end
  if x ~= 0 then kept[#kept + 1] = x end
  return kept[1] and kept or nil
end

local function sum_of_parts(parts)
  local sum = 0.0
  for index = parts and #parts or 0, 1, -1 do
    local rounded = sum + parts[index]
    local lost = parts[index] - (rounded - sum)
    sum = rounded
    if lost ~= 0 then
      -- Exactly half way, the parts that are left decide.
      local is_pushed = index > 1 and (lost < 0) == (parts[index - 1] < 0)
      if is_pushed and (sum + 2 * lost) - sum == 2 * lost then sum = sum + 2 * lost end
      break
    end
  end
  return sum
end
`;

/**
 * A bag holds a group's values in order, as one text with a line for each: its count, a letter for its kind, and the
 * value. A change is a binary search and one copy, and a Store sees one field however many values there are.
 */
const BAGS = String.raw`
local function bag_line(value, count)
  if type(value) == "string" then
    if #string.format("%q", value) == #value + 2 then return count .. "t" .. value .. "\n" end
    return count .. "e" .. value:gsub("[\\\n]", { ["\\"] = "\\\\", ["\n"] = "\\n" }) .. "\n"
  end
  if number_type(value) == "float" then return string.format("%dd%.17g\n", count, value) end
  return count .. (number_type(value) and "i" or "b") .. tostring(value) .. "\n"
end

-- A short line is searched by hand, since the sandbox runs string.find under a watchdog.
local function line_end(bag, from)
  local byte = string.byte
  for at = from, from + 100 do
    if byte(bag, at) == 10 then return at end
  end
  return (bag:find("\n", from, true))
end

-- The value of the line at that place, its count, and where the next line starts.
local function bag_read(bag, at)
  local kind_at, last = at + 1, line_end(bag, at)
  while bag:byte(kind_at) <= 57 do kind_at = kind_at + 1 end
  local kind, spelt = bag:sub(kind_at, kind_at), bag:sub(kind_at + 1, last - 1)
  local value = kind == "t" and spelt
    or kind == "e" and spelt:gsub("\\(.)", { ["\\"] = "\\", n = "\n" })
    or kind == "b" and sluice.decimal(spelt)
    or kind == "d" and tonumber(spelt) + 0.0
    or tonumber(spelt)
  return value, tonumber(bag:sub(at, kind_at - 1)), last + 1
end

-- Where the value's line starts or would start, where the line after it does, and its count.
local function bag_find(bag, value)
  local low, high = 1, #bag + 1
  local reach = high
  while low < high do
    local middle = (low + reach) // 2
    local at = middle > low and line_end(bag, middle - 1) + 1 or low
    if at >= high then
      reach = middle
    else
      local found, count, after = bag_read(bag, at)
      if found == value then return at, after, count end
      if found < value then low = after else high = at end
      reach = math.min(reach, high)
    end
  end
  return low, low, 0
end

-- Gives the bag and its number of different values. Only a window that has expired can lack what is taken from it.
local function bag_change(bag, size, value, by)
  bag, size = bag or "", size or 0
  if value == nil then return bag, size end
  local at, after, count = bag_find(bag, value)
  if count + by < 0 then return bag, size end
  local line = count + by > 0 and bag_line(value, count + by) or ""
  return bag:sub(1, at - 1) .. line .. bag:sub(after), size + (count == 0 and 1 or 0) - (line == "" and 1 or 0)
end

local function bag_least(bag) if bag == "" then return nil end return (bag_read(bag, 1)) end

local function bag_greatest(bag)
  if bag == "" then return nil end
  for back = #bag - 1, math.max(0, #bag - 100), -1 do
    if back == 0 or bag:byte(back) == 10 then return (bag_read(bag, back + 1)) end
  end
  local from, at = #bag, nil
  while not at and from > 1 do
    from = math.max(1, from - 2 * (#bag - from) - 64)
    at = bag:match("^.*\n().", from)
  end
  return (bag_read(bag, at or 1))
end

local function fit_bag(bag, size, most)
  if #bag <= most then return end
  fail("its %d different values take over %d bytes, the limit for min, max and count(distinct). " ..
    "Raise sql.max_group_bytes, or group by more", size, most)
end
`;

const TALLIES = String.raw`
local function counted(value) return value == nil and 0 or 1 end

local function lesser(a, b) if a == nil or b ~= nil and b < a then return b end return a end

local function greater(a, b) if a == nil or b ~= nil and b > a then return b end return a end

-- The start of the last window that holds the time, and how many do.
local function windows_of(micros, slide, size)
  if micros == nil then return nil, 1 end
  local last = micros // slide * slide
  local count = (last + size - micros + slide - 1) // slide
  fit_time(last + size)
  fit_time(last - (count - 1) * slide)
  return last, count
end
`;

export const GROUPS = DOUBLE_SUMS + BAGS + TALLIES;
