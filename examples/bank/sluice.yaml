# BANK names the database, the topics and the index, so that runs can stand side by side.
programs: ./programs

stores:
  primary:
    storage:
      driver: mongodb
      uri: ${MONGODB_URI:-mongodb://127.0.0.1:27017/?replicaSet=rs0}
      internal_database: ${BANK:-bank}-sluice
    log:
      driver: kafka
      brokers: ["${KAFKA_BROKER:-127.0.0.1:9092}"]
      topic: ${BANK:-bank}-writes
      group: ${BANK:-bank}-writes
      # A killed process keeps its partitions this long.
      session_timeout: 6s
  search:
    storage:
      driver: elasticsearch
      endpoints: ["${SEARCH_URL:-http://127.0.0.1:9200}"]
      namespace: ${BANK:-bank}

sources:
  transactions:
    topic: ${BANK:-bank}-transactions
    group: ${BANK:-bank}-transactions
    uri: sink://primary/${BANK:-bank}/accounts/s:{value.customer_id}
    action: merge
    program: balance
    on_delete: ignore

feeds:
  balances:
    from: sink://primary/${BANK:-bank}/accounts
    topic: ${BANK:-bank}-balances
    delay: 5s
    select: [customer_id, balance, updated_at]
    watch: [balance]
    inject: { customer_id: key, balance: value.balance, updated_at: header.updated }
  search:
    from: sink://primary/${BANK:-bank}/accounts
    to: sink://search/${BANK:-bank}
