name: a session closes after 30 idle minutes
env: { SHOP_MONGODB_URI: "mongodb://127.0.0.1:9" }
start: 2030-01-01T00:00:00Z
steps:
  - produce:
      clicks:
        - { key: ann, value: { page: a } }
        - { key: ann, value: { page: b } }
        - { key: bob, value: {} }
    expect:
      documents:
        sink://local/sessions/s:ann: { pages: 2 }
      dead_letters:
        - { uri: "sink://local/sessions/s:bob", failure: { message: needs a page } }
  - advance: 1799999ms
    expect: { events: { visits: [] }, counts: { "sink://local/sessions": 1 } }
  - advance: 2030-02-01T00:00:00Z
    expect:
      documents:
        sink://local/sessions/s:ann: null
      events:
        visits: [{ key: ann, value: { pages: 2, ended: 1893457800000 } }]
---
name: a payment reaches its payee, the index and the topic
env: { SHOP_MONGODB_URI: "mongodb://127.0.0.1:9" }
steps:
  - produce:
      accounts:
        - { key: a, value: { balance: 10, id: 9007199254740993, since: { $date: "2020-01-01T00:00:00Z" } } }
        - { key: b, value: { balance: 0 } }
    expect:
      events:
        balances: [{ key: b }, { key: a }]
  - write:
      - &pay
        uri: sink://primary/bank/accounts/s:a
        program: pay
        document: { amount: 7, to: "sink://primary/bank/accounts/s:b" }
    idempotency_key: first
  - write: [*pay]
    idempotency_key: first
    expect: { results: [APPLIED] }
  - write: [*pay]
    expect:
      results:
        - { status: PRECONDITION_FAILED, failure: { reason: overdraft, details: { short: 4 } } }
      documents:
        sink://primary/bank/accounts/s:b: { _id: b, balance: 7 }
      fields:
        sink://primary/bank/accounts/s:a: { balance: 3, id: 9007199254740993 }
        sink://search/accounts/s:a: { balance: 3, since: "2020-01-01T00:00:00Z" }
      events:
        balances: [{ key: a, value: { balance: 3 } }, { key: b, value: { balance: 7 } }]
