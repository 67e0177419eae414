-- Runs on the payer when its credit has failed for good. The caller has its answer by then, so an event tells of it.
return function(account, failed, ctx)
  local amount = sluice.decimal(failed.document.amount)
  account.balance = sluice.decimal(account.balance) + amount
  ctx.emit("refunds", {
    key = ctx.key,
    value = { to = failed.uri, amount = tostring(amount), reason = failed.failure.reason },
  })
  return account
end
