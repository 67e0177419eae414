/**
 * An exact number is a whole number of units, whose scale the compiler knows. It is a Lua integer whenever it fits one,
 * and otherwise a `sluice.decimal` with no places. So each number has one form, and `==` compares them.
 */
const EXACT = String.raw`
local number_type = math.type

local function narrow(big)
  local small = tonumber(tostring(big))
  return number_type(small) == "integer" and small or big
end

-- In a message or a group's state, one that is past 64 bits is text.
local function pack(a) if a == nil or number_type(a) then return a end return tostring(a) end

local function unpack(a) if a == nil or number_type(a) then return a end return sluice.decimal(a) end

local function add_exact(a, b)
  if a == nil or b == nil then return nil end
  if number_type(a) and number_type(b) then
    local sum = a + b
    if (a ~ sum) & (b ~ sum) >= 0 then return sum end
  end
  return narrow(sluice.decimal(a) + b)
end

local function subtract_exact(a, b)
  if a == nil or b == nil then return nil end
  if number_type(a) and number_type(b) then
    local difference = a - b
    if (a ~ b) & (a ~ difference) >= 0 then return difference end
  end
  return narrow(sluice.decimal(a) - b)
end

local function multiply_exact(a, b)
  if a == nil or b == nil then return nil end
  if number_type(a) and number_type(b) then
    local near = (a + 0.0) * b
    if near > -9e18 and near < 9e18 then return a * b end
  end
  return narrow(sluice.decimal(a) * b)
end

local function power_of_ten(exponent)
  if exponent > 18 then return sluice.decimal("1e" .. exponent) end
  local power = 1
  for _ = 1, exponent do power = power * 10 end
  return power
end

local function magnitude(a) if a < 0 then return subtract_exact(0, a) end return a end

-- The quotient and remainder of two magnitudes. A decimal divides to 34 digits, so a longer quotient takes rounds.
local function divide_magnitudes(a, b)
  a, b = magnitude(a), magnitude(b)
  if number_type(a) and number_type(b) then return a // b, a % b end
  local quotient, rest = sluice.decimal(0), sluice.decimal(a)
  while rest < 0 or rest >= b do
    local step = (rest / b):round(0, "floor")
    quotient, rest = quotient + step, rest - step * b
  end
  return narrow(quotient), narrow(rest)
end

local function signed(size, is_negative) if is_negative then return subtract_exact(0, size) end return size end

-- a / b times 10 ^ shift, with a half rounded away from zero.
local function divide_exact(a, b, shift)
  if a == nil or b == nil or b == 0 then return nil end
  if shift > 0 then a = multiply_exact(a, power_of_ten(shift)) end
  if shift < 0 then b = multiply_exact(b, power_of_ten(-shift)) end
  local quotient, rest = divide_magnitudes(a, b)
  if add_exact(rest, rest) >= magnitude(b) then quotient = add_exact(quotient, 1) end
  return signed(quotient, (a < 0) ~= (b < 0))
end

local function rescale(a, shift)
  if shift < 0 then return divide_exact(a, 1, shift) end
  return multiply_exact(a, power_of_ten(shift))
end

local function modulo_exact(a, b)
  if a == nil or b == nil or b == 0 then return nil end
  local _, rest = divide_magnitudes(a, b)
  return signed(rest, a < 0)
end

local function floor_exact(a, scale)
  if a == nil then return nil end
  local whole, rest = divide_magnitudes(a, power_of_ten(scale))
  if a >= 0 then return whole end
  return subtract_exact(rest == 0 and 0 or -1, whole)
end

local function ceil_exact(a, scale) return subtract_exact(0, floor_exact(subtract_exact(0, a), scale)) end

local function abs(a)
  if a == nil then return nil end
  return number_type(a) == "float" and math.abs(a) or magnitude(a)
end

local function exact_text(a, scale)
  if a == nil then return nil end
  local digits, sign = tostring(a), ""
  if scale == 0 then return digits end
  if a < 0 then digits, sign = digits:sub(2), "-" end
  while #digits <= scale do digits = "0" .. digits end
  return sign .. digits:sub(1, -scale - 1) .. "." .. digits:sub(-scale)
end

local function fit_bits(a, bits, type_name)
  if a == nil or number_type(a) and (bits == 64 or a >= -(1 << bits - 1) and a < 1 << bits - 1) then return a end
  fail("%s is out of the range of %s", tostring(a), type_name)
end

local function fit_digits(a, digits, type_name)
  if a == nil or digits > 18 and number_type(a) or magnitude(a) < power_of_ten(digits) then return a end
  fail("the value is out of the range of %s", type_name)
end

local function add_integer(a, b) return fit_bits(add_exact(a, b), 64, "bigint") end

local function subtract_integer(a, b) return fit_bits(subtract_exact(a, b), 64, "bigint") end

local function multiply_integer(a, b) return fit_bits(multiply_exact(a, b), 64, "bigint") end

local function abs_integer(a) return fit_bits(abs(a), 64, "bigint") end

local function quotient_exact(a, b)
  if a == nil or b == nil or b == 0 then return nil end
  return fit_bits(signed(divide_magnitudes(a, b), (a < 0) ~= (b < 0)), 64, "bigint")
end
`;

/** A double is always finite, and never -0, so that equal values have one spelling. */
const DOUBLES = String.raw`
local function finite(x)
  if x - x == 0 then return x + 0.0 end
  fail("the value is out of the range of double")
end

local function add_double(a, b) return a and b and finite(a + b) end

local function subtract_double(a, b) return a and b and finite(a - b) end

local function multiply_double(a, b) return a and b and finite(a * b) end

local function divide_double(a, b) if a and b and b ~= 0 then return finite(a / b) end return nil end

local function modulo_double(a, b) if a and b and b ~= 0 then return math.fmod(a, b) + 0.0 end return nil end

local function floor_double(x) return x and x // 1 + 0.0 end

local function ceil_double(x) return x and 0.0 - -x // 1 end

local function round_to_even(x)
  local below = x // 1
  if x - below > 0.5 or x - below == 0.5 and below % 2 == 1 then return below + 1 end
  return below + 0.0
end

local function round_double(x, places)
  if x == nil then return nil end
  local power = tonumber("1e" .. math.abs(places))
  if places < 0 then return finite(round_to_even(x / power) * power) end
  local scaled = x * power
  return scaled - scaled == 0 and round_to_even(scaled) / power or x
end

-- The fewest digits that read back as the same double.
local function double_text(x)
  if x == nil then return nil end
  for digits = 15, 17 do
    local spelt = string.format("%." .. digits .. "g", x)
    if tonumber(spelt) + 0.0 == x then return (spelt:gsub("e%+?(%-?)0*", "e%1")) end
  end
end

local function exact_double(a, scale)
  if a == nil then return nil end
  if scale == 0 and number_type(a) then return a + 0.0 end
  return finite(tonumber(tostring(a) .. "e-" .. scale))
end

local function decimal_units(decimal, scale) return narrow((decimal * ("1e" .. scale)):round(0)) end

local function double_exact(x, scale) return x and decimal_units(sluice.decimal(double_text(x)), scale) end

local function double_whole(x) return x and narrow(sluice.decimal(string.format("%.0f", round_to_even(x)))) end

local function quotient_double(a, b)
  if a == nil or b == nil or b == 0 then return nil end
  local whole = (sluice.decimal(double_text(a)) / double_text(b)):round(0, "down")
  return fit_bits(narrow(whole), 64, "bigint")
end
`;

export const NUMBERS = EXACT + DOUBLES;
