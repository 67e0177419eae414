return function(minute, _, ctx)
  ctx.emit("traffic", {
    key = ctx.key,
    value = { clicks = minute.clicks, users = sluice.distinct.count(minute.users) },
  })
  return sluice.KEEP
end
