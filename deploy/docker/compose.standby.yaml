# Adds PostgreSQL and a second coordinator to compose.yaml. docs/standby.md shows how to use it.
# The two coordinators share one key, and each has a `state` folder of its own.
x-ledger: &ledger
  env_file: [secrets/accounts/coordinator.env, secrets/ledger.env]
  depends_on:
    database:
      condition: service_healthy

services:
  database:
    image: postgres:15
    restart: unless-stopped
    env_file: secrets/database.env
    environment:
      POSTGRES_USER: meritnet
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, meritnet]
      interval: 2s
      retries: 30
    volumes:
      - database:/var/lib/postgresql/data

  coordinator: *ledger

  standby:
    <<: *ledger
    extends:
      file: compose.yaml
      service: coordinator
    volumes:
      - standby:/var/lib/meritnet

volumes:
  database:
  standby:
