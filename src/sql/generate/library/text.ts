/** Text is UTF-8. It is compared by its bytes, and cut by its characters. */
export const TEXT = String.raw`
local function concat(count, parts)
  for index = 1, count do
    if parts[index] == nil then return nil end
  end
  return table.concat(parts, "", 1, count)
end

local function lower(text) return text and utf8.lower(text) end

local function upper(text) return text and utf8.upper(text) end

local function length(text) return text and #text end

local function char_length(text) return text and utf8.len(text) end

local function substring(text, from, ...)
  local count = ...
  if text == nil or from == nil or count == nil and select("#", ...) > 0 then return nil end
  local size = utf8.len(text)
  if from < 0 then from = size + from + 1 end
  if from < 1 or from > size or count and count < 1 then return "" end
  local after = from + math.min(count or size, size - from + 1)
  return text:sub(utf8.offset(text, from), utf8.offset(text, after) - 1)
end

local function ltrim(text, cut)
  if text == nil or cut == nil then return nil end
  local first = 1
  while cut ~= "" and text:sub(first, first + #cut - 1) == cut do first = first + #cut end
  return text:sub(first)
end

local function rtrim(text, cut)
  if text == nil or cut == nil then return nil end
  local last = #text
  while cut ~= "" and last >= #cut and text:sub(last - #cut + 1, last) == cut do last = last - #cut end
  return text:sub(1, last)
end

local function trim(text, cut) return rtrim(ltrim(text, cut), cut) end

-- As Lua patterns, the stretches of a LIKE pattern between its percent signs.
local function like_pieces(pattern)
  local pieces, piece, is_escaped = {}, {}, false
  for letter in pattern:gmatch(utf8.charpattern) do
    if is_escaped or letter ~= "\\" and letter ~= "%" and letter ~= "_" then
      piece[#piece + 1], is_escaped = letter:gsub("%p", "%%%0"), false
    elseif letter == "\\" then
      is_escaped = true
    elseif letter == "_" then
      piece[#piece + 1] = "[^\128-\191][\128-\191]*"
    else
      pieces[#pieces + 1], piece = table.concat(piece), {}
    end
  end
  pieces[#pieces + 1] = table.concat(piece) .. (is_escaped and "\\" or "")
  return pieces
end

-- Each piece takes its first match, so no pattern makes the search go back over an earlier piece.
local function like(text, pattern)
  if text == nil or pattern == nil then return nil end
  local pieces, at = like_pieces(pattern), 1
  for index, piece in ipairs(pieces) do
    local _, last = text:find((index == 1 and "^" or "") .. piece .. (index == #pieces and "$" or ""), at)
    if not last then return false end
    at = last + 1
  end
  return true
end
`;
