/** Null is `nil`. Each function gives null for a null operand, unless it says otherwise. */
export const LOGIC = String.raw`
-- What is being worked out, for the message of a failure.
local doing

local function fail(...)
  error(doing .. ": " .. string.format(...), 0)
end

local function eq(a, b) if a ~= nil and b ~= nil then return a == b end return nil end

local function ne(a, b) if a ~= nil and b ~= nil then return a ~= b end return nil end

local function less(a, b)
  if a == true or a == false then return b and not a end
  return a < b
end

local function lt(a, b) if a ~= nil and b ~= nil then return less(a, b) end return nil end

local function gt(a, b) if a ~= nil and b ~= nil then return less(b, a) end return nil end

local function le(a, b) if a ~= nil and b ~= nil then return not less(b, a) end return nil end

local function ge(a, b) if a ~= nil and b ~= nil then return not less(a, b) end return nil end

local function same(a, b) return a == b end

local function is_null(a) return a == nil end

local function is_not(a) if a ~= nil then return not a end return nil end

local function is_nonzero(a) if a ~= nil then return a ~= 0 end return nil end

local function one_if(a) if a ~= nil then return a and 1 or 0 end return nil end

local function null_if(a, equal) if equal then return nil end return a end

local function between(a, low, high)
  local above, below = ge(a, low), le(a, high)
  if above == false or below == false then return false end
  return above and below
end

local function is_in(count, values)
  local wanted, found = values[1], false
  if wanted == nil then return nil end
  for index = 2, count do
    if values[index] == wanted then return true end
    if values[index] == nil then found = nil end
  end
  return found
end

local function extreme(count, values, is_beyond)
  local best = values[1]
  for index = 2, count do
    local beyond = is_beyond(values[index], best)
    if beyond == nil then return nil end
    if beyond then best = values[index] end
  end
  return best
end

local function greatest(count, values) return extreme(count, values, gt) end

local function least(count, values) return extreme(count, values, lt) end

-- "and" is decided by the first false, and "or" by the first true.
local function decide(deciding, operands)
  local result = not deciding
  for _, operand in ipairs(operands) do
    local value = operand()
    if value == deciding then return value end
    if value == nil then result = nil end
  end
  return result
end
`;
