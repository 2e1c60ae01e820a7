# A cluster on one Docker host: a service for each role, three NATS servers and PostgreSQL.
# Each role gets only its own secrets. See docs/install.md.
name: tomte-cluster

x-node: &node
  image: tomte:local
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 45s
  depends_on:
    postgres: { condition: service_healthy }
    nats-1: { condition: service_started }
    nats-2: { condition: service_started }
    nats-3: { condition: service_started }
  volumes:
    - ./tomte.toml:/etc/tomte/tomte.toml:ro
    - ./tls/ca.pem:/etc/tomte/ca.pem:ro
    # A volume for each container, since no two may share a data_dir.
    - /var/lib/tomte
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-database: &database
  DATABASE_URL: postgres://tomte:${POSTGRES_PASSWORD:?run ./setup.sh}@postgres/tomte

x-team: &team
  <<: *database
  TOMTE_TOKEN: ${TOMTE_TOKEN:?run ./setup.sh}

x-nats: &nats
  image: nats:2.10-alpine
  restart: unless-stopped
  command: [nats-server, --config, /etc/nats/cluster.conf]
  working_dir: /data
  volumes:
    - ../../nats:/etc/nats:ro
    - ./tls:/data/tls:ro

x-nats-settings: &nats-settings
  NATS_ROUTE_LISTEN: '"0.0.0.0:6222"'
  NATS_ROUTES: '["nats://nats-1:6222", "nats://nats-2:6222", "nats://nats-3:6222"]'
  NATS_CONNECTORS_PASSWORD: ${NATS_CONNECTORS_PASSWORD}
  NATS_ROUTER_PASSWORD: ${NATS_ROUTER_PASSWORD}
  NATS_WORKER_PASSWORD: ${NATS_WORKER_PASSWORD}
  NATS_WATCHDOG_PASSWORD: ${NATS_WATCHDOG_PASSWORD}
  NATS_DASHBOARD_PASSWORD: ${NATS_DASHBOARD_PASSWORD}
  NATS_NODE_PASSWORD: ${NATS_NODE_PASSWORD}
  NATS_RUNNER_ANA_PASSWORD: ${NATS_RUNNER_ANA_PASSWORD}

services:
  connectors:
    <<: *node
    command: [run, --role, connectors]
    env_file: [models.env, sources.env]
    environment:
      <<: *team
      NATS_USER: connectors
      NATS_PASSWORD: ${NATS_CONNECTORS_PASSWORD}
    ports: ["127.0.0.1:8471:8470"]

  router:
    <<: *node
    command: [run, --role, router]
    env_file: models.env
    environment:
      <<: *team
      NATS_USER: router
      NATS_PASSWORD: ${NATS_ROUTER_PASSWORD}

  worker:
    <<: *node
    command: [run, --role, worker]
    env_file: models.env
    environment:
      <<: *team
      NATS_USER: worker
      NATS_PASSWORD: ${NATS_WORKER_PASSWORD}
    deploy: { replicas: 2 }

  runner:
    <<: *node
    command: [run, --role, runner]
    env_file: registries.env
    environment:
      <<: *database
      NATS_USER: node
      NATS_PASSWORD: ${NATS_NODE_PASSWORD}
    deploy: { replicas: 2 }
    # A runner does not listen.
    healthcheck: { disable: true }

  watchdog:
    <<: *node
    command: [run, --role, watchdog]
    env_file: models.env
    environment:
      <<: *team
      NATS_USER: watchdog
      NATS_PASSWORD: ${NATS_WATCHDOG_PASSWORD}

  dashboard:
    <<: *node
    command: [run, --role, dashboard]
    env_file: models.env
    environment:
      <<: *team
      NATS_USER: dashboard
      NATS_PASSWORD: ${NATS_DASHBOARD_PASSWORD}
    ports: ["127.0.0.1:8470:8470"]
    build:
      context: ../../..
      dockerfile: deploy/docker/Dockerfile

  nats-1:
    <<: *nats
    environment: { <<: *nats-settings, NATS_NAME: nats-1 }

  nats-2:
    <<: *nats
    environment: { <<: *nats-settings, NATS_NAME: nats-2 }

  nats-3:
    <<: *nats
    environment: { <<: *nats-settings, NATS_NAME: nats-3 }

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: tomte
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, tomte]
      interval: 2s
      retries: 30

volumes:
  database:
