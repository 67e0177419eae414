# The configuration that compose.yaml mounts.
http:
  host: 0.0.0.0
  tokens: [{ token: "${SLUICE_TOKEN}", scopes: [read, write, admin] }]
stores:
  primary:
    storage: { driver: mongodb, uri: "mongodb://mongodb:27017/?replicaSet=rs0" }
    log: { driver: kafka, brokers: ["kafka:9092"], partitions: 4, replication_factor: 1 }
