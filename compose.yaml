# Sluice on one MongoDB and one Kafka node, to try it out. Not yet run: see docs/install.md.
name: sluice

services:
  sluice:
    build: .
    environment:
      SLUICE_TOKEN: ${SLUICE_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./examples/docker/mongodb-kafka.yaml:/etc/sluice/sluice.yaml:ro"]
    # Longer than shutdown.timeout.
    stop_grace_period: 40s
    restart: on-failure
    depends_on:
      mongodb: { condition: service_healthy }
      kafka: { condition: service_healthy }

  mongodb:
    image: mongo:8.0
    command: ["--replSet", "rs0", "--bind_ip_all"]
    volumes: ["mongodb:/data/db"]
    healthcheck:
      # The first check starts the replica set, and a later one sees its primary.
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - >-
          if (!db.hello().setName) rs.initiate({ _id: "rs0", members: [{ _id: 0, host: "mongodb:27017" }] });
          quit(db.hello().isWritablePrimary ? 0 : 1);
      interval: 5s
      timeout: 20s
      start_period: 60s

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-topics.sh", "--bootstrap-server", "kafka:9092", "--list"]
      interval: 10s
      timeout: 30s
      start_period: 60s

volumes:
  mongodb:
  kafka:
