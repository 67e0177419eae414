return function(session, click, ctx)
  if click.close then
    ctx.emit("visits", { key = ctx.key, value = { pages = session.pages, ended = ctx.time } })
    return sluice.DELETE
  end
  if click.page == nil then error("a click needs a page") end
  ctx.set_timer("close", ctx.time + 30 * 60000, "visit", { close = true })
  return { pages = (session and session.pages or 0) + 1 }
end
