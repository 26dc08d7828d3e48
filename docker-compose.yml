# Needs POSTGRES_PASSWORD, in the environment or in a file named .env. See docs/deployment.md.

x-settings: &settings
  FAIRHEAD_DATABASE_URL: ${FAIRHEAD_DATABASE_URL:-postgresql://fairhead@postgres:5432/fairhead}
  # Kept out of the URL, where it would need escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for Postgres}
  FAIRHEAD_BROKER_URL: ${FAIRHEAD_BROKER_URL:-redis://redis:6379/0}
  FAIRHEAD_STORAGE_URL: ${FAIRHEAD_STORAGE_URL:-/data/storage}
  # Until `fairhead keys create` has run, every request is refused.
  FAIRHEAD_REQUIRE_KEYS: "true"
  FAIRHEAD_METRICS_TOKEN: ${FAIRHEAD_METRICS_TOKEN:-}
  FAIRHEAD_WEBHOOK_HOSTS: ${FAIRHEAD_WEBHOOK_HOSTS:-}

x-fairhead: &fairhead
  build: .
  init: true
  restart: unless-stopped
  # Any other setting. What `environment` names comes first.
  env_file:
    - path: .env
      required: false
  environment: *settings
  volumes:
    - data:/data
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

x-worker: &worker
  <<: *fairhead
  command: ["fairhead", "worker"]
  stop_grace_period: 30s
  environment: &worker-settings
    <<: *settings
    FAIRHEAD_HEALTH_FILE: /tmp/alive
  healthcheck:
    test: ["CMD-SHELL", "find $$FAIRHEAD_HEALTH_FILE -mmin -1 | grep -q ."]
    interval: 30s
    start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: fairhead
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for Postgres}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that creates the database listens only on a socket.
      test: ["CMD", "pg_isready", "-h", "127.0.0.1", "-U", "fairhead"]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    # Nothing to keep: a message only wakes a worker, which finds its job in the database.
    command: ["redis-server", "--save", ""]
    healthcheck:
      test: ["CMD", "redis-cli", "ping"]
      interval: 2s
      retries: 30

  migrate:
    <<: *fairhead
    command: ["fairhead", "migrate"]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: *fairhead
    command: ["fairhead", "api"]
    environment:
      <<: *settings
      FAIRHEAD_LISTEN_HOST: 0.0.0.0
      FAIRHEAD_LISTEN_PORT: "8000"
      # A proxy on the host reaches the container from an address that Docker chooses.
      FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-*}
    ports:
      # Keys travel as plain HTTP, so put a proxy with TLS before it to open it to others.
      - "${API_ADDRESS:-127.0.0.1}:${API_PORT:-8000}:8000"
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import os, urllib.request;
          urllib.request.urlopen('http://127.0.0.1:%s/readyz' % os.environ['FAIRHEAD_LISTEN_PORT'])
      interval: 10s
      timeout: 10s
      start_period: 30s

  worker: *worker

  worker-gpu:
    <<: *worker
    profiles: ["gpu"]
    environment:
      <<: *worker-settings
      FAIRHEAD_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: ["gpu"]

volumes:
  data:
  postgres:
