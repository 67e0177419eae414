return function(account, credit, ctx)
  if not account then ctx.refuse("unknown_payee") end
  account.balance = sluice.decimal(account.balance) + credit.amount
  return account
end
