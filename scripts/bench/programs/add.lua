return function(current, incoming)
  current = current or {}
  current.n = (current.n or 0) + incoming.n
  return current
end
