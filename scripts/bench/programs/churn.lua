-- Adds like `add`, after so much arithmetic that all else a Merge costs is small beside it.
return function(current, incoming)
  current = current or {}
  local state = (current.n or 0) + 1
  for _ = 1, 20000 do
    state = state * 75 % 65537
  end
  current.state = state
  current.n = (current.n or 0) + incoming.n
  return current
end
