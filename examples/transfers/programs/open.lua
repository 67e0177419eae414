return function(account, opening, ctx)
  if account then ctx.refuse("already_open") end
  return { balance = sluice.decimal(opening.balance) }
end
