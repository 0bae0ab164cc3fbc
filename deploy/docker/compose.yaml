# The quickstart's task on a broker with TLS and ACLs. docs/deployment.md shows how to make secrets/.
x-party: &party
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  environment:
    MERITNET_CA_FILE: /etc/meritnet/ca.crt
  # With on-failure, a party would stay down after Docker itself restarts.
  restart: unless-stopped
  init: true # it collects the processes that a model or a loss leaves behind
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  broker:
    image: eclipse-mosquitto:2.0
    restart: unless-stopped
    ulimits:
      nofile: 16384 # one for each client
    ports: ["127.0.0.1:8883:8883"]
    volumes:
      - ../mosquitto/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./secrets/broker:/etc/meritnet/broker:ro

  coordinator:
    <<: *party
    command: [coordinator, /task/meritnet.toml]
    env_file: secrets/accounts/coordinator.env
    volumes:
      - ./secrets/ca.crt:/etc/meritnet/ca.crt:ro
      - ./meritnet.toml:/task/meritnet.toml:ro
      - ../../examples/quickstart/churn.csv:/task/churn.csv:ro
      - coordinator:/var/lib/meritnet

  node:
    <<: *party
    command: [node, "/model/model.py:careful", --name, careful]
    env_file: secrets/accounts/node.env
    volumes:
      - ./secrets/ca.crt:/etc/meritnet/ca.crt:ro
      - ../../examples/quickstart/model.py:/model/model.py:ro
      - node:/var/lib/meritnet

volumes:
  coordinator:
  node:
