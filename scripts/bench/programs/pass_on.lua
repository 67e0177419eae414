-- Adds like `add`, and has the document whose key ends in ".5" add the same.
return function(current, incoming, ctx)
  current = current or {}
  current.n = (current.n or 0) + incoming.n
  ctx.send{ uri = ctx.uri .. ".5", program = "add", document = { n = incoming.n } }
  return current
end
