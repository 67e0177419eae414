- say: Ann opens an account with 100.00, and Bob one with 0.20.
  write:
    - { uri: "sink://local/bank/accounts/s:ann", program: open, document: { balance: "100.00" } }
    - { uri: "sink://local/bank/accounts/s:bob", program: open, document: { balance: "0.20" } }
- say: Ann pays Bob 0.10.
  idempotency_key: transfer-1
  write: &payment
    - { uri: "sink://local/bank/accounts/s:ann", program: debit, document: { to: bob, amount: "0.10" } }
- say: She never saw the answer, and sends it again under the same key.
  idempotency_key: transfer-1
  write: *payment
- say: Bob tries to pay 5.00.
  write:
    - { uri: "sink://local/bank/accounts/s:bob", program: debit, document: { to: ann, amount: "5.00" } }
- say: Ann pays 30.00 to Eve, who has no account.
  write:
    - { uri: "sink://local/bank/accounts/s:ann", program: debit, document: { to: eve, amount: "30.00" } }
