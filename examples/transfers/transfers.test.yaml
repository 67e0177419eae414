name: a transfer moves exactly its amount, beyond what a float holds
steps:
  - write:
      - {
          uri: "sink://local/bank/accounts/s:ann",
          program: open,
          document: { balance: "12345678901234567.89" },
        }
      - { uri: "sink://local/bank/accounts/s:bob", program: open, document: { balance: "0.20" } }
      - { uri: "sink://local/bank/accounts/s:ann", program: debit, document: { to: bob, amount: "0.10" } }
    expect:
      documents:
        sink://local/bank/accounts/s:ann: { balance: 12345678901234567.79 }
        sink://local/bank/accounts/s:bob: { balance: 0.30 }
---
name: a refusal gives its reason, and moves nothing
steps:
  - write:
      - { uri: "sink://local/bank/accounts/s:ann", program: open, document: { balance: "10.00" } }
      - { uri: "sink://local/bank/accounts/s:ann", program: debit, document: { to: bob, amount: "10.01" } }
      - { uri: "sink://local/bank/accounts/s:ann", program: debit, document: { to: bob, amount: "-1.00" } }
      - { uri: "sink://local/bank/accounts/s:ann", program: debit, document: { to: bob, amount: "0.001" } }
      - { uri: "sink://local/bank/accounts/s:bob", program: debit, document: { to: ann, amount: "1.00" } }
      - { uri: "sink://local/bank/accounts/s:ann", program: open, document: { balance: "99.00" } }
    expect:
      results:
        - APPLIED
        - { status: PRECONDITION_FAILED, failure: { reason: overdraft, details: { short: 0.01 } } }
        - failure: { reason: bad_amount }
        - failure: { reason: bad_amount }
        - failure: { reason: unknown_payer }
        - failure: { reason: already_open }
      documents:
        sink://local/bank/accounts/s:ann: { balance: 10.00 }
      events: { refunds: [] }
---
name: a payment to a missing payee comes back
steps:
  - write:
      - { uri: "sink://local/bank/accounts/s:ann", program: open, document: { balance: "10.00" } }
      - { uri: "sink://local/bank/accounts/s:ann", program: debit, document: { to: eve, amount: "10.00" } }
    expect:
      documents:
        sink://local/bank/accounts/s:ann: { balance: 10.00 }
        sink://local/bank/accounts/s:eve: null
      events:
        refunds:
          - key: ann
            value: { to: "sink://local/bank/accounts/s:eve", amount: "10.00", reason: unknown_payee }
---
name: a retry under the same key pays once
steps:
  - write:
      - { uri: "sink://local/bank/accounts/s:ann", program: open, document: { balance: "10.00" } }
      - { uri: "sink://local/bank/accounts/s:bob", program: open, document: { balance: "0.00" } }
  - idempotency_key: transfer-1
    write: &payment
      - { uri: "sink://local/bank/accounts/s:ann", program: debit, document: { to: bob, amount: "4.00" } }
  - idempotency_key: transfer-1
    write: *payment
    expect:
      results: [APPLIED]
      documents:
        sink://local/bank/accounts/s:ann: { balance: 6.00 }
        sink://local/bank/accounts/s:bob: { balance: 4.00 }
