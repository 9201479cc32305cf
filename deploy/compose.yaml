# A whole fleet on one machine: docker compose -f deploy/compose.yaml up -d --build
#
# Kafka and Redis have no passwords here, so they are published on loopback only.
name: daimon

x-environment: &environment
  DAIMON_KAFKA: kafka:19092
  DAIMON_REDIS: redis://redis:6379
  DAIMON_PARTITIONS: "4"
  DAIMON_CONFIG: /etc/daimon/daimon.toml
  DAIMON_HTTP: 0.0.0.0:9464
  DAIMON_WEBHOOK: ${DAIMON_WEBHOOK:-}
  # For the scratch files that hold state which is seldom needed. /tmp here is memory.
  SQLITE_TMPDIR: /data

x-daimon: &daimon
  image: golem-daimon:0.3.0
  pull_policy: never
  environment: *environment
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 2g
  volumes:
    - &settings ./daimon.toml:/etc/daimon/daimon.toml:ro
    - data:/data
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *daimon
  restart: unless-stopped
  # A worker drains for up to 20 seconds and takes up to 10 more to leave.
  stop_grace_period: 40s
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - import urllib.request as r; r.build_opener(r.ProxyHandler({})).open("http://127.0.0.1:9464/readyz")
    interval: 10s
    timeout: 5s
    start_period: 60s

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: FLEET
      KAFKA_LISTENERS: FLEET://0.0.0.0:19092,HOST://0.0.0.0:9092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: FLEET://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: FLEET:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A topic made by a stray producer would have a retention that workers refuse.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "1"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/19092"]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:7.4
    restart: unless-stopped
    ports: ["127.0.0.1:6379:6379"]
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  affect:
    <<: *worker
    # Built here once, for every service.
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [worker, affect]

  materializer:
    <<: *worker
    command: [worker, materializer]

  retrieval:
    <<: *worker
    command: [worker, retrieval]
    volumes: [*settings, "data:/data", "cache:/cache"]

  notifier:
    <<: *worker
    command: [worker, notifier]

  # It needs a key first: docker compose run --rm cli keys add admin --fleet
  server:
    <<: *daimon
    profiles: [server]
    restart: unless-stopped
    command: [serve, --host, 0.0.0.0, --port, "8750", --allow-host, server]
    ports: ["127.0.0.1:8750:8750"]

  # Any command: docker compose run --rm cli sql "from golems"
  cli:
    <<: *daimon
    profiles: [cli]
    command: [status]

volumes:
  kafka:
  redis:
  data:
  cache:
