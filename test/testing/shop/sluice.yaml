# Nothing here is connected to.
stores:
  primary:
    storage: { driver: mongodb, uri: "${SHOP_MONGODB_URI}" }
    log: { driver: kafka, brokers: ["127.0.0.1:9"] }
  search:
    storage: { driver: opensearch, endpoints: ["http://127.0.0.1:9"] }
  local:
    storage: { driver: embedded }
    log: { driver: embedded }
programs: programs
sources:
  clicks: { topic: clicks, uri: "sink://local/sessions/s:{key}", action: merge, program: visit }
  accounts:
    topic: accounts
    uri: "sink://primary/bank/accounts/s:{key}"
    format: avro
    registry: http://127.0.0.1:9
feeds:
  index: { from: sink://primary/bank/accounts, to: sink://search/accounts, delay: 1h }
  balances: { from: sink://primary/bank/accounts, topic: balances, select: [balance] }
outputs:
  visits: { topic: visits }
