/**
 * How a row keeps the views that read it. A **reader** is one select of such a view: `give` makes what the row gives it,
 * `key` says to which of its documents, and `send` sends the change. A row remembers, by reader, what it gave, or as text
 * why it could give nothing. That memory and the messages are in one commit, and a row's messages keep their order. So a
 * view is always the sum of what its rows remember, less what is on its way.
 */
export const ROWS = String.raw`
local NOTHING = {}

local function post(out, reader, key, document)
  if document then out.send{ uri = sluice.uri(reader.path, key), program = reader.program, document = document } end
end

-- Each of these gives what the row must remember.
local function send_row(out, reader, own_key, gave, gives)
  if gave or gives then post(out, reader, reader.key(own_key), { row = gives }) end
  return gives and true
end

local function send_delta(out, reader, _, gave, gives)
  local from, to = gave and reader.key(gave), gives and reader.key(gives)
  if gave and from == to then
    post(out, reader, to, reader.delta(gives, 0, gave, gives))
  else
    if gave then post(out, reader, from, reader.delta(gave, -1, gave, NOTHING)) end
    if gives then post(out, reader, to, reader.delta(gives, 1, NOTHING, gives)) end
  end
  return gives
end

local function send_to_windows(out, reader, _, gave, gives)
  local function by_key(given)
    local copies = {}
    for back = 0, given and given.windows - 1 or -1 do
      local copy = {}
      for name, value in pairs(given) do copy[name] = value end
      copy.by_window_start = given.by_window_start and given.by_window_start - back * reader.slide
      copies[reader.key(copy)] = copy
    end
    return copies
  end
  local before, after = by_key(gave), by_key(gives)
  for key, old in pairs(before) do send_delta(out, reader, nil, old, after[key]) end
  for key, new in pairs(after) do
    if not before[key] then send_delta(out, reader, nil, nil, new) end
  end
  return gives
end

local function offer(reader, row, own_key)
  local gives = reader.give(row)
  if gives then
    doing = "view " .. reader.view
    fit_key(reader.key(reader.delta and gives or own_key), reader.key_bytes)
  end
  return gives
end

-- A row that cannot give must still be stored. So its dead letter is that of a message, which it sends to itself.
local function settle(ctx, readers, reader, gave, is_given, gives)
  if type(gave) == "string" then
    if not is_given and not readers.reports_each then return gives end
    gave = nil
  end
  if is_given then return reader.send(ctx, reader, ctx.key, gave, gives) end
  reader.send(ctx, reader, ctx.key, gave, nil)
  ctx.send{ uri = ctx.uri, program = readers.report, document = { reader = reader.id, fault = gives } }
  return gives
end

-- The memory of a reader that is unknown here is of a dropped view, unless the row has met a later edition.
local function check_edition(ctx, state, edition)
  if (state.edition or 0) > edition then ctx.block("a view has been added, which this process has yet to load") end
end

local function forget(ctx, state, edition)
  check_edition(ctx, state, edition)
  state.gave, state.edition = nil, nil
end

local function hand_on(ctx, readers, state, row)
  check_edition(ctx, state, readers.edition)
  local gave, memory = state.gave or NOTHING, nil
  for _, reader in ipairs(readers) do
    local is_given, gives = true, nil
    if row then is_given, gives = pcall(offer, reader, row, ctx.key) end
    local kept = settle(ctx, readers, reader, gave[reader.id], is_given, gives)
    if kept then
      memory = memory or {}
      memory[reader.id] = kept
    end
  end
  state.gave, state.edition = memory, memory and readers.edition
end

-- Gives a stored row to the readers that have nothing of it, so it may be run any number of times.
-- It forgets those that have gone, or each rebuild would add to a row that never changes.
local function fill(ctx, readers, document, load)
  local state, is_changed = document.__sql or {}, false
  check_edition(ctx, state, readers.edition)
  local gave, memory = state.gave or NOTHING, {}
  for _, reader in ipairs(readers) do
    memory[reader.id] = gave[reader.id]
      or settle(ctx, readers, reader, nil, pcall(function() return offer(reader, load(document), ctx.key) end))
    if memory[reader.id] and not gave[reader.id] then is_changed = true end
  end
  for id in pairs(gave) do
    if not memory[id] then is_changed = true end
  end
  if not is_changed then return sluice.KEEP end
  state.gave, state.edition = next(memory) and memory, next(memory) and readers.edition
  document.__sql = next(state) and state
  return document
end
`;
