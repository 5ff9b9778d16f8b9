# So that `docker compose up` works from this folder too.
name: warmstore
include: [docker/compose.yaml]
