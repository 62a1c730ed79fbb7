# docs/compose.md explains this file. It needs no editing.
name: backline

x-build: &build
  context: ..
  dockerfile: deploy/Dockerfile
  args:
    BACKLINE_UID: ${BACKLINE_UID:-1000}
    BACKLINE_EXTRAS: ${BACKLINE_EXTRAS:-}

x-container: &container
  image: backline
  pull_policy: never # `setup` builds it.
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-healthcheck: &healthcheck
  test: [CMD, /opt/backline/bin/python, -P, -m, backline.compose.entrypoint, health]
  interval: 15s
  timeout: 10s
  start_period: 60s

x-environment: &environment
  BACKLINE_NATS_URL: tls://nats:4222
  BACKLINE_URL: http://gateway:7130
  BACKLINE_SERVICE_PORT: "7130"

x-service: &service
  <<: *container
  restart: unless-stopped
  environment: *environment
  healthcheck: *healthcheck
  depends_on:
    setup: {condition: service_completed_successfully}
    nats: {condition: service_started}
    postgres: {condition: service_healthy, required: false}

services:
  # Makes the start-up secrets, and records where the hub is stored. Then it exits.
  setup:
    <<: *container
    build: {<<: *build, target: hub}
    command: [setup]
    network_mode: none
    volumes:
      - bus-secrets:/run/backline/bus
      - host-secrets:/run/backline/host
      - database-secrets:/run/backline/database
    depends_on:
      setup-postgres: {condition: service_completed_successfully, required: false}

  nats:
    <<: *container
    command: [nats]
    restart: unless-stopped
    ports: ["${BACKLINE_NATS_BIND:-127.0.0.1}:${BACKLINE_NATS_PORT:-7122}:4222"] # For terminals outside Compose.
    environment:
      BACKLINE_NATS_BIND: 0.0.0.0
      BACKLINE_NATS_PORT: "4222"
    healthcheck:
      <<: *healthcheck
      test: [CMD, /opt/backline/bin/python, -P, -m, backline.compose.entrypoint, health-nats]
    volumes:
      - nats:/var/lib/backline
      - bus-secrets:/run/backline/bus:ro
    depends_on:
      setup: {condition: service_completed_successfully}

  gateway:
    <<: *service
    command: [gateway]
    ports:
      - 127.0.0.1:${BACKLINE_PORT:-7130}:7130
      # Webhooks alone. Until the variable is set, Docker picks a free port, and nothing listens behind it.
      - ${BACKLINE_HOOK_BIND:-127.0.0.1}:${BACKLINE_HOOK_PORT:-}:${BACKLINE_HOOK_PORT:-7131}
    environment:
      <<: *environment
      BACKLINE_BIND: 0.0.0.0
      BACKLINE_HOOK_PORT: ${BACKLINE_HOOK_PORT:-}
      BACKLINE_HOOK_URL: ${BACKLINE_HOOK_URL:-http://127.0.0.1:${BACKLINE_HOOK_PORT:-${BACKLINE_PORT:-7130}}}
    volumes:
      - gateway:/var/lib/backline
      - bus-secrets:/run/backline/bus:ro
      - database-secrets:/run/backline/database:ro

  router:
    <<: *service
    command: [router]
    volumes:
      - router:/var/lib/backline
      - bus-secrets:/run/backline/bus:ro
      - database-secrets:/run/backline/database:ro

  notify:
    <<: *service
    command: [notify]
    volumes:
      - notify:/var/lib/backline
      - bus-secrets:/run/backline/bus:ro
      - database-secrets:/run/backline/database:ro

  sources:
    <<: *service
    command: [sources]
    environment:
      <<: *environment
      HF_HOME: /var/lib/backline/downloads # So that a speech model outlasts the container.
    volumes:
      - sources:/var/lib/backline
      - bus-secrets:/run/backline/bus:ro
      - database-secrets:/run/backline/database:ro

  ledger:
    <<: *service
    command: [ledger]
    volumes:
      - ledger:/var/lib/backline
      - bus-secrets:/run/backline/bus:ro
      - database-secrets:/run/backline/database:ro

  bots:
    <<: *service
    command: [bots]
    volumes:
      - bots:/var/lib/backline
      - bus-secrets:/run/backline/bus:ro
      - database-secrets:/run/backline/database:ro

  # Agents run here, and can read whatever is mounted here.
  terminal:
    <<: *service
    image: backline-terminal
    build: {<<: *build, target: terminal}
    command: [terminal]
    hostname: compose
    env_file:
      - {path: agents.env, required: false}
    environment:
      <<: *environment
      BACKLINE_PROJECTS: ${BACKLINE_PROJECTS:-${HOME}/code}
    volumes:
      - terminal:/var/lib/backline
      - agents-home:/home/backline
      - host-secrets:/run/backline/host:ro
      # At the same path as on the host, so that a folder has one name.
      - ${BACKLINE_PROJECTS:-${HOME}/code}:${BACKLINE_PROJECTS:-${HOME}/code}
      # Hides the host's copy of the owner's token, should the projects folder hold it.
      - empty:${HOME}/.backline:ro
    depends_on:
      setup: {condition: service_completed_successfully}

  setup-postgres:
    <<: *container
    profiles: [postgres]
    command: [setup-postgres]
    network_mode: none
    volumes:
      - database-secrets:/run/backline/database

  postgres:
    image: postgres:17
    profiles: [postgres]
    restart: unless-stopped
    logging: *logging
    environment:
      POSTGRES_USER: backline
      POSTGRES_PASSWORD_FILE: /run/backline/database/password
    healthcheck:
      # Over TCP: the server that runs during the first start listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, backline]
      interval: 5s
      start_period: 60s
    volumes:
      - postgres:/var/lib/postgresql/data
      - database-secrets:/run/backline/database:ro
    depends_on:
      setup-postgres: {condition: service_completed_successfully}

volumes:
  agents-home:
  bots:
  bus-secrets:
  database-secrets:
  empty:
  gateway:
  host-secrets:
  ledger:
  nats:
  notify:
  postgres:
  router:
  sources:
  terminal:
