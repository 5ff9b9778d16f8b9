# Uses the host's network, on loopback, so that the engine need not touch the firewall.
services:
  server:
    build: { network: host, args: { BASE: "${BASE}" } }
    network_mode: host
    ports: !reset []
    environment:
      WARMSTORE_LISTEN: ${ADDRESS}
      WARMSTORE_TOKEN: ${TOKEN:-}
      WARMSTORE_READ_TOKEN: ${READ_TOKEN:-}
      WARMSTORE_DATA_ROOT: ${DATA_ROOT:-/data}
    volumes: ["${TEST_FILES}:${TEST_FILES}:ro"]
  trainer:
    build: { network: host, args: { BASE: "${BASE}" } }
    network_mode: host
    environment:
      WARMSTORE_SERVER: ${ADDRESS}
