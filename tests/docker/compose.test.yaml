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
  replica-1:
    build: { network: host, args: { BASE: "${BASE}" } }
    network_mode: host
    ports: !reset []
    environment:
      WARMSTORE_LISTEN: ${ADDRESS}
      AWS_ENDPOINT_URL_S3: http://127.0.0.1:8333
  replica-2:
    build: { network: host, args: { BASE: "${BASE}" } }
    network_mode: host
    ports: !reset []
    environment:
      WARMSTORE_LISTEN: ${SECOND_ADDRESS:-}
      AWS_ENDPOINT_URL_S3: http://127.0.0.1:8333
  objects:
    image: ${BASE}
    network_mode: host
    command: [-s3, -s3.port.iceberg=0, -volume.max=0, -master.volumeSizeLimitMB=1024]
    volumes: ["${WEED:-/bin/false}:/usr/bin/weed:ro"]
