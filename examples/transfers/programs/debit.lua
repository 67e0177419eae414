-- A transfer is a Merge of { to, amount } into the payer's account.
return function(account, transfer, ctx)
  if not account then ctx.refuse("unknown_payer") end
  local balance, amount = sluice.decimal(account.balance), sluice.decimal(transfer.amount)
  if amount <= 0 or amount ~= amount:round(2) then ctx.refuse("bad_amount") end
  if amount > balance then ctx.refuse("overdraft", { short = amount - balance }) end

  account.balance = balance - amount
  local accounts = ctx.uri:match("^(.*)/")
  ctx.send{
    uri = sluice.uri(accounts, transfer.to),
    program = "credit",
    document = { amount = amount },
    on_failure = "refund",
  }
  return account
end
