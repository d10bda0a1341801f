# The scaled-out mode on one machine. docs/docker.md says how to make the four secrets.
name: tessera

x-tessera: &tessera
  build: .
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s  # Longer than TESSERA_SHUTDOWN_SECONDS.
  networks: [default, inside]
  volumes:
    - data:/var/lib/tessera
    - backups:/backups
  depends_on:
    database: {condition: service_healthy}
    broker: {condition: service_healthy}
  # Any other setting, such as TESSERA_STORAGE_URL, goes in .env too.
  env_file: .env
  environment:
    DATABASE_URL: postgres://tessera:${POSTGRES_PASSWORD:?see docs/docker.md}@database:5432/tessera
    CELERY_BROKER_URL: redis://:${REDIS_PASSWORD:?see docs/docker.md}@broker:6379/0
    TESSERA_PSEUDONYM_KEY: ${TESSERA_PSEUDONYM_KEY:?see docs/docker.md}
    TESSERA_SECRET_KEY: ${TESSERA_SECRET_KEY:?see docs/docker.md}

services:
  web:
    <<: *tessera
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *tessera
    command: [worker]
    deploy: {replicas: 2}

  database:
    image: postgres:17
    restart: unless-stopped
    networks: [inside]
    volumes: ["database:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: tessera
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/docker.md}
    healthcheck:
      # Over TCP, which the server that sets up a new database does not answer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tessera]
      interval: 3s
      retries: 20

  broker:
    image: redis:7-alpine
    restart: unless-stopped
    networks: [inside]
    # A lost message is sent again, so nothing is saved.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?see docs/docker.md}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?see docs/docker.md}
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 3s
      retries: 20

networks:
  inside: {internal: true}

volumes:
  backups:
  data:
  database:
