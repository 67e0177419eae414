# BANK names the database, the topics and the index, so that runs can stand side by side.
programs: ../transfers/programs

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
  transfers:
    topic: ${BANK:-bank}-transfers
    group: ${BANK:-bank}-transfers
    uri: sink://primary/${BANK:-bank}/accounts/s:{value.from}
    action: merge
    program: debit
    on_delete: ignore

outputs:
  refunds:
    topic: ${BANK:-bank}-refunds

feeds:
  balances:
    from: sink://primary/${BANK:-bank}/accounts
    topic: ${BANK:-bank}-balances
    delay: 5s
    select: [balance]
  search:
    from: sink://primary/${BANK:-bank}/accounts
    to: sink://search/${BANK:-bank}
