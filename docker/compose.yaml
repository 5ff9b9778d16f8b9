name: warmstore

services:
  server: &server
    build: { context: .., dockerfile: docker/Dockerfile, target: server }
    environment: &settings
      # The port is only published on loopback. Set up TLS before you change that.
      WARMSTORE_ALLOW_PLAINTEXT: "true"
      WARMSTORE_LOG_FORMAT: json
    ports: ["127.0.0.1:7070:7070"]
    volumes:
      - store:/store
      - config:/config
      - ${WARMSTORE_DATA:-../examples}:/data:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    restart: unless-stopped

  trainer:
    profiles: [example]
    build: { context: .., dockerfile: docker/Dockerfile, target: python }
    depends_on:
      server: { condition: service_healthy }
    environment:
      WARMSTORE_SERVER: server:7070
    volumes: ["config:/config:ro"]

  # Two replicas in front of one bucket. They keep nothing that they cannot fetch again.
  replica-1: &replica
    <<: *server
    profiles: [replicas]
    depends_on:
      objects: { condition: service_healthy }
    environment:
      <<: *settings
      WARMSTORE_OBJECTS: s3://warmstore/store
      AWS_ENDPOINT_URL_S3: http://objects:8333
      AWS_ACCESS_KEY_ID: warmstore
      AWS_SECRET_ACCESS_KEY: ${WARMSTORE_OBJECTS_SECRET:-}
    ports: ["127.0.0.1:7071:7070"]
    volumes: [/store, "config:/config", "${WARMSTORE_DATA:-../examples}:/data:ro"]

  replica-2:
    <<: *replica
    depends_on:
      replica-1: { condition: service_healthy }
    ports: ["127.0.0.1:7072:7070"]

  # Only its S3 port is open to the other containers, and none to the host.
  objects:
    profiles: [replicas]
    image: chrislusf/seaweedfs:4.18
    entrypoint: [weed, server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -master.telemetry=false]
    command: [-s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0, -volume.max=0, -master.volumeSizeLimitMB=1024]
    environment:
      AWS_ACCESS_KEY_ID: warmstore
      AWS_SECRET_ACCESS_KEY: ${WARMSTORE_OBJECTS_SECRET:-}
    volumes: ["objects:/data"]
    healthcheck:
      test: echo s3.bucket.list | weed shell | grep -q warmstore ||
        { echo s3.bucket.create -name warmstore | weed shell; false; }
      interval: 5s
      start_period: 1m
    restart: unless-stopped

volumes:
  objects:
  store:
  config: # Holds the tokens, which the server makes at its first start.
