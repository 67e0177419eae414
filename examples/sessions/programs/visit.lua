local IDLE = sluice.time.duration("30m")

return function(session, click, ctx)
  session = session or { first = ctx.time, last = ctx.time, clicks = 0 }
  session.first = math.min(session.first, ctx.time)
  session.last = math.max(session.last, ctx.time)
  session.clicks = session.clicks + 1
  -- This replaces the timer that the click before set.
  ctx.set_timer("idle", session.last + IDLE, "close_session", {})
  return session
end
