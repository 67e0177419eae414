return function(session, _, ctx)
  ctx.emit("summaries", {
    key = ctx.key,
    value = {
      started = sluice.time.format(session.first),
      seconds = (session.last - session.first) // 1000,
      clicks = session.clicks,
    },
  })
  return sluice.DELETE
end
