/** Fills the global `sluice`, and makes `print` and `require`. A part of the prelude, whose locals it uses. */
export const LIBRARY = String.raw`
local sluice = {}
local print, require = host.print, host.make_require(function() return environment end)

-- Nearly all are host functions as they stand: a call costs one crossing, and a tail call keeps the script's line.
do
  local function value_metatable(kind, metatable)
    metatable.kind, metatable.__name, metatable.__tostring = kind, kind, host.tostring
    function metatable.__newindex() fail("a %s cannot be changed", kind) end
    function metatable.__concat(a, b)
      if getmetatable(a) == metatable then return host.tostring(a) .. b end
      return a .. host.tostring(b)
    end
    return metatable
  end

  host.adopt_metatables(
    value_metatable("decimal", {
      __add = host["decimal +"], __sub = host["decimal -"], __mul = host["decimal *"], __div = host["decimal /"],
      __unm = host["decimal negation"], __eq = host["decimal =="], __lt = host["decimal <"], __le = host["decimal <="],
      __index = {
        abs = host["decimal:abs"], compare = host["decimal:compare"],
        round = host["decimal:round"], tonumber = host["decimal:tonumber"],
      },
    }),
    value_metatable("BSON value", { __eq = host["=="], __lt = host["datetime <"], __le = host["datetime <="] })
  )

  local function fill(library, prefix, ...)
    for _, name in ipairs({ ... }) do library[name] = host[prefix .. name] end
    return library
  end
  fill(sluice, "sluice.", "uri", "decimal", "datetime", "objectid", "uuid")
  sluice.time = fill({}, "sluice.time.", "parse", "format", "floor", "duration")
  sluice.distinct = fill({}, "sluice.distinct.", "add", "merge", "count")
  sluice.json = fill({}, "sluice.json.", "encode")
  sluice.json.decode = helper("sluice.json.decode", 1, function(_, text)
    local document, is_held = host["sluice.json.decode"](text)
    if is_held then return document.value end
    return document
  end)
end
`;
