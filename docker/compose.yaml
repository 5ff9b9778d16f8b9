name: warmstore

services:
  server:
    build: { context: .., dockerfile: docker/Dockerfile, target: server }
    environment:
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

volumes:
  store:
  config: # Holds the tokens, which the server makes at its first start.
