return function(account, transaction)
  account = account or { customer_id = transaction.customer_id, balance = 0, transactions = 0 }
  account.balance = account.balance + transaction.amount
  account.transactions = account.transactions + 1
  account.updated_at = sink.v1.time.now()
  return account
end
