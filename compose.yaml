# docker compose up --build [--scale notifier=N]
# Variables come from the shell or from a .env file beside this one. docs/reference/local-stack.md lists them.

# Fanpost logs each webhook, job and attempt, and by default Docker never deletes a log.
x-logging: &logging
  driver: json-file
  options: {max-size: 20m, max-file: "5"}

x-role: &role
  build: .
  logging: *logging
  # Docker Desktop has this name for the host already, and Docker on Linux does not.
  extra_hosts: ["host.docker.internal:host-gateway"]
  init: true
  restart: unless-stopped
  # A notifier finishes its attempts in flight, and a subscriber's timeout may be 120 s.
  stop_grace_period: 135s
  depends_on:
    postgres: {condition: service_healthy}
    rabbitmq: {condition: service_healthy}
  volumes: ["keys:/var/lib/fanpost"]
  environment:
    FANPOST_DATABASE_URL: postgresql://fanpost:${POSTGRES_PASSWORD:-fanpost}@postgres:5432/fanpost
    FANPOST_AMQP_URL: amqp://fanpost:${RABBITMQ_PASSWORD:-fanpost}@rabbitmq:5672/
    # Every container has this port to itself: ingest serves the API there, and a worker its /ready and /metrics.
    FANPOST_PORT: ${FANPOST_PORT:-3000}
    FANPOST_METRICS_PORT: ${FANPOST_PORT:-3000}
    FANPOST_PUBLIC_URL: ${FANPOST_PUBLIC_URL:-}
    FANPOST_API_KEY: ${FANPOST_API_KEY:-}
    # Unless a key is given, the first role to start makes one in the volume `keys`.
    FANPOST_ENCRYPTION_KEY: ${FANPOST_ENCRYPTION_KEY:-}
    FANPOST_KEY_DIR: /var/lib/fanpost
    FANPOST_ALLOW_NETWORKS: ${FANPOST_ALLOW_NETWORKS:-}
    FANPOST_PROXY_URL: ${FANPOST_PROXY_URL:-}
    FANPOST_MAX_BODY_BYTES: ${FANPOST_MAX_BODY_BYTES:-}
    FANPOST_BODY_TIMEOUT_SECONDS: ${FANPOST_BODY_TIMEOUT_SECONDS:-}
    FANPOST_PLUGIN_TIMEOUT_SECONDS: ${FANPOST_PLUGIN_TIMEOUT_SECONDS:-}
    FANPOST_RETENTION_DAYS: ${FANPOST_RETENTION_DAYS:-}
    FANPOST_AUDIT_RETENTION_DAYS: ${FANPOST_AUDIT_RETENTION_DAYS:-}
    FANPOST_METRICS_PIPELINES: ${FANPOST_METRICS_PIPELINES:-}
    FANPOST_DATABASE_CONNECTIONS: ${FANPOST_DATABASE_CONNECTIONS:-}
    FANPOST_LOG_LEVEL: ${FANPOST_LOG_LEVEL:-}
    OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: ${OTEL_EXPORTER_OTLP_TRACES_ENDPOINT:-}
    OTEL_EXPORTER_OTLP_PROTOCOL: ${OTEL_EXPORTER_OTLP_PROTOCOL:-}
    OTEL_EXPORTER_OTLP_HEADERS: ${OTEL_EXPORTER_OTLP_HEADERS:-}
    OTEL_SERVICE_NAME: ${OTEL_SERVICE_NAME:-}
    OTEL_RESOURCE_ATTRIBUTES: ${OTEL_RESOURCE_ATTRIBUTES:-}
    OTEL_TRACES_SAMPLER: ${OTEL_TRACES_SAMPLER:-}
    OTEL_TRACES_SAMPLER_ARG: ${OTEL_TRACES_SAMPLER_ARG:-}
    OTEL_TRACES_EXPORTER: ${OTEL_TRACES_EXPORTER:-}
    OTEL_BSP_MAX_QUEUE_SIZE: ${OTEL_BSP_MAX_QUEUE_SIZE:-}
    OTEL_SDK_DISABLED: ${OTEL_SDK_DISABLED:-}
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - |
        from http.client import HTTPConnection
        role = HTTPConnection("127.0.0.1", ${FANPOST_PORT:-3000})
        role.request("GET", "/ready")
        assert role.getresponse().status == 200
    interval: 10s
    timeout: 5s
    start_period: 30s

services:
  ingest:
    <<: *role
    command: [fanpost, ingest]
    ports: ["127.0.0.1:${FANPOST_PORT:-3000}:${FANPOST_PORT:-3000}"]

  splitter:
    <<: *role
    command: [fanpost, splitter]

  notifier:
    <<: *role
    command: [fanpost, notifier]

  postgres:
    image: postgres:17
    logging: *logging
    restart: unless-stopped
    stop_grace_period: 60s
    shm_size: 256mb
    command:
      - postgres
      - --max_connections=300
      - --shared_buffers=256MB
      - --max_wal_size=2GB
      - --autovacuum_naptime=10s
      - --default_statistics_target=10
      # An error's detail quotes the failing row, and so payloads and secrets.
      - --log_error_verbosity=terse
    environment:
      POSTGRES_USER: fanpost
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-fanpost}
      POSTGRES_DB: fanpost
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server on the Unix socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=fanpost]
      interval: 3s
      timeout: 5s
      start_period: 120s

  rabbitmq:
    # RabbitMQ's upgrades must not skip a series, so raise this by one at a time.
    image: rabbitmq:4.3-management
    logging: *logging
    # The data is tied to the node's name: under a new hostname, a recreated container would look empty.
    hostname: rabbitmq
    restart: unless-stopped
    stop_grace_period: 60s
    environment:
      RABBITMQ_DEFAULT_USER: fanpost
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:-fanpost}
    ports: ["127.0.0.1:${RABBITMQ_MANAGEMENT_PORT:-15672}:15672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      # The port opens last. rabbitmq-diagnostics would start an Erlang VM each time, and race for the cookie file.
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/5672"]
      interval: 3s
      timeout: 5s
      start_period: 120s

volumes:
  keys:
  postgres:
  rabbitmq:
