-- Adds like `add`, and moves the timer that adds 1 more: by default to a day later.
return function(current, incoming, ctx)
  current = current or {}
  current.n = (current.n or 0) + incoming.n
  ctx.set_timer("idle", incoming.due or ctx.time + 86400000, "add", { n = 1 })
  return current
end
