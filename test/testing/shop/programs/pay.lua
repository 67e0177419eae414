return function(account, payment, ctx)
  local balance = account.balance - payment.amount
  if balance < 0 then ctx.refuse("overdraft", { short = -balance }) end
  if payment.to then
    print("paying", payment.to)
    ctx.send{ uri = payment.to, program = "pay", document = { amount = -payment.amount } }
  end
  account.balance = balance
  return account
end
