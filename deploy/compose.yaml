# Kafka, a coordinator and two workers on one machine, for trying things out:
#
#   export RILLWAY_TOKEN=$(openssl rand -hex 32) RILLWAY_CLUSTER_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up -d
#   rillway status
name: rillway

x-server: &server
  build: ..
  restart: unless-stopped

x-worker: &worker
  <<: *server
  # The time for handing tasks over.
  stop_grace_period: 2m
  depends_on: [coordinator]
  environment:
    RILLWAY_COORDINATOR: coordinator:7400
    RILLWAY_LISTEN: 0.0.0.0:7401
    RILLWAY_DATA_DIR: /var/lib/rillway/worker
    RILLWAY_MEMORY: 512MiB
    RILLWAY_CLUSTER_TOKEN: &cluster-token ${RILLWAY_CLUSTER_TOKEN:?make one with `openssl rand -hex 32`}

services:
  kafka:
    # The release that is tested with failing brokers. 4.3 and 4.4.0 can commit a part of a transaction.
    image: apache/kafka:4.2.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # Sample data carries old timestamps, which time retention would delete within minutes.
      KAFKA_LOG_RETENTION_MS: -1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      retries: 12

  coordinator:
    <<: *server
    command: [coordinator]
    ports: ["127.0.0.1:7400:7400"]
    volumes: ["coordinator:/var/lib/rillway"]
    depends_on:
      kafka: {condition: service_healthy}
    environment:
      RILLWAY_BROKERS: kafka:19092
      RILLWAY_LISTEN: 0.0.0.0:7400
      RILLWAY_ADVERTISE: coordinator:7400
      RILLWAY_DATA_DIR: /var/lib/rillway/coordinator
      RILLWAY_ADMIN_TOKEN: ${RILLWAY_TOKEN:?make one with `openssl rand -hex 32`}
      RILLWAY_CLUSTER_TOKEN: *cluster-token

  worker-1:
    <<: *worker
    command: [worker, --name, worker-1, --advertise, "worker-1:7401"]
    volumes: ["worker-1:/var/lib/rillway"]

  worker-2:
    <<: *worker
    command: [worker, --name, worker-2, --advertise, "worker-2:7401"]
    volumes: ["worker-2:/var/lib/rillway"]

volumes:
  kafka:
  coordinator:
  worker-1:
  worker-2:
