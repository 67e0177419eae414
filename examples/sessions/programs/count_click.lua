local MINUTE, KEPT = sluice.time.duration("1m"), sluice.time.duration("1h")

return function(minute, click, ctx)
  local ends = sluice.time.parse(ctx.key) + MINUTE
  -- To start an expired window again would report one click as the whole minute's.
  if not minute and ctx.stream_time and ctx.stream_time >= ends + KEPT then ctx.refuse("too_late") end

  minute = minute or { clicks = 0 }
  minute.clicks = minute.clicks + 1
  minute.users = sluice.distinct.add(minute.users, click.user)
  -- For a late click this time has passed, so the minute is reported again at once.
  ctx.set_timer("report", ends, "report_minute", {})
  ctx.expire(ends + KEPT)
  return minute
end
