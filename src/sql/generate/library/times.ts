/** A time is microseconds since 1970 in UTC, within the years 1 to 9999. */
export const TIMES = String.raw`
local DAY = 86400000000

local function is_time(micros) return micros >= -719162 * DAY and micros < 2932897 * DAY end

local function fit_time(micros)
  if micros == nil or is_time(micros) then return micros end
  fail("the time is outside the years 1 to 9999")
end

local function round_time(micros, precision)
  if micros == nil then return nil end
  local unit = power_of_ten(6 - precision)
  return fit_time((micros + unit // 2) // unit * unit)
end

local function shift_time(micros, by) return micros and fit_time(micros + by) end

-- Both count years from March, so that a leap day comes last.
local function days_of(y, m, d)
  if m <= 2 then y, m = y - 1, m + 12 end
  return 365 * y + y // 4 - y // 100 + y // 400 + (153 * (m - 3) + 2) // 5 + d - 719469
end

local function calendar(micros)
  local days = micros // DAY
  local y = (days + 719468) * 400 // 146097 + 1
  while days_of(y, 3, 1) > days do y = y - 1 end
  local within = days - days_of(y, 3, 1)
  local m = (5 * within + 2) // 153
  local d = within - (153 * m + 2) // 5 + 1
  if m >= 10 then return y + 1, m - 9, d end
  return y, m + 3, d
end

local function year(micros) return micros and (calendar(micros)) end

local function month(micros) return micros and (select(2, calendar(micros))) end

local function day(micros) return micros and (select(3, calendar(micros))) end

local function hour(micros) return micros and micros // 3600000000 % 24 end

local function minute(micros) return micros and micros // 60000000 % 60 end

local function second(micros) return micros and micros // 1000000 % 60 end

local function microsecond(micros) return micros and micros % 1000000 end

local function date(micros) return micros and micros // DAY * DAY end

local function date_text(micros) return micros and string.format("%04d-%02d-%02d", calendar(micros)) end

local function clock_text(micros, precision)
  local clock = string.format("%02d:%02d:%02d.%06d", hour(micros), minute(micros), second(micros), microsecond(micros))
  return clock:sub(1, precision == 0 and 8 or 9 + precision)
end

local function time_text(micros, precision) return micros and date_text(micros) .. " " .. clock_text(micros, precision) end

local function rfc3339(micros, precision) return date_text(micros) .. "T" .. clock_text(micros, precision) .. "Z" end

local function two_digits(text, at, most)
  local tens, ones = text:byte(at, at + 1)
  if not ones or tens < 48 or tens > 57 or ones < 48 or ones > 57 then return nil end
  local number = tens * 10 + ones - 528
  return number <= most and number or nil
end

-- Microseconds from midnight UTC, of the time of day and the zone that follow a date.
local function parse_clock(text)
  local divider, h, min, s, at = text:sub(11, 11), two_digits(text, 12, 23), two_digits(text, 15, 59), 0, 17
  if text:sub(at, at) == ":" then s, at = two_digits(text, 18, 59), 20 end
  if not (h and min and s) or text:sub(14, 14) ~= ":" or divider ~= " " and divider:upper() ~= "T" then return nil end
  local tenths, unit = 0, 1000000
  if at == 20 and text:sub(at, at) == "." then
    repeat
      at = at + 1
      local digit = (text:byte(at) or 0) - 48
      if digit < 0 or digit > 9 then break end
      tenths, unit = tenths + digit * unit, unit // 10
    until at > 40
    if at == 21 then return nil end
  end
  local zone, east = text:sub(at), 0
  if zone ~= "" and zone:upper() ~= "Z" then
    local sign, zone_h, zone_min = zone:sub(1, 1), two_digits(zone, 2, 23), two_digits(zone, #zone - 1, 59)
    local is_shaped = #zone == 5 or #zone == 6 and zone:sub(4, 4) == ":"
    if not (is_shaped and zone_h and zone_min) or sign ~= "+" and sign ~= "-" then return nil end
    east = (zone_h * 60 + zone_min) * (sign == "+" and 1 or -1)
  end
  return ((h * 60 + min - east) * 60 + s) * 1000000 + (tenths + 5) // 10
end

-- RFC 3339, or MySQL's form, which has no zone. It uses no pattern, since the sandbox runs those under a watchdog.
local function parse_time(text)
  local century, y, m, d = two_digits(text, 1, 99), two_digits(text, 3, 99), two_digits(text, 6, 12), two_digits(text, 9, 31)
  local dividers = text:sub(5, 5) .. text:sub(8, 8)
  if not (century and y and m and d) or m == 0 or d == 0 or dividers ~= "--" and dividers ~= "//" then return nil end
  y = century * 100 + y
  local days, clock = days_of(y, m, d), #text == 10 and 0 or parse_clock(text)
  if not clock or days >= days_of(y + m // 12, m % 12 + 1, 1) then return nil end
  return days * DAY + clock
end

local function unix_timestamp(micros, precision)
  return micros and math.max(micros, 0) // power_of_ten(6 - precision)
end

local function from_unixtime(micros)
  if number_type(micros) and micros >= 0 and is_time(micros) then return micros end
  return nil
end

local function date_format(micros, format)
  if micros == nil or format == nil then return nil end
  local months = { "January", "February", "March", "April", "May", "June", "July", "August", "September", "October",
    "November", "December" }
  local weekdays = { "Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday" }
  local y, m, d = calendar(micros)
  local days, h = micros // DAY, hour(micros)
  local weekday, half_day, noon = (days + 4) % 7, (h + 11) % 12 + 1, h < 12 and "AM" or "PM"
  -- A week belongs to the year of its Sunday, or where weeks start on Monday, of its Thursday.
  local sunday, thursday = days - weekday, days - (weekday + 6) % 7 + 3
  local sunday_y, thursday_y = calendar(sunday * DAY), calendar(thursday * DAY)
  local function two(n) return string.format("%02d", n) end
  local function week(of, in_year) return two((of - days_of(in_year, 1, 1)) // 7 + 1) end
  local function four(n) return string.format("%04d", n) end
  local fields = {
    Y = four(y), y = two(y % 100), m = two(m), c = m, M = months[m], b = months[m]:sub(1, 3),
    d = two(d), e = d, D = d .. (d // 10 ~= 1 and ({ "st", "nd", "rd" })[d % 10] or "th"),
    j = string.format("%03d", days - days_of(y, 1, 1) + 1),
    W = weekdays[weekday + 1], a = weekdays[weekday + 1]:sub(1, 3), w = weekday,
    U = week(sunday, y), V = week(sunday, sunday_y), X = four(sunday_y),
    u = week(thursday, y), v = week(thursday, thursday_y), x = four(thursday_y),
    H = two(h), k = h, h = two(half_day), I = two(half_day), l = half_day, p = noon,
    i = two(minute(micros)), s = two(second(micros)), S = two(second(micros)),
    f = string.format("%06d", microsecond(micros)),
    T = clock_text(micros, 0), r = two(half_day) .. clock_text(micros, 0):sub(3) .. " " .. noon,
  }
  return (format:gsub("%%(.)", function(letter) return fields[letter] or letter end))
end
`;
